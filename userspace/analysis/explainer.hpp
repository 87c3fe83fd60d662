#pragma once

#include <cstddef>
#include <vector>

#include "analysis/slowest.hpp"
#include "analysis/threads.hpp"

namespace shim {

// Finds the tagged requests that lost the most time, and where it went. If the filter leaves no
// request, it takes syscalls, busy stretches and waits to run instead. A filter picks whole
// episodes, by any of their rows. `habits` are from a HabitLearner's reading of the same rows.
class Explainer final : public ThreadAnalysis {
 public:
  Explainer(Habits* habits, std::size_t count, Filter filter)
      : ThreadAnalysis(std::move(filter), habits, false), requests_(count), untagged_(count) {}

  void finish(const RecordingInfo& info) override;

  [[nodiscard]] bool tagged() const noexcept { return requests_.seen() != 0; }
  [[nodiscard]] const Slowest& slowest() const noexcept { return tagged() ? requests_ : untagged_; }
  [[nodiscard]] std::vector<SlowFinding> findings() const { return slowest().findings(*names_); }

 private:
  struct LongRow {
    std::int32_t cpu;
    std::int64_t start_ns;
    std::int64_t end_ns;
  };
  struct OpenEpisode {
    Episode episode;
    // Time since the episode's last row, which is the episode's only if it goes on.
    Breakdown pending;
    std::vector<LongRow> long_rows;  // in which the hypervisor may have taken the CPU
    std::int64_t longest_block_ns = 0;
    bool open = false;
    bool selected = false;

    void start(Episode::Kind kind, const Row& row, TaskId task, std::int64_t start_ns);
    void add_wait(const Wait& wait, const Breakdown& parts);
    void extend(const Row& row, bool row_selected);
  };
  struct TaskState {
    OpenEpisode request;
    OpenEpisode call;
    OpenEpisode stretch;
    std::int64_t listed_ns = 0;  // of the stretch, in long episodes of their own
    bool call_hides_stall = false;
  };

  void take_row(const Row& row, const Step& step) override;
  void end_stretch(TaskId task, std::int64_t end_ns, bool seen) override;
  void take_unfinished_wait(TaskId task, const Wait& wait) override;

  const Breakdown& parts_of(TaskId task, const Wait& wait, std::int64_t from_ns);
  void follow_request(TaskState& state, const Row& row, const Step& step);
  void follow_syscall(TaskState& state, const Row& row, const Step& step);
  void follow_stretch(TaskState& state, const Row& row, const Step& step);
  void note_block(TaskState& state, TaskId task, const Wait& wait);
  void list_wait(TaskState& state, const Row& row, const Step& step);
  void close_call(TaskState& state);
  void close_request(TaskState& state, const Request& request);
  void close(OpenEpisode& open, Slowest& into);
  void list(Episode& episode, Slowest& into);

  std::vector<TaskState> task_states_;
  Breakdown wait_parts_;
  Slowest requests_;
  Slowest untagged_;
};

}  // namespace shim
