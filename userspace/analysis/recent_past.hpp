// What the CPUs and tasks did lately, in bounded memory, for looking back from a stall.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <span>
#include <unordered_map>
#include <vector>

#include "analysis/wait.hpp"

namespace shim {

// Each CPU's latest rows, merged into slices of one task.
class CpuSlices {
 public:
  // The cause with the most time among some rows, by a weighted majority vote, and their sum.
  struct Share {
    std::int64_t ns = 0;
    std::int64_t lead_ns = 0;
    NameId name = kNoName;
    Cause cause = Cause::user;

    void add(const Part& part) noexcept {
      ns += part.ns;
      lead_ns += part.cause == cause && part.name == name ? part.ns : -part.ns;
      if (lead_ns >= 0) return;
      lead_ns = -lead_ns;
      cause = part.cause;
      name = part.name;
    }
  };
  struct Slice {
    std::int64_t start_ns = 0;
    std::int64_t end_ns = 0;
    TaskId task = kNoTask;  // kNoTask if idle or lost
    bool lost = false;
    Share own;  // outside any call
    Share calls;
    Share interrupts;
  };

  void begin(std::size_t cpu_count);

  // Takes every row.
  void add(const Row& row, TaskId task) {
    Cpu& cpu = cpus_[row.cpu];
    Slice* slice = cpu.slices.empty() ? nullptr : &cpu.slices.back();
    if (slice == nullptr || slice->task != task || slice->end_ns != row.start_ns || slice->lost ||
        row.state == State::lost || row.end_ns() - slice->start_ns > kSliceNs) {
      slice = &open_slice(cpu, row, task);
    }
    slice->end_ns = row.end_ns();
    (is_interrupt(row.state) ? slice->interrupts
     : is_call(row.state)    ? slice->calls
                             : slice->own)
        .add(part_of(row));
  }

  // Calls take(slice, ns) for each slice that has `ns` within the two times. Gives the rest of the
  // time, which is too long ago or whose row is still to come.
  template <typename Take>
  std::int64_t for_each(std::int32_t cpu, std::int64_t from_ns, std::int64_t to_ns,
                        Take take) const {
    std::int64_t rest_ns = to_ns - from_ns;
    const auto known = cpus_.all().find(cpu);
    if (known == cpus_.all().end()) return rest_ns;
    const std::deque<Slice>& slices = known->second.slices;
    for (auto slice = std::ranges::upper_bound(slices, from_ns, {}, &Slice::end_ns);
         slice != slices.end() && slice->start_ns < to_ns; ++slice) {
      const std::int64_t ns = std::min(slice->end_ns, to_ns) - std::max(slice->start_ns, from_ns);
      if (ns <= 0) continue;
      take(*slice, ns);
      rest_ns -= ns;
    }
    return rest_ns;
  }

  // Whether the CPU has a lost row or a gap between the two times.
  [[nodiscard]] bool has_loss(std::int32_t cpu, std::int64_t from_ns, std::int64_t to_ns) const;

 private:
  // A slice of several rows is at most this long, which bounds the error of taking a part of it.
  static constexpr std::int64_t kSliceNs = 250'000;

  struct Cpu {
    std::deque<Slice> slices;
    std::deque<std::pair<std::int64_t, std::int64_t>> losses;
  };

  Slice& open_slice(Cpu& cpu, const Row& row, TaskId task);
  void push(Cpu& cpu, const Slice& slice) const;

  PerCpu<Cpu> cpus_;
  std::size_t most_slices_ = 0;
};

// Divides a task's recent wall time among causes, without following its waits to other tasks.
class RecentPast {
 public:
  void begin(std::size_t cpu_count) { slices_.begin(cpu_count); }
  void add(const Row& row, TaskId task) { slices_.add(row, task); }
  void add(Annotation annotation);
  // A task's first row is at `start_ns`.
  void add_task(TaskId task, std::int64_t start_ns) { grown_to(tasks_, task).since_ns = start_ns; }
  // Replaces any of the task's waits that began no earlier.
  void add_wait(TaskId task, const Wait& wait);
  void forget_thread(std::int32_t tid) { by_tid_.erase(tid); }

  // From when on the task's waits are all here, or kUnknown if it has had no row.
  [[nodiscard]] std::int64_t known_since_ns(TaskId task) const noexcept {
    return task < tasks_.size() ? tasks_[task].since_ns : kUnknown;
  }
  // Its waits that end after `from_ns`, the oldest first.
  [[nodiscard]] std::span<const Wait> waits_after(TaskId task, std::int64_t from_ns) const;
  [[nodiscard]] const CpuSlices& slices() const noexcept { return slices_; }

  // Adds the time in which a task was on `cpu`.
  void account_running(std::int32_t cpu, std::int64_t from_ns, std::int64_t to_ns,
                       Breakdown& into) const;
  // Adds the part of a wait of `task`, whose id is `tid`, that lies between the two times.
  void account_wait(const Wait& wait, TaskId task, std::int32_t tid, std::int64_t from_ns,
                    std::int64_t to_ns, Breakdown& into) const;

  // These correct a breakdown of that time by annotations, which come later than the rows.
  void reassign_stolen(std::int32_t cpu, std::int64_t from_ns, std::int64_t to_ns,
                       Breakdown& parts) const;
  void reassign_memory_work(std::int32_t tid, std::int64_t from_ns, std::int64_t to_ns,
                            Breakdown& parts) const;

  // The tid that queued the work items which fill most of a kernel worker's time, or kNoId.
  [[nodiscard]] std::int32_t work_queued_by(std::int32_t tid, std::int64_t from_ns,
                                            std::int64_t to_ns) const;

 private:
  using Annotations = std::unordered_map<std::int32_t, std::deque<Annotation>>;
  struct TaskWaits {
    std::int64_t since_ns = kUnknown;
    std::vector<Wait> waits;
  };

  void forget_older_half(TaskWaits& log);
  void account_unthrottled(const Wait& wait, TaskId task, std::int64_t from_ns, std::int64_t to_ns,
                           Breakdown& into) const;

  CpuSlices slices_;
  std::vector<TaskWaits> tasks_;
  std::size_t wait_count_ = 0;
  Annotations by_tid_;
  Annotations by_cpu_;
};

}  // namespace shim
