#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "analysis/tasks.hpp"
#include "model/recording_info.hpp"

namespace shim {

// For how long each task shared its core with each other task, where both SMT threads were
// recorded.
class SiblingOverlap {
 public:
  // (a task, what ran on the sibling meanwhile). kNoTask is an idle sibling.
  using Times = std::map<std::pair<TaskId, TaskId>, std::int64_t>;

  void begin(const RecordingInfo& info);
  [[nodiscard]] bool recorded() const noexcept { return !pairs_.empty(); }
  // Takes every row. A task's row is reported on if it is `selected`.
  void step(const Row& row, TaskId task, bool selected);

  [[nodiscard]] const Times& times() const noexcept { return times_; }
  // Time that was dropped because the sibling's rows came too much later in the file.
  [[nodiscard]] std::int64_t unmatched_ns() const noexcept { return unmatched_ns_; }

 private:
  struct Stretch {
    std::int64_t start_ns;
    std::int64_t end_ns;
    TaskId task;
    bool reported;
    bool lost;
  };
  // Two SMT siblings. `waiting` holds the time of the CPU whose rows are further on, until the
  // other's rows for that time arrive.
  struct Pair {
    std::int32_t ahead = kNoId;
    std::deque<Stretch> waiting;
  };

  void match(Pair& pair, std::int32_t cpu, Stretch stretch);
  void enqueue(Pair& pair, std::int32_t cpu, const Stretch& stretch);

  std::vector<Pair> pairs_;
  PerCpu<std::vector<std::size_t>> pairs_of_;
  Times times_;
  std::int64_t unmatched_ns_ = 0;
};

}  // namespace shim
