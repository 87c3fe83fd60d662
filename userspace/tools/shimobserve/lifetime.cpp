#include "tools/shimobserve/lifetime.hpp"

#include <utility>

#include "base/error.hpp"

namespace shim {
namespace {

std::unique_ptr<Command> fork_command(const RecordRequest& request, bool stdout_is_taken) {
  if (request.command.empty()) return nullptr;
  return std::make_unique<Command>(request.command,
                                   CommandOptions{request.command_cpus, stdout_is_taken});
}

}  // namespace

Lifetime::Lifetime(const RecordRequest& request, bool stdout_is_taken)
    : command_(fork_command(request, stdout_is_taken)),
      target_(command_ ? RecordedTarget{command_->pid()} : request.options.target),
      process_(target_.pid != kNoId ? std::make_optional<ProcessWatch>(target_.pid) : std::nullopt),
      watchdog_({.duration_ns = request.duration_ns,
                 .target = process_ ? &*process_ : nullptr,
                 .ends_target = command_ != nullptr}) {}

void Lifetime::start() {
  watchdog_.start();
  if (command_ && watchdog_.has_detached()) {
    throw Error("the recording ended before the command could start, because an output was blocked",
                "keep reading standard output and standard error");
  }
  if (command_) command_->start();
  announce_readiness();
}

bool Lifetime::should_stop() {
  if (is_stopped_ || watchdog_.ends_within(0)) return true;
  // A task reports its exit a little before it leaves its CPU, so go round once more.
  return std::exchange(exit_seen_, process_ && process_->exited());
}

Pace Lifetime::pace() {
  return exit_seen_ || watchdog_.ends_within(kDozeNs) ? Pace::sleep : Pace::doze;
}

int Lifetime::finish() {
  if (!command_) return 0;
  if (watchdog_.signal() != 0) {
    // Ctrl-C at a terminal has reached it already, and a second one may interrupt its clean-up.
    const timespec pause = to_timespec(10 * kMillisecond);
    for (int pauses = 0; pauses < 200 && !command_->poll(); ++pauses) {
      if (pauses == 20) command_->signal(watchdog_.signal());
      ::nanosleep(&pause, nullptr);
    }
  }
  // One that outlasts the recording is ended by us, which is no failure of its own.
  const int status = command_->poll().value_or(0);
  command_.reset();
  return status;
}

}  // namespace shim
