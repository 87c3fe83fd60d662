#include "report/top/frame.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/text_table.hpp"
#include "report/text/health_text.hpp"
#include "report/text/summary_tables.hpp"

namespace shim {
namespace {

// How many rows each table gets. They take turns, so a short table leaves its lines to the others.
std::vector<std::size_t> share_lines(const std::vector<Table>& tables, std::size_t lines) {
  constexpr std::size_t kFraming = 4;  // a blank line, the title, the headings and "and N more"
  std::vector<std::size_t> rows(tables.size(), 0);
  for (bool dealt = true; dealt;) {
    dealt = false;
    for (std::size_t i = 0; i < tables.size(); ++i) {
      const bool last = rows[i] + 1 == tables[i].rows.size() + tables[i].more_rows;
      const std::size_t cost = (rows[i] == 0 ? kFraming : 0) + (last ? 0 : 1);
      if (rows[i] == tables[i].rows.size() || cost > lines) continue;
      lines -= cost;
      ++rows[i];
      dealt = true;
    }
  }
  return rows;
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.empty()) lines.emplace_back(line);
  }
  return lines;
}

// Hides a whole column, since a clipped number is a wrong one. It takes the rightmost that is
// neither one of the first four nor a counter, which the user asked for; or else simply the
// rightmost.
void hide_one_column(Table& table, const std::vector<std::size_t>& shown) {
  constexpr std::size_t kLeading = 4;
  std::size_t victim = shown.back();
  for (std::size_t i = kLeading; i < shown.size(); ++i) {
    const Field& field = table.fields[shown[i]];
    if (field.group.empty() && field.key != "ipc") victim = shown[i];
  }
  table.fields[victim].heading.clear();
}

std::vector<std::string> render_to_fit(Table table, std::size_t rows, std::size_t columns) {
  for (;;) {
    std::vector<std::string> lines = lines_of(render_text(table, rows));
    const std::vector<std::size_t> shown = shown_fields(table, rows);
    const auto fits = [&](const std::string& line) { return display_width(line) <= columns; };
    if (shown.size() <= 1 || std::ranges::all_of(lines, fits)) return lines;
    hide_one_column(table, shown);
  }
}

// As many whole sentences as fit, each wrapped at its spaces.
std::vector<std::string> stall_lines(const std::vector<std::string>& stalls, ScreenSize room) {
  std::vector<std::string> lines = {"", "Latest stalls"};
  const std::size_t framing = lines.size();
  for (const std::string& stall : stalls) {
    const std::size_t before = lines.size();
    const std::string sentence = printable(stall);
    lines.emplace_back(" ");
    for (const std::string_view word : split(sentence, ' ')) {
      if (display_width(lines.back()) + 1 + display_width(word) > room.columns)
        lines.emplace_back("   ");
      lines.back().append(" ").append(word);
    }
    if (lines.size() <= room.lines || before == framing) continue;
    lines.resize(before);
    break;
  }
  if (lines.size() == framing) lines.clear();
  return lines;
}

}  // namespace

std::vector<std::string> render_frame(const std::vector<std::string>& heading,
                                      const std::vector<std::string>& stalls,
                                      const Summary& summary, ScreenSize size) {
  // Terminals differ in where the cursor is once the last column is written.
  const std::size_t columns = size.columns - 1;
  std::vector<std::string> lines = heading;
  for (std::string& doubt : describe_doubts(summary.health())) lines.push_back(std::move(doubt));
  for (std::string& line : lines) line = printable(line);
  for (std::string& line : stall_lines(stalls, {columns, size.lines / 3}))
    lines.push_back(std::move(line));

  const std::vector<Table> tables = main_tables(summary, size.lines);
  const auto rows = share_lines(tables, size.lines - std::min(size.lines, lines.size()));
  for (std::size_t i = 0; i < tables.size(); ++i) {
    if (rows[i] == 0) continue;
    lines.emplace_back();
    for (std::string& line : render_to_fit(tables[i], rows[i], columns)) {
      lines.push_back(std::move(line));
    }
  }
  lines.resize(std::min(lines.size(), size.lines));
  for (std::string& line : lines) line = shortened(line, columns, ">");
  return lines;
}

}  // namespace shim
