#include "tools/shimobserve/lifetime.hpp"

#include <utility>

#include "system/host/service_manager.hpp"

namespace shim {

Lifetime::Lifetime(const RecordRequest& request, bool stdout_is_taken)
    : target_(request.options.target), duration_ns_(request.duration_ns) {
  if (request.pid) process_.emplace(*request.pid);
  if (!request.command.empty()) {
    command_.emplace(request.command, CommandOptions{request.command_cpus, stdout_is_taken});
    target_.pid = command_->pid();
  }
}

void Lifetime::start() {
  start_ns_ = monotonic_ns();
  if (command_) command_->start();
  announce_readiness();
}

bool Lifetime::should_stop() {
  if (is_stopped_ || signals_.received() != 0) return true;
  if (duration_ns_ && monotonic_ns() - start_ns_ >= *duration_ns_) return true;
  // A task reports its exit a little before it leaves its CPU, so go round once more.
  return std::exchange(exit_seen_,
                       (command_ && command_->poll()) || (process_ && process_->exited()));
}

Pace Lifetime::pace() {
  const bool ends_soon = exit_seen_ || signals_.received() != 0 ||
                         (duration_ns_ && monotonic_ns() + kDozeNs - start_ns_ >= *duration_ns_);
  return ends_soon ? Pace::sleep : Pace::doze;
}

int Lifetime::finish() {
  if (!command_) return 0;
  if (signals_.received() != 0) {
    // Ctrl-C at a terminal has reached it already, and a second one may cut short its clean-up.
    const timespec pause = to_timespec(10 * kMillisecond);
    for (int pauses = 0; pauses < 200 && !command_->poll(); ++pauses) {
      if (pauses == 20) command_->signal(signals_.received());
      ::nanosleep(&pause, nullptr);
    }
  }
  // One that outlasts the recording is ended by us, which is no failure of its own.
  const int status = command_->poll().value_or(0);
  command_.reset();
  return status;
}

}  // namespace shim
