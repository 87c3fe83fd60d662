#include "report/top/live_tasks.hpp"

#include <utility>

namespace shim {

void LiveTasks::add(const TaskEntry& entry) {
  const bool is_new = entries_.insert_or_assign(entry.task_id, entry).second;
  if (!is_new || entry.tid <= 0) return;
  // An exec ends a task without an `exited` row, and so does an exit on a CPU that is not observed.
  const auto [holder, is_first] = holders_.try_emplace(entry.tid, entry.task_id);
  if (!is_first) ended_.push_back(std::exchange(holder->second, entry.task_id));
}

void LiveTasks::forget_ended() {
  for (const std::int64_t task_id : std::exchange(ended_before_, std::exchange(ended_, {}))) {
    const auto entry = entries_.find(task_id);
    if (entry == entries_.end()) continue;
    const auto holder = holders_.find(entry->second.tid);
    if (holder != holders_.end() && holder->second == task_id) holders_.erase(holder);
    entries_.erase(entry);
  }
}

void LiveTasks::introduce_to(RowAnalysis& analysis) const {
  for (const auto& [task_id, entry] : entries_) analysis.add(entry);
  for (const auto& [cpu, row] : last_rows_.all()) analysis.introduce(row);
}

}  // namespace shim
