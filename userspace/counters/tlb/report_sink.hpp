#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "counters/tlb/guarded_fd.hpp"

namespace shim {

// Where reports go: a file, or the standard error that the program started with. Many programs
// close that at exit, and some put a file of their own in its place, which a report must never
// enter.
class ReportSink {
 public:
  // "%p" in `path` stands for the pid. Null or empty means standard error.
  explicit ReportSink(const char* path);

  // Keeps a copy of standard error, if it is still the one that the program started with.
  void hold_standard_error() noexcept;
  // Closes the copy if it is a pipe or socket, whose reader would otherwise wait for a daemon to
  // end.
  void after_fork() noexcept;
  // With one write, so that the reports of different processes do not mix.
  [[nodiscard]] bool write(std::string_view report) const;

 private:
  [[nodiscard]] bool write_to_standard_error(std::string_view report) const;

  std::string path_;
  FileIdentity standard_error_;
  mode_t kind_ = 0;
  GuardedFd kept_;
};

}  // namespace shim
