#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "system/pmu/event.hpp"
#include "system/pmu/pinned_counter.hpp"

namespace shim {

// The calling thread's own counters, for the sample loop. Make and read them on one thread, and pin
// it first: on a hybrid machine they count on the kind of core where they were made.
class ThreadCounters {
 public:
  explicit ThreadCounters(std::span<const Event> events);

  // One running total for each event, or kNotCounted for one that is not counted or was lost. The
  // caller fences.
  void read(std::span<std::int64_t> values) const noexcept {
    for (std::size_t i = 0; i < counters_.size(); ++i) values[i] = counters_[i].read();
  }

  [[nodiscard]] std::size_t size() const noexcept { return counters_.size(); }
  // "rdpmc", "read", or empty if the event is not counted.
  [[nodiscard]] std::string_view origin(std::size_t event) const noexcept;
  [[nodiscard]] const std::string& why_not(std::size_t event) const { return why_not_[event]; }

 private:
  std::vector<PinnedCounter> counters_;
  std::vector<std::string> why_not_;
};

}  // namespace shim
