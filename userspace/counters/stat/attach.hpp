// Opens counters on a running process, so that each of its threads is counted exactly once.
//
// A new thread inherits the counters that its parent has at that moment. The kernel does not say
// which those are, so we work it out from who created the thread, and when.
#pragma once

#include <sys/types.h>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>
#include "base/clock.hpp"
#include "base/unique_fd.hpp"
#include "counters/stat/thread_tracker.hpp"
#include "system/pmu/counter_plan.hpp"

namespace shim {

// The time during which a thread's counters were being opened.
struct OpenTime {
  std::int64_t began_ns = 0;
  std::int64_t ended_ns = 0;
};

// clone(2) copies the parent's counters near its start, and writes PERF_RECORD_FORK near its end.
inline constexpr std::int64_t kLongestCloneNs = 500 * kMicrosecond;

struct Inheritance {
  pid_t root = 0;          // the thread whose counters it inherited, or 0
  bool uncertain = false;  // it or an ancestor was created while they were being opened
};

// `open_time_of` gives nothing for a thread on which no counters were opened.
Inheritance find_inheritance(pid_t tid, const KnownThreads& threads,
                             const std::function<std::optional<OpenTime>(pid_t)>& open_time_of);

// Counters that were opened on one thread, the root, with attr.inherit. They also count every
// thread that descends from it.
struct InheritedCounters {
  std::vector<UniqueFd> fork_events;
  std::vector<UniqueFd> counters;
  OpenTime open_time;
};

// Nothing if the thread has exited.
std::optional<InheritedCounters> open_inherited_counters(pid_t root, const CounterPlan& plan,
                                                         const CounterOptions& options,
                                                         ThreadTracker& tracker);

// One reading for each slot of a plan.
using Readings = std::vector<Reading>;

Readings read_counters(const std::vector<UniqueFd>& counters);

// One count for each event. An empty `begin` means since opening.
std::vector<Count> counts_between(const CounterPlan& plan, const Readings& begin,
                                  const Readings& end);

using CountersByRoot = std::map<pid_t, InheritedCounters>;

struct Attachment {
  CountersByRoot roots;
  bool settled = true;  // if false, threads created meanwhile may be counted wrongly
};

// Does not stop the process. Leaves room under the descriptor limit for `spare_fds` more for each
// thread.
Attachment attach_to_process(const CounterPlan& plan, ThreadTracker& tracker,
                             std::size_t spare_fds);

// Raises RLIMIT_NOFILE to the hard limit, or to `wanted` if that is higher and we have the
// privilege. Returns the new limit.
std::size_t raise_descriptor_limit(std::size_t wanted = 0);

}  // namespace shim
