#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/csv/csv_header.hpp"
#include "formats/description.hpp"
#include "formats/input_file.hpp"
#include "formats/row_source.hpp"

namespace shim {

// A CSV file in UTF-8, with its sidecar.
struct CsvFile {
  // `path` is empty for standard input.
  CsvFile(InputFile file, std::string its_path);

  InputFile text;
  std::string path;
  std::optional<Description> sidecar;  // may be another recording's
  std::string why_no_sidecar;          // for when it is absent or ignored
  bool as_written = false;             // the sidecar's checksum matches
  std::vector<std::string> assumptions;
};

// While times are rebuilt, a resumed row's call_start_ns is this mark: the call's first row has the
// time, and that may be anywhere in a sorted file.
inline constexpr std::int64_t kRoundedCallStart = -1;

class CsvRows : public RowSource {
 public:
  [[nodiscard]] virtual const CsvHeader& header() const = 0;
  // Null unless the file's sidecar is this recording's.
  [[nodiscard]] virtual const Description* sidecar() const = 0;
  // How far off info().start_ns may be.
  [[nodiscard]] virtual std::int64_t origin_allowance_ns() const = 0;
  // Empty until a row has a rounded timestamp. Then it names the line and the cause, and times are
  // rebuilt from offset_ns. The rows before it are right only in a pass with `rebuild_times`.
  [[nodiscard]] virtual const std::string& why_times_are_rebuilt() const = 0;
};

std::unique_ptr<CsvRows> open_csv_rows(const CsvFile& file, NameTable& names, bool rebuild_times);

}  // namespace shim
