#include "record/session/tick_clock.hpp"

#include <limits>

#include "base/clock.hpp"
#include "base/files.hpp"

namespace shim {
namespace {

// Over less time, the error of an anchor would spoil the slope.
constexpr std::int64_t kShortestBaseNs = 2 * kMillisecond;

}  // namespace

TickClock::TickClock() : base_(take_anchor()) {
  const timespec pause = to_timespec(kShortestBaseNs);
  while (monotonic_ns() - base_.ns < kShortestBaseNs) ::nanosleep(&pause, nullptr);
  update();
}

TickClock::Anchor TickClock::take_anchor() {
  Anchor best;
  std::uint64_t narrowest = std::numeric_limits<std::uint64_t>::max();
  for (int attempt = 0; attempt < 4; ++attempt) {
    const std::uint64_t before = read_ticks();
    const std::int64_t ns = monotonic_ns();
    instruction_fence();
    const std::uint64_t width = read_ticks() - before;
    if (width < narrowest) {
      narrowest = width;
      best = {before + width / 2, ns};
    }
  }
  return best;
}

void TickClock::update() {
  latest_ = take_anchor();
  if (latest_.ns - base_.ns < kShortestBaseNs) return;
  if (latest_.ticks > base_.ticks) {
    ns_per_tick_ = static_cast<double>(latest_.ns - base_.ns) /
                   static_cast<double>(latest_.ticks - base_.ticks);
  }
  base_ = latest_;
}

bool ticks_agree_across_cpus() {
  const auto source =
      read_trimmed("/sys/devices/system/clocksource/clocksource0/current_clocksource");
  return source == "tsc" || source == "arch_sys_counter";
}

}  // namespace shim
