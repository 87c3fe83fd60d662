#include "counters/stat/per_thread_counters.hpp"

#include <algorithm>
#include <utility>

namespace shim {

void PerThreadCounters::add(pid_t tid, bool late, bool start_at_exec) {
  if (living_.contains(tid)) return;
  Entry entry{{.tid = tid, .late = late}, std::vector<UniqueFd>(plan_.slots.size())};
  if (!open_counters(plan_, tid, {.start_at_exec = start_at_exec}, entry.counters)) return;
  living_[tid] = entries_.size();
  entries_.push_back(std::move(entry));
}

void PerThreadCounters::refresh(Entry& entry) {
  entry.latest = read_counters(entry.counters);
  const auto known = threads_.find(entry.row.tid);
  if (known != threads_.end()) entry.row.name = known->second.name;
}

void PerThreadCounters::retire(pid_t tid) {
  const auto living = living_.extract(tid);
  if (!living) return;
  Entry& entry = entries_[living.mapped()];
  refresh(entry);
  entry.counters.clear();
}

void PerThreadCounters::start() {
  for (Entry& entry : entries_) entry.first = entry.reported = read_counters(entry.counters);
}

std::vector<ThreadCounts> PerThreadCounters::advance() {
  std::vector<ThreadCounts> rows;
  for (Entry& entry : entries_) {
    if (entry.finished) continue;
    entry.finished = entry.counters.size() != plan_.slots.size();
    if (!entry.finished) refresh(entry);
    rows.emplace_back(entry.row).counts = counts_between(plan_, entry.reported, entry.latest);
    entry.reported = entry.latest;
  }
  return rows;
}

std::vector<ThreadCounts> PerThreadCounters::totals() const {
  std::vector<ThreadCounts> rows;
  rows.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    rows.emplace_back(entry.row).counts = counts_between(plan_, entry.first, entry.latest);
  }
  return rows;
}

void add_unassigned_row(std::vector<ThreadCounts>& rows, const std::vector<Count>& totals) {
  ThreadCounts rest{.name = "(unassigned)"};
  bool worth_a_row = false;
  for (std::size_t i = 0; i < totals.size(); ++i) {
    Count assigned;
    for (const ThreadCounts& row : rows) assigned += row.counts[i];
    const bool exact = totals[i].whole() && assigned.whole();
    // The two sets of counters are read one after the other, so either may be a little ahead.
    rest.counts.push_back(
        {.raw = totals[i].raw - std::min(totals[i].raw, assigned.raw), .known = exact});
    worth_a_row = worth_a_row || (exact && rest.counts[i].raw > 0);
  }
  const auto is_late = [](const ThreadCounts& row) { return row.late; };
  if (worth_a_row || std::any_of(rows.begin(), rows.end(), is_late))
    rows.push_back(std::move(rest));
}

}  // namespace shim
