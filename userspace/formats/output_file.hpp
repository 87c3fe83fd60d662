#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/unique_fd.hpp"

namespace shim {

// Where a recording goes. Holds only whole records, even after a failed write.
class OutputFile {
 public:
  // How many bytes at the front of a partly written block are whole records.
  using WholePrefix = std::size_t (*)(std::string_view written);

  // "-" is standard output. What the file holds stays until start().
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void start();
  // Throws if it cannot write everything; after that it does nothing. Without `whole_prefix`, the
  // block is one record.
  void append(std::string_view block, WholePrefix whole_prefix = nullptr);
  // Replaces the file PATH + suffix in one step. Does nothing beside a device or a pipe.
  void write_beside(std::string_view suffix, std::string_view contents) const;

  // If so, the names that are written must be printable().
  [[nodiscard]] bool is_terminal() const noexcept { return ::isatty(fd_.get()) != 0; }
  [[nodiscard]] bool failed() const noexcept { return failed_; }
  [[nodiscard]] std::int64_t bytes_written() const noexcept { return bytes_written_; }

 private:
  void take_back(std::size_t bytes) const;
  [[nodiscard]] std::string name() const;

  std::string path_;
  UniqueFd fd_;
  mode_t mode_ = 0;
  std::int64_t bytes_written_ = 0;
  bool created_ = false;
  bool started_ = false;
  bool failed_ = false;
};

}  // namespace shim
