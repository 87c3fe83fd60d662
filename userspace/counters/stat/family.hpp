#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "base/unique_fd.hpp"
#include "counters/stat/lineage.hpp"
#include "counters/stat/thread_tracker.hpp"
#include "system/pmu/open_counters.hpp"

namespace shim {

// The counters on one thread, its root, which also count every thread that descends from it.
struct Family {
  std::vector<UniqueFd> watchers;
  std::vector<UniqueFd> counters;
  Opening opening;
};

// Nothing if the thread has gone.
std::optional<Family> open_family(pid_t root, const CounterPlan& plan,
                                  const CounterOptions& options, ThreadTracker& tracker);

// One reading for each slot of a plan.
using Readings = std::vector<Reading>;

Readings read_counters(const std::vector<UniqueFd>& counters);

// One count for each event. An empty `begin` means since opening.
std::vector<Count> counts_between(const CounterPlan& plan, const Readings& begin,
                                  const Readings& end);

}  // namespace shim
