#pragma once

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "system/pmu/event.hpp"
#include "system/pmu/pinned_counter.hpp"
#include "system/pmu/sysfs_pmu.hpp"

namespace shim {

// The SMT sibling's counts, read from the observer's CPU: the whole core's count (Intel's AnyThread
// bit) minus the observer CPU's own.
//
// That holds only for events that add up across the two threads. A core's cycles pass once for
// both, so the difference would be 0: such events are left to the publisher.
class SiblingCounters {
 public:
  // Nothing, with the reason, unless the self-test passes and at least one event can be counted.
  // The test runs threads of its own on both CPUs for some milliseconds.
  static std::optional<SiblingCounters> open(std::span<const Event> events, int observer_cpu,
                                             int sibling_cpu, std::string& why_not);

  [[nodiscard]] bool counts(std::size_t event) const noexcept {
    return static_cast<bool>(pairs_[event].core);
  }

  // One running total for each event, or kNotCounted. Only on the observer's CPU. The caller orders
  // this against its other instructions, with instruction_fence().
  void read(std::span<std::int64_t> values) noexcept {
    const bool in_place = ::sched_getcpu() == observer_cpu_;
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      values[i] = in_place ? pairs_[i].read() : kNotCounted;
    }
  }

 private:
  struct Pair {
    PinnedCounter core;
    PinnedCounter own;
    std::int64_t highest = 0;

    std::int64_t read() noexcept {
      const std::int64_t own_count = own.read();
      const std::int64_t core_count = core.read();
      if (own_count == kNotCounted || core_count == kNotCounted) return kNotCounted;
      // The two reads are not at one instant, and a total must never step back.
      highest = std::max(highest, core_count - own_count);
      return highest;
    }
  };

  static Pair open_pair(const Event& event, const SysfsPmu& pmu, int cpu);
  static std::string self_test(const SysfsPmu& pmu, int observer_cpu, int sibling_cpu);

  std::vector<Pair> pairs_;
  int observer_cpu_ = -1;
};

// The core-wide form of `event`, if it adds up across threads and `pmu` has the AnyThread bit.
std::optional<Encoding> any_thread_encoding(const Event& event, const SysfsPmu& pmu);

// Why the method fails its self-test, or nothing. The sibling ran a loop of `known` instructions;
// `on_sibling` is its own count, which includes whatever else ran there; `derived` is ours.
std::string judge_any_thread(std::int64_t known, std::int64_t on_sibling, std::int64_t derived);

}  // namespace shim
