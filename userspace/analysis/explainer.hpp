#pragma once

#include <cstddef>
#include <vector>

#include "analysis/breakdown.hpp"
#include "analysis/episodes.hpp"
#include "analysis/row_analysis.hpp"
#include "analysis/slowest.hpp"

namespace shim {

// Finds the slowest tagged requests and where their time went. If the filter leaves no request,
// it takes syscalls and run-queue waits instead. A filter picks whole episodes, by any of their
// rows.
class Explainer final : public RowAnalysis {
 public:
  explicit Explainer(std::size_t count = 10, Filter filter = {})
      : RowAnalysis(std::move(filter)), requests_(count), untagged_(count) {}

  void write(const Row& row) override;
  void finish(const RecordingInfo& info) override;

  [[nodiscard]] bool tagged() const noexcept { return requests_.seen() != 0; }
  [[nodiscard]] const Slowest& slowest() const noexcept { return tagged() ? requests_ : untagged_; }
  [[nodiscard]] std::vector<SlowFinding> findings() const { return slowest().findings(*names_); }

 private:
  struct OpenEpisode {
    Episode episode;
    // Time since the episode's last row, which is the episode's only if it goes on.
    Breakdown pending;
    bool open = false;
    bool selected = false;

    void start(Episode::Kind kind, const Row& row, TaskId task);
    void extend(const Row& row, bool row_selected);
    void close(Slowest& into);
  };
  struct TaskState {
    OpenEpisode request;
    OpenEpisode call;
  };

  void follow_request(TaskState& state, const Row& row, TaskId task, bool selected);
  void follow_syscall(TaskState& state, const Row& row, TaskId task, bool selected);
  void add_wait(const LastSeen& last, const Row& row, TaskId task);
  void close_request(TaskState& state, const Request& request);

  std::vector<TaskState> task_states_;
  Episodes episodes_;
  Absences absences_;
  Breakdown absence_;  // between the current row and its task's previous one
  Slowest requests_;
  Slowest untagged_;
};

}  // namespace shim
