#pragma once

#include <cstdint>
#include <optional>

#include "record/session/stage.hpp"
#include "system/host/command.hpp"
#include "system/host/process_watch.hpp"
#include "system/host/stop_signals.hpp"
#include "tools/shimobserve/request.hpp"

namespace shim {

// What a recording lasts for: a command, a process, a duration, or until a signal.
class Lifetime final : public Stage {
 public:
  // Make it before anything that a command must not inherit.
  Lifetime(const RecordRequest& request, bool stdout_is_taken);

  // The request's target, with the command's pid if it is a command.
  [[nodiscard]] const RecordedTarget& target() const { return target_; }
  void stop() { is_stopped_ = true; }

  void start() override;
  bool should_stop() override;
  Pace pace() override;

  // Ends a command that still runs, and gives the tool's exit status.
  int finish();

 private:
  RecordedTarget target_;
  std::optional<Command> command_;
  std::optional<ProcessWatch> process_;
  StopSignals signals_;
  std::optional<std::int64_t> duration_ns_;
  std::int64_t start_ns_ = 0;
  bool exit_seen_ = false;
  bool is_stopped_ = false;
};

}  // namespace shim
