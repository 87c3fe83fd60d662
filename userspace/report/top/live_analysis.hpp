// What lets the analyses, which are made for files, run on a recording without end.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/findings.hpp"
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

  // Begins an analysis, and tells it of the tasks so far.
  void begin(RowAnalysis& analysis, const RecordingInfo& info, const NameTable& names) const;
  // Whether the analysis holds so many ended tasks that it should be replaced.
  [[nodiscard]] bool has_outgrown(const RowAnalysis& analysis) const;

 private:
  std::map<std::int64_t, TaskEntry> entries_;               // by task_id
  std::unordered_map<std::int32_t, std::int64_t> holders_;  // each tid's latest task_id
  std::vector<std::int64_t> ended_;
  std::vector<std::int64_t> ended_before_;
  PerCpu<Row> last_rows_;  // whose task the CPU's idle time is charged to
};

// The latest stalls of the target, or of the filter's tasks, in the words of `shimreport why`.
class LiveStalls {
 public:
  // The references must outlive this.
  LiveStalls(Filter filter, const RecordingInfo& info, const NameTable& names,
             const LiveTasks& tasks);

  // Takes the rows and entries. It may be another after end_interval().
  [[nodiscard]] RowSink& sink() noexcept { return *finder_; }

  // Every row that ended by `now_ns` has been written. Gives a sentence for each stall that still
  // lasts, and then for each cause of stalls in this interval and earlier ones, the latest first.
  std::vector<std::string> end_interval(std::int64_t now_ns);

 private:
  void restart();

  Filter filter_;
  const RecordingInfo& info_;
  const NameTable& names_;
  const LiveTasks& tasks_;
  Habits habits_;
  std::unique_ptr<StallFinder> finder_;
  Findings findings_;  // of this interval
  std::int64_t busy_before_ns_ = 0;
  std::deque<std::string> latest_;
};

}  // namespace shim
