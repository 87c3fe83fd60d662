#include "system/host/stop_signals.hpp"

#include <atomic>

namespace shim {
namespace {

std::atomic<int> latest_stop_signal{0};
std::atomic<int> stop_signal_guards{0};

void note_stop_signal(int number) { latest_stop_signal.store(number, std::memory_order_relaxed); }

}  // namespace

StopSignals::StopSignals() {
  if (stop_signal_guards++ == 0) latest_stop_signal = 0;
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ}) {
    struct sigaction before {};
    sigaction(number, nullptr, &before);
    // Under nohup, a closed terminal must not end the run.
    if (number == SIGHUP && before.sa_handler == SIG_IGN) continue;

    struct sigaction action {};
    action.sa_handler = number == SIGPIPE || number == SIGXFSZ ? SIG_IGN : note_stop_signal;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
    previous_.emplace_back(number, before);
  }
}

StopSignals::~StopSignals() {
  for (const auto& [number, action] : previous_) sigaction(number, &action, nullptr);
  --stop_signal_guards;
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it means nothing without one.
int StopSignals::received() const noexcept {
  return latest_stop_signal.load(std::memory_order_relaxed);
}

}  // namespace shim
