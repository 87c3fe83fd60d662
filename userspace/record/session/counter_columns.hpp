#pragma once

#include <string>
#include <vector>

#include "record/session/options.hpp"
#include "system/pmu/pinned_counter.hpp"
#include "system/pmu/sibling_counters.hpp"

namespace shim {

// Who counts each event, and the columns that come of it.
struct CounterColumns {
  std::vector<Column> columns;  // one for each event, then in sample mode the observer's
  // As in PublisherRequest. The publisher's counters are the first columns, up to its last one.
  std::size_t published = 0;
  std::vector<std::optional<perf_event_attr>> attrs;
  std::vector<std::string> problems;  // one for each event that some CPU cannot count
};

// `sibling` and `observer` may be null.
CounterColumns plan_counter_columns(const ObserveOptions& options, const SiblingCounters* sibling,
                                    const ThreadCounters* observer);

}  // namespace shim
