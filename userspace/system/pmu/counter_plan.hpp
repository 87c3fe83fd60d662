// How a list of events is laid over counters, worked out once and then opened on any task.
#pragma once

#include <linux/perf_event.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "system/pmu/count.hpp"
#include "system/pmu/event.hpp"

namespace shim {

enum class Grouping : std::uint8_t {
  separate,  // each counter takes its own turns on the PMU
  grouped,   // as few groups as fit; a group's counters cover the very same instructions
};

struct CounterPlan {
  // One descriptor. An event has a slot for each kind of core, or none if it cannot be counted.
  struct Slot {
    std::size_t event = 0;
    perf_event_attr attr{};
    bool on_core = false;
    bool leads = true;  // starts a group, which the slots that follow and do not lead join
  };

  std::vector<Event> events;  // why_not is set on those without a slot
  std::vector<Slot> slots;

  // An event's count between two readings of every slot. An empty `begin` means since opening.
  [[nodiscard]] Count count(std::size_t event, std::span<const Reading> begin,
                            std::span<const Reading> end) const noexcept;
};

// Proves each counter and group by trying it on the calling thread.
CounterPlan plan_counters(std::vector<Event> events, Grouping grouping);

}  // namespace shim
