#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv/csv_header.hpp"
#include "formats/csv/csv_lines.hpp"
#include "formats/csv/csv_number.hpp"
#include "model/row.hpp"

namespace shim {

// A timestamp that may have lost its last digits.
struct CellTime {
  std::int64_t ns = kUnknown;
  std::int64_t step_ns = 1;  // what its last digit is worth
};

// The cells of the current row as values. What it cannot read is an Error that names line and cell.
class CsvCells {
 public:
  CsvCells(const CsvLines& lines, const CsvHeader& header, NameTable& names)
      : lines_(lines), header_(header), names_(names) {}

  // Fills all but start_ns and call_start_ns, which take more than their own cells.
  void read(Row& row, std::vector<std::int64_t>& values);
  [[nodiscard]] CellTime time(CsvField field) const;

  // "FILE, line N: start_ns is "1.2E+12", `cause`; remedy".
  [[nodiscard]] Error error(std::size_t cell, std::string_view cause, std::string remedy) const;
  [[nodiscard]] Error rounded(std::size_t cell) const;
  [[nodiscard]] Error lacking(CsvField field) const;

  [[nodiscard]] bool assumed_windows_1252() const noexcept { return assumed_windows_1252_; }

 private:
  [[nodiscard]] std::string_view text(std::size_t cell) const {
    return cell < lines_.size() ? lines_[cell] : std::string_view();
  }
  [[nodiscard]] std::int64_t integer(std::size_t cell, std::int64_t low, std::int64_t high) const;
  [[nodiscard]] std::int64_t rewritten_integer(std::size_t cell, std::int64_t low,
                                               std::int64_t high) const;
  [[nodiscard]] CellNumber number(std::size_t cell) const;
  [[nodiscard]] std::int64_t amount(CsvField field) const;
  [[nodiscard]] std::int32_t id(CsvField field) const;
  [[nodiscard]] std::uint64_t tag() const;
  [[nodiscard]] bool resumed() const;
  [[nodiscard]] std::int32_t cpc() const;
  template <typename Enum, std::size_t N>
  [[nodiscard]] Enum word(CsvField field, const std::array<std::string_view, N>& words) const;
  NameId name(CsvField field);

  const CsvLines& lines_;
  const CsvHeader& header_;
  NameTable& names_;
  NameTable spellings_;                       // of names, as the file has them
  std::vector<NameId> spelt_names_{kNoName};  // by spelling
  std::array<NameId, kCsvFieldNames.size()> latest_spellings_{};
  bool assumed_windows_1252_ = false;
};

}  // namespace shim
