#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv/csv_lines.hpp"
#include "model/recording_info.hpp"
#include "model/schema.hpp"

namespace shim {

// The index of a column of Row. A name that the schema lacks does not compile.
struct RowField {
  // NOLINTNEXTLINE(google-explicit-constructor)
  consteval RowField(const char* name) {
    while (kFieldSpecs<Row>.at(index).name != name) ++index;
  }
  std::size_t index = 0;
};

// Where a CSV file has its columns.
struct CsvHeader {
  static constexpr std::size_t kAbsent = SIZE_MAX;

  std::span<const FieldSpec> fields;                  // of the table that the file holds
  std::array<std::size_t, kMaxFields> field_cells{};  // by field
  std::vector<std::string> names;                     // of all cells, trimmed
  char delimiter = ',';
  bool padded = false;  // spaces follow the delimiters, and are no part of any name

  // The value columns of a file of rows, set by match_columns() or guess_columns().
  std::vector<Column> columns;
  std::vector<std::size_t> column_cells;

  // For a file of rows.
  [[nodiscard]] std::size_t cell_of(RowField field) const { return field_cells[field.index]; }
  [[nodiscard]] bool has(RowField field) const { return cell_of(field) != kAbsent; }

  // The cells of the table's first column, which is a time, and of that time as an offset.
  [[nodiscard]] std::size_t time_cell() const { return field_cells.front(); }
  [[nodiscard]] std::size_t offset_cell() const;
  // The cells that are neither a field nor a value column.
  [[nodiscard]] std::vector<std::string> unknown_names() const;
};

// Reads past any title lines and the header. Throws Error if it finds none that will do.
CsvHeader read_csv_header(const InputFile& file, CsvLines& lines,
                          std::span<const FieldSpec> fields);

// Takes as value columns those of a sidecar that the file has.
void match_columns(CsvHeader& header, const std::vector<Column>& described);
// Takes as value columns those that are named like events.
void guess_columns(CsvHeader& header);
// Whether this is how perf, libpfm or sysfs would name an event.
bool is_event_name(std::string_view name);

// What a user should know about columns that are missing, guessed or ignored.
std::vector<std::string> column_assumptions(const CsvHeader& header,
                                            const RecordingInfo* described);

}  // namespace shim
