#include "formats/csv/csv_cells.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "formats/csv/csv_encoding.hpp"
#include "formats/csv/csv_text.hpp"
#include "formats/description.hpp"

namespace shim {
namespace {

constexpr std::size_t kQuotedCellBytes = 40;
constexpr const char* kRestoreCell = "correct the cell, or use the file as it was recorded";

}  // namespace

inline std::int64_t CsvCells::integer(std::size_t cell, std::int64_t low, std::int64_t high) const {
  const std::string_view digits = text(cell);
  if (digits.empty()) return kUnknown;
  const std::int64_t value = parse_plain_digits(digits);
  return value >= 0 && value <= high ? value : rewritten_integer(cell, low, high);
}

inline std::int64_t CsvCells::amount(CsvField field) const {
  return integer(header_.cell_of(field), 0, kMaxTimeNs - 1);
}

inline std::int32_t CsvCells::id(CsvField field) const {
  const std::int64_t value = integer(header_.cell_of(field), kNoId, INT32_MAX);
  return value == kUnknown ? kNoId : static_cast<std::int32_t>(value);
}

template <typename Enum, std::size_t N>
Enum CsvCells::word(CsvField field, const std::array<std::string_view, N>& words) const {
  const std::size_t cell = header_.cell_of(field);
  const auto* found = std::ranges::find(words, text(cell));
  if (found != words.end()) return static_cast<Enum>(found - words.begin());
  if (cell == CsvHeader::kAbsent) return {};

  const bool empty = parse_cell_number(text(cell), true).kind == CellNumber::Kind::empty;
  found = std::ranges::find(words, empty ? "" : lower_case(trim(text(cell))));
  if (found != words.end()) return static_cast<Enum>(found - words.begin());
  if (empty) throw lacking(field);
  const std::vector<std::string> known(words.begin() + (words[0].empty() ? 1 : 0), words.end());
  throw error(cell, "none of " + join(known, ", "), kRestoreCell);
}

void CsvCells::read(Row& row, std::vector<std::int64_t>& values) {
  row.duration_ns = amount(CsvField::duration_ns);
  if (row.duration_ns == kUnknown) throw lacking(CsvField::duration_ns);
  const std::int64_t cpu = integer(header_.cell_of(CsvField::cpu), 0, kMaxRecordedCpus - 1);
  if (cpu == kUnknown) throw lacking(CsvField::cpu);
  row.cpu = static_cast<std::int32_t>(cpu);
  row.pid = id(CsvField::pid);
  row.tid = id(CsvField::tid);
  row.comm = name(CsvField::comm);
  row.state = word<State>(CsvField::state, kStateNames);
  row.detail = name(CsvField::detail);
  row.resumed = resumed();
  row.charged_tid = id(CsvField::charged_tid);
  row.tag = tag();
  row.tag_name = name(CsvField::tag_name);
  row.lost_events = amount(CsvField::lost_events);
  row.quality = word<Quality>(CsvField::quality, kQualityNames);
  row.end_reason = word<EndReason>(CsvField::end_reason, kEndReasonNames);
  row.runq_ns = amount(CsvField::runq_ns);
  row.waker_tid = id(CsvField::waker_tid);
  row.waker_cpu = id(CsvField::waker_cpu);
  row.samples =
      std::max<std::int64_t>(integer(header_.cell_of(CsvField::samples), 0, UINT32_MAX), 0);
  row.cpc = cpc();
  for (std::size_t column = 0; column < values.size(); ++column) {
    values[column] = integer(header_.column_cells[column], -INT64_MAX, INT64_MAX);
  }
  row.values = values;
}

CellTime CsvCells::time(CsvField field) const {
  const std::size_t cell = header_.cell_of(field);
  if (text(cell).empty()) return {};
  if (const std::int64_t ns = parse_plain_digits(text(cell)); ns >= 0) return {ns};
  const CellNumber time = number(cell);
  if (time.kind == CellNumber::Kind::empty) return {};
  if (time.magnitude >= kMaxTimeNs || (time.negative && field != CsvField::offset_ns)) {
    throw error(cell, "out of range", kRestoreCell);
  }
  const auto ns = static_cast<std::int64_t>(time.magnitude);
  return {time.negative ? -ns : ns, static_cast<std::int64_t>(time.step)};
}

CellNumber CsvCells::number(std::size_t cell) const {
  const CellNumber number = parse_cell_number(text(cell), header_.delimiter == ',');
  if (number.kind == CellNumber::Kind::ambiguous) {
    throw error(cell, "which is ambiguous: the mark may set off thousands or a fraction",
                "save the file with plain whole numbers");
  }
  if (number.kind == CellNumber::Kind::malformed) {
    throw error(cell, "not a whole number of 64 bits", kRestoreCell);
  }
  return number;
}

std::int64_t CsvCells::rewritten_integer(std::size_t cell, std::int64_t low,
                                         std::int64_t high) const {
  const CellNumber parsed = number(cell);
  if (parsed.kind == CellNumber::Kind::empty) return kUnknown;
  if (parsed.step > 1) throw rounded(cell);
  if (parsed.magnitude > static_cast<std::uint64_t>(parsed.negative ? -low : high)) {
    throw error(cell, "out of range", kRestoreCell);
  }
  const auto magnitude = static_cast<std::int64_t>(parsed.magnitude);
  return parsed.negative ? -magnitude : magnitude;
}

std::uint64_t CsvCells::tag() const {
  const std::size_t cell = header_.cell_of(CsvField::tag);
  if (text(cell).empty()) return 0;
  if (const auto plain = parse_integer<std::uint64_t>(text(cell))) return *plain;
  const CellNumber parsed = number(cell);
  if (parsed.step > 1) throw rounded(cell);
  if (parsed.negative) throw error(cell, "out of range", kRestoreCell);
  return parsed.magnitude;
}

bool CsvCells::resumed() const {
  const std::size_t cell = header_.cell_of(CsvField::resumed);
  if (text(cell).size() > 1) {
    const std::string spelt = lower_case(trim(text(cell)));
    if (spelt == "true" || spelt == "false") return spelt == "true";
  }
  return integer(cell, 0, 1) == 1;
}

std::int32_t CsvCells::cpc() const {
  const std::size_t cell = header_.cell_of(CsvField::cpc);
  if (text(cell).empty()) return kNoId;
  if (const auto ratio = parse_cell_ratio(text(cell))) return *ratio;
  throw error(cell, "not a ratio such as 1.0003", kRestoreCell);
}

NameId CsvCells::name(CsvField field) {
  std::string_view spelling = text(header_.cell_of(field));
  if (header_.padded) spelling = trim(spelling);
  if (spelling.empty()) return kNoName;
  NameId& latest = latest_spellings_[index_of(field)];
  if (spellings_[latest] != spelling) latest = spellings_.intern(spelling);
  if (latest == spelt_names_.size()) {
    // We write only UTF-8, so any other byte comes from whatever saved the file again.
    const auto converted =
        valid_utf8(spelling) == spelling ? std::nullopt : from_windows_1252(spelling);
    assumed_windows_1252_ = assumed_windows_1252_ || converted;
    spelt_names_.push_back(names_.intern(field_to_name(converted ? *converted : spelling)));
  }
  return spelt_names_[latest];
}

Error CsvCells::error(std::size_t cell, std::string_view cause, std::string remedy) const {
  return lines_.error(fmt::format("{} is \"{}\", {}", printable(header_.names[cell]),
                                  printable(text(cell).substr(0, kQuotedCellBytes)), cause),
                      std::move(remedy));
}

Error CsvCells::rounded(std::size_t cell) const {
  return error(cell, "which a spreadsheet or script has rounded",
               "use the file as it was recorded, or import that column as text before saving");
}

Error CsvCells::lacking(CsvField field) const {
  return lines_.error(fmt::format("{} is empty", kCsvFieldNames[index_of(field)]),
                      "delete the line if it is not a row, or use the file as it was recorded");
}

}  // namespace shim
