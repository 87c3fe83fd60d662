#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "base/unique_fd.hpp"

namespace shim {

// Bytes that can be read at any place, any number of times.
class InputFile {
 public:
  // "-" is standard input. A pipe is copied; a file that still grows is read as it is now.
  static InputFile open(const std::string& path);
  // An empty, nameless file in $TMPDIR, for append(). Messages call it `name`.
  static InputFile temporary(std::string name);

  // Fills `to` unless the file ends first, and says how many bytes it got.
  std::size_t read_at(std::uint64_t offset, char* to, std::size_t bytes) const;
  [[nodiscard]] std::string read_at(std::uint64_t offset, std::size_t bytes) const;
  void append(std::string_view bytes);
  // From now on each read tells where in the file it begins, from 0 to 1.
  void watch(std::function<void(double)> on_read) { on_read_ = std::move(on_read); }

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  // Printable.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }

 private:
  InputFile(UniqueFd fd, std::uint64_t size, std::string name)
      : fd_(std::move(fd)), size_(size), name_(std::move(name)) {}

  UniqueFd fd_;
  std::uint64_t size_;
  std::string name_;
  std::function<void(double)> on_read_;
};

}  // namespace shim
