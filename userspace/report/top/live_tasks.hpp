#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "analysis/row_analysis.hpp"

namespace shim {

// The task table of a live recording, without the tasks that have ended. An analysis keeps every
// task that it meets, so a live view replaces its analyses, and starts each new one from this.
class LiveTasks {
 public:
  void add(const TaskEntry& entry);
  void note(const Row& row) {
    if (row.tid <= 0) return;
    last_rows_[row.cpu] = {.pid = row.pid,
                           .tid = row.tid,
                           .comm = row.comm,
                           .state = State::running,
                           .task_id = row.task_id};
    if (row.end_reason == EndReason::exited) ended_.push_back(row.task_id);
  }
  // Forgets the tasks that had ended by the previous call. Later ones may still have rows to come.
  void forget_ended();

  // Tells an analysis that has just begun of the tasks so far.
  void introduce_to(RowAnalysis& analysis) const;

 private:
  std::map<std::int64_t, TaskEntry> entries_;               // by task_id
  std::unordered_map<std::int32_t, std::int64_t> holders_;  // each tid's latest task_id
  std::vector<std::int64_t> ended_;
  std::vector<std::int64_t> ended_before_;
  PerCpu<Row> last_rows_;  // whose task the CPU's idle time is charged to
};

}  // namespace shim
