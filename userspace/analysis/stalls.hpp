// Finds the target's stalls, each with its root cause, in a file or in a live recording.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "analysis/distribution.hpp"
#include "analysis/threads.hpp"

namespace shim {

// Time that a thread with work to do lost: in a wait, on a run queue, or in unusually long work.
struct TargetStall {
  TaskId victim = kNoTask;
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  std::int64_t duration_ns = 0;  // without any other stall between start_ns and end_ns
  std::int64_t usual_ns = 0;     // what the same thing usually takes
  NameId waited_in = kNoName;
  RootCause root;
  bool background = false;   // the victim serves no client, in a service that has some
  bool via_backend = false;  // the stall was an outsider's, for whose reply the victim waited
  bool complete = true;      // if not, it lasted at least this long
};

class StallFinder final : public ThreadAnalysis {
 public:
  using Take = std::function<void(const TargetStall&, const StallFinder&)>;

  // Calls `take` for each stall, some time after its end. For a live view, pass a Habits of its own
  // with `learns`. Memory grows with the tasks: replace both when tasks().size() is too large.
  StallFinder(Filter filter, Habits* habits, bool learns, Take take)
      : ThreadAnalysis(std::move(filter), habits, learns), take_(std::move(take)) {}

  void finish(const RecordingInfo& info) override;

  // Calls take(task, start_ns, until_ns) for each thread that is in a stall of over `least_ns`
  // which has not been reported. Every row that ended by `now_ns` has been written. A wait that
  // cannot yet be told from a wait for work is left until it ends.
  void for_each_ongoing(std::int64_t now_ns, std::int64_t least_ns,
                        const std::function<void(TaskId, std::int64_t, std::int64_t)>& take);

  // Of the threads that the report is about.
  [[nodiscard]] std::int64_t waits_for_work() const noexcept { return waits_for_work_; }
  [[nodiscard]] std::int64_t busy_ns() const noexcept { return busy_ns_; }
  [[nodiscard]] bool target_ran() const noexcept { return target_ran_; }
  [[nodiscard]] const Distribution& requests() const noexcept { return requests_; }

 private:
  // What has been found in a thread's stretch so far.
  struct Progress {
    std::int64_t until_ns = kUnknown;
    std::int64_t cpu_ns = 0;    // the stretch's, by then
    std::int64_t other_ns = 0;  // in stalls of their own
    std::int32_t new_waits = 0;
    bool has_long_wait = false;  // among the new ones
    Breakdown on_cpu;
    std::vector<TargetStall> queued;  // waits to run, which long work would absorb
  };

  void take_row(const Row& row, const Step& step) override;
  void end_stretch(TaskId task, std::int64_t end_ns, bool seen) override;
  void take_unfinished_wait(TaskId task, const Wait& wait) override;

  [[nodiscard]] bool matters(TaskId task) const;
  [[nodiscard]] bool is_background(TaskId task) const;
  [[nodiscard]] bool is_long_work(TaskId task, std::int64_t cpu_ns) const;
  void examine(TaskId task, std::int64_t until_ns);
  void examine_running(TaskId task, std::int32_t cpu, std::int64_t from_ns, std::int64_t to_ns);
  void examine_blocked(TaskId task, const Wait& first, const Wait& last);
  void examine_queued(TaskId task, const Wait& wait);
  void judge_cpu_time(TaskId task, std::int64_t start_ns, std::int64_t end_ns, bool complete);
  TargetStall stall_between(TaskId task, std::int64_t from_ns, std::int64_t to_ns);
  void report(TargetStall stall);

  Take take_;
  std::vector<Progress> progress_;
  std::int64_t waits_for_work_ = 0;
  std::int64_t busy_ns_ = 0;
  bool target_ran_ = false;
  Distribution requests_;
};

}  // namespace shim
