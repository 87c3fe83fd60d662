#pragma once

#include <memory>
#include <optional>

#include "record/session/stage.hpp"
#include "record/session/watchdog.hpp"
#include "system/host/command.hpp"
#include "system/host/process.hpp"
#include "tools/shimobserve/request.hpp"

namespace shim {

// What a recording lasts for: a command, a process, a duration, or until a signal.
class Lifetime final : public Stage {
 public:
  // Make it before any thread, and anything that a command must not inherit.
  Lifetime(const RecordRequest& request, bool stdout_is_taken);

  // The request's target, with the command's pid if it is a command.
  [[nodiscard]] const RecordedTarget& target() const { return target_; }
  Watchdog& watchdog() { return watchdog_; }
  void stop() { is_stopped_ = true; }

  void start() override;
  bool should_stop() override;
  Pace pace() override;

  // Ends a command that still runs, and gives the tool's exit status.
  int finish();

 private:
  std::unique_ptr<Command> command_;
  RecordedTarget target_;
  std::optional<ProcessWatch> process_;  // the command, or --pid
  Watchdog watchdog_;
  bool exit_seen_ = false;
  bool is_stopped_ = false;
};

}  // namespace shim
