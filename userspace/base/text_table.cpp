#include "base/text_table.hpp"

#include <algorithm>
#include <clocale>
#include <cwchar>

#include "base/text.hpp"

namespace shim {

std::size_t display_width(std::string_view text) {
  // Names are UTF-8 whatever the user's locale is. Without that locale, a byte is a cell.
  static const locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous = ::uselocale(utf8);
  std::size_t width = 0;
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t character = 0;
    const std::size_t length = std::mbrtowc(&character, text.data(), text.size(), &state);
    const bool decoded = length != 0 && length <= text.size();
    const int cells = decoded ? ::wcwidth(character) : 1;
    width += cells < 0 ? 1 : cells;
    text.remove_prefix(decoded ? length : 1);
  }
  ::uselocale(previous);
  return width;
}

std::string shortened(std::string text, std::size_t width, std::string_view ellipsis) {
  if (display_width(text) <= width) return text;
  const auto continues = [&](std::size_t at) { return (text[at] & 0xc0) == 0x80; };
  std::size_t used = display_width(ellipsis);
  std::size_t kept = 0;
  while (kept < text.size()) {
    std::size_t next = kept + 1;
    while (next < text.size() && continues(next)) ++next;
    used += display_width(std::string_view(text).substr(kept, next - kept));
    if (used > width) break;
    kept = next;
  }
  return text.erase(kept).append(ellipsis);
}

TextTable::TextTable(const std::vector<Heading>& headings) : widths_(headings.size()) {
  std::vector<std::string> cells;
  for (const Heading& heading : headings) {
    aligns_.push_back(heading.align);
    cells.push_back(heading.text);
  }
  add_row(std::move(cells));
}

void TextTable::add_row(std::vector<std::string> cells) {
  cells.resize(widths_.size());
  for (std::size_t i = 0; i < cells.size(); ++i) {
    cells[i] = printable(cells[i]);
    widths_[i] = std::max(widths_[i], display_width(cells[i]));
  }
  lines_.push_back(std::move(cells));
}

std::string TextTable::render(std::string_view indent) const {
  std::string text;
  for (const std::vector<std::string>& cells : lines_) {
    std::string line(indent);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(widths_[i] - display_width(cells[i]), ' ');
      line += aligns_[i] == Align::left ? cells[i] + padding : padding + cells[i];
      line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    if (!line.empty() || &cells != lines_.data()) text += line + '\n';
  }
  return text;
}

}  // namespace shim
