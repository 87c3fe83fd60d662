#include "counters/stat/process_counters.hpp"

#include <utility>

namespace shim {

ProcessCounters::ProcessCounters(const CounterPlan& plan, pid_t pid, Target target, bool per_thread)
    : plan_(plan),
      per_thread_(per_thread),
      tracker_(pid, target == Target::held_command ? Follow::threads_and_children : Follow::threads,
               per_thread),
      thread_counters_(plan, tracker_.threads()) {
  const bool is_command = target == Target::held_command;
  if (is_command) {
    attach_to_command(pid);
  } else {
    require_countable(pid, Follow::threads);
    attachment_ = attach_to_process(plan, tracker_, per_thread ? plan.slots.size() : 0);
  }
  tracker_.read_records();
  tracker_.start_counting();
  for (const pid_t tid : tracker_.list_threads()) {
    if (per_thread) thread_counters_.add(tid, false, is_command);
  }
  // The counters have run since they were opened: enabling them now would race with forks.
  last_ = start_ = take_snapshot();
  thread_counters_.start();
}

void ProcessCounters::attach_to_command(pid_t pid) {
  const CounterOptions options{.follow = Follow::threads_and_children, .start_at_exec = true};
  require_countable(pid, options.follow);
  raise_descriptor_limit();  // the command is already forked, and keeps its own limit
  tracker_.open_rings();
  if (auto root_counters = open_inherited_counters(pid, plan_, options, tracker_)) {
    attachment_.roots.emplace(pid, std::move(*root_counters));
  }
}

void ProcessCounters::follow_threads() {
  tracker_.read_records();
  if (!tracker_.has_rings()) tracker_.list_threads();
  for (const ThreadTracker::Change& change : tracker_.take_changes()) {
    if (change.is_fork) {
      thread_counters_.add(change.tid, true);
    } else {
      thread_counters_.retire(change.tid);
    }
  }
}

ProcessCounters::Snapshot ProcessCounters::take_snapshot() const {
  Snapshot snapshot;
  for (const auto& [root, root_counters] : attachment_.roots) {
    snapshot.roots.push_back(read_counters(root_counters.counters));
  }
  snapshot.time_ns = monotonic_ns();
  return snapshot;
}

StatReport ProcessCounters::between(const Snapshot& begin, const Snapshot& end,
                                    std::vector<ThreadCounts> rows) const {
  StatReport report{.offset_ns = begin.time_ns - start_.time_ns,
                    .duration_ns = end.time_ns - begin.time_ns,
                    .threads = tracker_.threads_counted(),
                    .threads_is_exact = tracker_.has_missed_nothing(),
                    .per_thread = std::move(rows)};
  report.counts.assign(plan_.events.size(), end.roots.empty() ? Count::unknown() : Count{});
  for (std::size_t f = 0; f < end.roots.size(); ++f) {
    const std::vector<Count> counts = counts_between(plan_, begin.roots[f], end.roots[f]);
    for (std::size_t i = 0; i < counts.size(); ++i) report.counts[i] += counts[i];
  }
  if (per_thread_) add_unassigned_row(report.per_thread, report.counts);
  return report;
}

StatReport ProcessCounters::end_interval() {
  follow_threads();
  std::vector<ThreadCounts> rows = thread_counters_.advance();
  const Snapshot before = std::exchange(last_, take_snapshot());
  StatReport report = between(before, last_, std::move(rows));
  report.is_interval = true;
  return report;
}

StatReport ProcessCounters::total() const {
  return between(start_, last_, thread_counters_.totals());
}

}  // namespace shim
