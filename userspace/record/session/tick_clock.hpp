#pragma once

#include <cstdint>

namespace shim {

// Converts read_ticks() to CLOCK_MONOTONIC, along the line between the two latest moments at which
// both were read. Reading them often follows NTP's slewing, and a TSC whose rate changes.
class TickClock {
 public:
  // Takes two milliseconds.
  TickClock();

  // Call before converting ticks that are newer than the last call.
  void update();

  [[nodiscard]] std::int64_t to_ns(std::uint64_t ticks) const noexcept {
    const auto before = static_cast<std::int64_t>(latest_.ticks - ticks);
    if (before <= 0) return latest_.ns;
    return latest_.ns - static_cast<std::int64_t>(static_cast<double>(before) * ns_per_tick_);
  }
  [[nodiscard]] std::uint64_t ticks_in(std::int64_t ns) const noexcept {
    return static_cast<std::uint64_t>(static_cast<double>(ns) / ns_per_tick_);
  }

 private:
  struct Anchor {
    std::uint64_t ticks = 0;
    std::int64_t ns = 0;
  };
  static Anchor take_anchor();

  Anchor base_;
  Anchor latest_;
  double ns_per_tick_ = 1;
};

// Whether the kernel trusts the ticks of different CPUs to agree.
bool ticks_agree_across_cpus();

}  // namespace shim
