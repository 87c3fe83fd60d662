#pragma once

#include <cstdint>
#include <optional>

#include "system/host/command.hpp"
#include "system/host/process_watch.hpp"
#include "system/host/stop_signals.hpp"
#include "tools/shimobserve/request.hpp"

namespace shim {

// What a recording lasts for: a command, a process, a duration, or until a signal.
class Target {
 public:
  // Make it before anything that a command must not inherit.
  Target(const RecordRequest& request, bool stdout_is_taken);

  void start();
  bool is_over();
  // Whether it is known to be over within `ns`.
  [[nodiscard]] bool ends_within(std::int64_t ns) const;
  // Ends a command that still runs, and gives the tool's exit status.
  int finish();

 private:
  std::optional<Command> command_;
  std::optional<ProcessWatch> process_;
  StopSignals signals_;
  std::optional<std::int64_t> duration_ns_;
  std::int64_t start_ns_ = 0;
  bool exit_seen_ = false;
};

}  // namespace shim
