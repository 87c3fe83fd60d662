#pragma once

#include <sys/types.h>

#include <cstdint>
#include <limits>

#include "base/mapping.hpp"
#include "base/unique_fd.hpp"
#include "system/pmu/direct_read.hpp"

namespace shim {

inline constexpr std::int64_t kNotCounted = std::numeric_limits<std::int64_t>::min();

// A counter that is whole or nothing: once it has been off the PMU, it reads as kNotCounted.
class PinnedCounter {
 public:
  PinnedCounter() = default;
  // False, with errno set, if it cannot be opened; EBUSY if the PMU has no counter free.
  PinnedCounter(perf_event_attr attr, bool on_core, pid_t pid, int cpu) noexcept;

  explicit operator bool() const noexcept { return static_cast<bool>(fd_); }
  [[nodiscard]] bool is_direct() const noexcept { return static_cast<bool>(page_); }

  // Only on the thread or CPU that it counts.
  [[nodiscard]] std::int64_t read() const noexcept {
    Reading reading;
    if (page_ && read_direct(*page_of(page_), reading)) return whole_value(reading);
    return read_through_kernel();
  }

  // From anywhere.
  [[nodiscard]] std::int64_t read_through_kernel() const noexcept;

 private:
  [[nodiscard]] std::int64_t whole_value(const Reading& reading) const noexcept {
    return reading.missed_ns() > missed_at_open_ns_ ? kNotCounted
                                                    : static_cast<std::int64_t>(reading.value);
  }

  UniqueFd fd_;
  Mapping page_;
  std::uint64_t missed_at_open_ns_ = 0;
};

}  // namespace shim
