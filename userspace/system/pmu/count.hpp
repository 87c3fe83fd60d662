// What a counter read, how far that can be trusted, and how tables show it.
#pragma once

#include <linux/perf_event.h>
#include <cstdint>
#include <optional>
#include <string>
#include "system/pmu/event.hpp"

namespace shim {

// One counter at one moment. The default is a counter that has just been opened.
struct Reading {
  enum class Kind : std::uint8_t {
    current,
    stale_times,  // only the difference of the two times is up to date
    failed,
  };

  std::uint64_t value = 0;
  std::uint64_t enabled_ns = 0;
  std::uint64_t running_ns = 0;
  Kind kind = Kind::current;

  // How long the counter has been off the PMU while it should have counted.
  [[nodiscard]] std::uint64_t missed_ns() const noexcept { return enabled_ns - running_ns; }
};

inline constexpr std::uint64_t kReadTimes =
    PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;

// read(2) on a lone event that was opened with kReadTimes.
Reading read_counter(int fd) noexcept;

// An event's count over some time.
struct Count {
  std::uint64_t raw = 0;
  std::uint64_t enabled_ns = 0;
  std::uint64_t running_ns = 0;
  bool known = true;  // false if it was never opened, or a reading was lost

  static constexpr Count unknown() noexcept { return {.known = false}; }

  static Count between(const Reading& begin, const Reading& end) noexcept {
    using enum Reading::Kind;
    if (begin.kind == failed || end.kind == failed || end.value < begin.value) return unknown();
    // Without the true times, a count with a gap cannot be scaled.
    const bool scalable = begin.kind == current && end.kind == current;
    return {end.value - begin.value, end.enabled_ns - begin.enabled_ns,
            end.running_ns - begin.running_ns, scalable || begin.missed_ns() == end.missed_ns()};
  }

  [[nodiscard]] bool whole() const noexcept { return known && running_ns >= enabled_ns; }
  [[nodiscard]] bool counted() const noexcept { return whole() || (known && running_ns > 0); }
  [[nodiscard]] bool multiplexed() const noexcept { return counted() && !whole(); }

  // From 0 to 1.
  [[nodiscard]] double running_share() const noexcept {
    if (whole()) return 1;
    return counted() ? static_cast<double>(running_ns) / static_cast<double>(enabled_ns) : 0;
  }

  // The count, scaled up to the whole time if it was multiplexed.
  [[nodiscard]] std::optional<std::uint64_t> scaled() const noexcept {
    if (whole()) return raw;
    if (!counted()) return std::nullopt;
    return static_cast<std::uint64_t>(static_cast<__uint128_t>(raw) * enabled_ns / running_ns);
  }

  // Adds another task's count, or another time's.
  Count& operator+=(const Count& other) noexcept {
    raw += other.raw;
    enabled_ns += other.enabled_ns;
    running_ns += other.running_ns;
    known = known && other.known;
    return *this;
  }
};

// "1,234", "~1,234" if scaled up from a multiplexed count, "not supported" or "not counted".
std::string format_scaled(const Event& event, const Count& count);

// "100%", or "49.9%". Rounds down, so that only a whole count shows 100%.
std::string format_share(const Count& count);

// Why there is no count. Empty if there is one.
std::string why_no_count(const Event& event, const Count& count);

}  // namespace shim
