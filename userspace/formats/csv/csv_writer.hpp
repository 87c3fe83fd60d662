#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/output_file.hpp"
#include "model/row_sink.hpp"

namespace shim {

// Writes CSV and its sidecar; see open_writer().
class CsvWriter final : public RowSink {
 public:
  explicit CsvWriter(const std::string& path) : file_(path) {}
  ~CsvWriter() override;

  void begin(const RecordingInfo& info, const NameTable& names) override;
  void write(const Row& row) override;
  void advance(std::int64_t now_ns) override;
  void finish(const RecordingInfo& info) override;

 private:
  void prepare_new_names();
  void flush();

  OutputFile file_;
  const NameTable* names_ = nullptr;
  std::int64_t origin_ns_ = 0;
  bool sampled_ = false;
  std::int64_t rows_ = 0;

  std::vector<std::string> fields_;  // each name as it is written, by NameId
  std::size_t longest_field_ = 0;
  std::size_t longest_numbers_ = 0;  // the most that a row takes apart from its three names

  // Holds whole rows only, and always has room for one more.
  std::vector<char> buffer_;
  std::size_t used_ = 0;
};

}  // namespace shim
