#include "formats/csv/csv_header.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "base/text.hpp"
#include "formats/csv/csv_text.hpp"
#include "formats/description.hpp"

namespace shim {
namespace {

constexpr int kMaxTitleLines = 100;
constexpr std::size_t kListedNames = 12;
constexpr std::string_view kObserverPrefix = "observer_";
constexpr std::string_view kApplicationPrefix = "app.";

// Pieces of perf's, libpfm's and sysfs's event names, in lower case.
constexpr std::array<std::string_view, 28> kEventWords = {
    "cycle",    "instructions", "inst_",  "cache",   "miss",   "branch",   "faults",
    "switches", "migrations",   "-clock", "tlb",     "-load",  "-store",   "retired",
    "stall",    "uops",         "slots",  "topdown", "refill", "br_",      "mem_",
    "l1",       "l2",           "l3",     "llc",     "_clk_",  "prefetch", "perf_count"};

// Letter case, and the choice of spaces, hyphens or underscores, do not matter.
std::string column_key(std::string_view name) {
  std::string key = lower_case(trim(name));
  std::replace(key.begin(), key.end(), ' ', '_');
  std::replace(key.begin(), key.end(), '-', '_');
  return key;
}

bool names_event(std::string_view lower) {
  if (lower.empty() || lower.find(' ') != std::string_view::npos) return false;
  const std::string_view base = lower.substr(0, lower.find(':'));
  const bool raw =
      base.size() > 2 && base.front() == 'r' && parse_integer<std::uint64_t>(base.substr(1), 16);
  const bool qualified = base.size() < lower.size() || std::ranges::count(lower, '/') == 2;
  const auto contains = [&](std::string_view word) { return lower.find(word) != lower.npos; };
  if (contains("_per_") || lower.ends_with("_ratio")) return false;
  return raw || qualified || lower == "cs" || std::ranges::any_of(kEventWords, contains);
}

// Undoes a change of case for the events whose usual spelling is known.
std::string usual_spelling(std::string_view name) {
  std::string usual = lower_case(name);
  std::replace(usual.begin(), usual.end(), ' ', '-');
  for (const std::string_view prefix : {"L1-", "LLC-", "dTLB-", "iTLB-"}) {
    if (usual.starts_with(lower_case(prefix))) usual.replace(0, prefix.size(), prefix);
  }
  return usual;
}

bool is_field_cell(const CsvHeader& header, std::size_t cell) {
  return std::ranges::find(header.field_cells, cell) != header.field_cells.end();
}

std::string name_list(std::vector<std::string> names) {
  if (names.size() > kListedNames) {
    names.resize(kListedNames);
    names.emplace_back("...");
  }
  return printable(join(names, ", "));
}

Error repeated_column(const CsvLines& lines, std::string_view name) {
  return lines.error(fmt::format("two columns are named {}", printable(name)),
                     "delete or rename one of them");
}

// Nothing unless the current row names at least three of our columns.
std::optional<CsvHeader> header_from_row(const CsvLines& lines, char delimiter) {
  CsvHeader header{.delimiter = delimiter};
  header.field_cells.fill(CsvHeader::kAbsent);
  std::unordered_set<std::string> keys;
  std::string repeated;
  int fields = 0;
  for (std::size_t cell = 0; cell < lines.size(); ++cell) {
    const std::string key = column_key(lines[cell]);
    const auto* field = std::ranges::find(kCsvFieldNames, key);
    if (field != kCsvFieldNames.end()) {
      header.field_cells[field - kCsvFieldNames.begin()] = cell;
      header.padded = header.padded || lines[cell] != trim(lines[cell]);
      ++fields;
      if (!keys.insert(key).second) repeated = key;
    }
    header.names.push_back(field_to_name(trim(lines[cell])));
  }
  if (fields < 3) return std::nullopt;
  if (!repeated.empty()) throw repeated_column(lines, repeated);
  return header;
}

void require_columns(const CsvHeader& header, const CsvLines& lines) {
  if (header.names.size() > kMaxValueColumns) {
    throw lines.error(fmt::format("there are more than {} columns", kMaxValueColumns),
                      "delete those that shimobserve did not write");
  }
  std::vector<std::string> lacking;
  if (!header.has(CsvField::start_ns) && !header.has(CsvField::offset_ns)) {
    lacking.emplace_back("start_ns");
  }
  for (const auto field : {CsvField::duration_ns, CsvField::cpu, CsvField::tid, CsvField::state}) {
    if (!header.has(field)) lacking.emplace_back(kCsvFieldNames[index_of(field)]);
  }
  if (lacking.empty()) return;
  throw lines.error("the header lacks " + name_list(lacking), "use the file as it was recorded");
}

void add_column(CsvHeader& header, Column column, std::size_t cell) {
  header.columns.push_back(std::move(column));
  header.column_cells.push_back(cell);
}

}  // namespace

CsvHeader read_csv_header(const InputFile& file, CsvLines& lines) {
  std::string_view line;
  for (int titles = 0; titles <= kMaxTitleLines && lines.next_line(line); ++titles) {
    for (const char delimiter : {',', ';', '\t', '|'}) {
      lines.split_line(line, delimiter);
      if (auto header = header_from_row(lines, delimiter)) {
        require_columns(*header, lines);
        return std::move(*header);
      }
    }
  }
  throw Error(fmt::format("{} is not a recording: none of its first {} lines is a header with "
                          "start_ns, duration_ns, cpu, tid and state",
                          file.name(), kMaxTitleLines),
              "name a CSV or .shim file that shimobserve wrote");
}

void match_columns(CsvHeader& header, const std::vector<Column>& described) {
  // Of several cells with one key, the leftmost that is still free; any copy is then ignored.
  std::unordered_map<std::string, std::vector<std::size_t>> cells;
  for (std::size_t cell = header.names.size(); cell-- > 0;) {
    if (!is_field_cell(header, cell)) cells[column_key(header.names[cell])].push_back(cell);
  }
  for (const Column& column : described) {
    std::vector<std::size_t>& free = cells[column_key(column.name)];
    if (free.empty()) continue;
    add_column(header, column, free.back());
    free.pop_back();
  }
}

void guess_columns(CsvHeader& header) {
  const bool recased = header.names[header.cell_of(CsvField::duration_ns)] != "duration_ns";
  std::unordered_set<std::string> taken;
  for (std::size_t cell = 0; cell < header.names.size(); ++cell) {
    std::string name = header.names[cell];
    if (recased) name = usual_spelling(name);
    if (is_field_cell(header, cell) || !taken.insert(name).second) continue;
    const std::string lower = lower_case(name);
    if (lower.starts_with(kApplicationPrefix)) {
      add_column(header, {name, Column::Kind::application, "application"}, cell);
    } else if (lower.starts_with(kObserverPrefix)) {
      add_column(header, {name, Column::Kind::observer, "unknown"}, cell);
    } else if (names_event(lower)) {
      add_column(header, {name, Column::Kind::counter, "unknown"}, cell);
    }
  }
}

std::vector<std::string> column_assumptions(const CsvHeader& header,
                                            const std::vector<Column>* described) {
  std::vector<std::string> ignored;
  for (std::size_t cell = 0; cell < header.names.size(); ++cell) {
    if (header.names[cell].empty() || is_field_cell(header, cell)) continue;
    if (std::ranges::count(header.column_cells, cell) == 0) ignored.push_back(header.names[cell]);
  }
  std::vector<std::string> used;
  for (const Column& column : header.columns) used.push_back(column.name);
  std::vector<std::string> absent;
  for (std::size_t field = index_of(CsvField::cpu); field < index_of(CsvField::samples); ++field) {
    if (header.field_cells[field] == CsvHeader::kAbsent) absent.emplace_back(kCsvFieldNames[field]);
  }
  for (const Column& column : described != nullptr ? *described : std::vector<Column>{}) {
    if (std::ranges::count(used, column.name) == 0) absent.push_back(column.name);
  }

  std::vector<std::string> lines;
  if (described == nullptr && !used.empty()) {
    lines.push_back("columns taken for counters by their names: " + name_list(used));
  }
  if (!ignored.empty()) lines.push_back("columns ignored: " + name_list(ignored));
  if (!absent.empty()) lines.push_back("columns absent, taken as empty: " + name_list(absent));
  if (!header.has(CsvField::resumed)) {
    lines.emplace_back("without the resumed column, each piece of a call counts as a call");
  }
  return lines;
}

}  // namespace shim
