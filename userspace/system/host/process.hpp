// Other processes and their signals: watching one, being asked to stop, and answering systemd.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <utility>
#include <vector>

#include "base/unique_fd.hpp"

namespace shim {

// Notices the end of a process that need not be our child, even if its pid is then reused.
class ProcessWatch {
 public:
  // Throws if there is no such process.
  explicit ProcessWatch(pid_t pid);

  [[nodiscard]] bool exited() const noexcept;
  void signal(int number) const noexcept;
  // Readable once it has exited.
  [[nodiscard]] int fd() const noexcept { return pidfd_.get(); }

 private:
  UniqueFd pidfd_;
};

// While one lives, SIGINT, SIGTERM and SIGHUP ask for an orderly end, and SIGPIPE and SIGXFSZ are
// ignored, so that the write fails instead. Sleeps and polls return early; other calls restart.
// Instances may nest, and then share what was received.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  // The latest of those signals, or 0. It costs one load, so a spin loop may ask.
  [[nodiscard]] int received() const noexcept;

 private:
  std::vector<std::pair<int, struct sigaction>> previous_;
};

// Tells systemd that this service has started, if it ran this process and waits to be told.
void announce_readiness() noexcept;

}  // namespace shim
