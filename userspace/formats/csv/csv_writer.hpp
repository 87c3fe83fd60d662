#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "formats/csv/csv_checksum.hpp"
#include "formats/description.hpp"
#include "formats/output_file.hpp"
#include "model/row_sink.hpp"

namespace shim {

// Writes CSV, its sidecar and its side tables; see open_writer().
class CsvWriter final : public RowSink {
 public:
  explicit CsvWriter(const std::string& path, Replace replace = Replace::at_start)
      : file_(path, replace) {}
  ~CsvWriter() override;

  void begin(const RecordingInfo& info, const NameTable& names) override;
  void write(const Row& row) override;
  void add(const SideEntry& entry) override;
  void advance(std::int64_t now_ns) override;
  void finish(const RecordingInfo& info) override;

 private:
  struct SideTable {
    std::unique_ptr<OutputFile> file;  // from the first entry on
    std::string pending;
    std::int64_t entries = 0;
  };

  template <typename Entry>
  void add_to(SideTable& table, const Entry& entry);
  void prepare_new_names();
  void flush();
  void rescue_side_files();
  void remove_stale_tables() const;
  [[nodiscard]] std::unique_ptr<OutputFile> draft_sidecar(const std::string& path) const;

  OutputFile file_;
  const NameTable* names_ = nullptr;
  Description description_;  // as the sidecar has it
  CsvChecksum checksum_;
  std::int64_t rows_ = 0;
  bool failed_ = false;
  bool to_terminal_ = false;
  std::array<SideTable, std::variant_size_v<SideEntry>> tables_;

  std::vector<std::string> name_cells_;  // each name as it is written, by NameId
  std::size_t longest_name_cell_ = 0;

  // Holds whole rows only, and always has room for one more.
  std::vector<char> buffer_;
  std::size_t used_ = 0;
};

}  // namespace shim
