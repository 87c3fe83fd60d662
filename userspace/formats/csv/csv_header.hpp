#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "formats/csv/csv_fields.hpp"
#include "formats/csv/csv_lines.hpp"
#include "model/recording_info.hpp"

namespace shim {

// Where a CSV file has its columns.
struct CsvHeader {
  static constexpr std::size_t kAbsent = SIZE_MAX;

  std::vector<std::string> names;  // of all cells, trimmed
  std::array<std::size_t, kCsvFieldNames.size()> field_cells{};
  char delimiter = ',';
  bool padded = false;  // spaces follow the delimiters, and are no part of any name

  // Set by one of the two functions below.
  std::vector<Column> columns;
  std::vector<std::size_t> column_cells;

  [[nodiscard]] std::size_t cell_of(CsvField field) const { return field_cells[index_of(field)]; }
  [[nodiscard]] bool has(CsvField field) const { return cell_of(field) != kAbsent; }
};

// Reads past any title lines and the header. Throws Error if it finds none that will do.
CsvHeader read_csv_header(const InputFile& file, CsvLines& lines);

// Takes as value columns those of a sidecar that the file has.
void match_columns(CsvHeader& header, const std::vector<Column>& described);
// Takes as value columns those that are named like events.
void guess_columns(CsvHeader& header);

// What a user should know about columns that are missing, guessed or ignored.
std::vector<std::string> column_assumptions(const CsvHeader& header,
                                            const std::vector<Column>* described);

}  // namespace shim
