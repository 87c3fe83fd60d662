#include "system/host/process_watch.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/syscall.h>

#include "base/error.hpp"

namespace shim {

ProcessWatch::ProcessWatch(pid_t pid) : pidfd_(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))) {
  if (pidfd_) return;
  const int code = errno;
  if (code == ESRCH || pid <= 0) {
    throw Error(fmt::format("there is no process {}", pid), "find its pid with pgrep or ps");
  }
  // Kernels differ in which of the two they give for a thread that does not lead its process.
  if (code == EINVAL || code == ENOENT) {
    throw Error(fmt::format("{} is a thread, not a process", pid),
                fmt::format("give the Tgid from /proc/{}/status", pid));
  }
  throw os_error(fmt::format("cannot watch process {}", pid),
                 "this needs pidfd_open, from Linux 5.3", code);
}

bool ProcessWatch::exited() const noexcept {
  pollfd request{.fd = pidfd_.get(), .events = POLLIN};
  return poll(&request, 1, 0) > 0;
}

}  // namespace shim
