#pragma once

#include <sys/types.h>

#include "base/unique_fd.hpp"

namespace shim {

// Notices the end of a process that need not be our child, even if its pid is then reused.
class ProcessWatch {
 public:
  // Throws if there is no such process.
  explicit ProcessWatch(pid_t pid);

  [[nodiscard]] bool exited() const noexcept;
  // Readable once it has exited.
  [[nodiscard]] int fd() const noexcept { return pidfd_.get(); }

 private:
  UniqueFd pidfd_;
};

}  // namespace shim
