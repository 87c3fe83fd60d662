#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/unique_fd.hpp"
#include "counters/stat/record_ring.hpp"
#include "system/pmu/counter_plan.hpp"

namespace shim {

struct KnownThread {
  pid_t parent = 0;          // 0 if its fork was not seen
  std::int64_t born_ns = 0;  // or when it was first seen
  std::string name;
  bool counted = false;  // it lived while we were counting
};

using KnownThreads = std::unordered_map<pid_t, KnownThread>;

// Follows a process's threads through PERF_RECORD_FORK, PERF_RECORD_EXIT and PERF_RECORD_COMM,
// however briefly they live.
class ThreadTracker {
 public:
  struct Change {
    pid_t tid = 0;
    bool is_fork = false;  // else an exit
  };

  // With Follow::threads, only the threads of `pid` are of interest. With `report_changes`, it
  // keeps each fork and exit for take_changes(), and wake_fds() become readable at each.
  ThreadTracker(pid_t pid, Follow follow, bool report_changes);

  // Opens a perf ring buffer for each CPU. Without those the tracker can only list /proc/PID/task,
  // and misses the threads that start and exit between two listings.
  void open_rings();
  [[nodiscard]] bool has_missed_nothing() const noexcept { return !rings_.empty() && !missed_; }
  [[nodiscard]] bool has_rings() const noexcept { return !rings_.empty(); }

  // Opens an event on `tid` for each ring. Its descendants are reported until these are closed.
  std::vector<UniqueFd> open_fork_events(pid_t tid);
  void read_records();
  std::vector<Change> take_changes() { return std::exchange(changes_, {}); }
  [[nodiscard]] std::vector<int> wake_fds() const;
  // The threads that /proc shows now.
  std::vector<pid_t> list_threads();

  // From now on, the threads that are seen or born are counted.
  void start_counting() noexcept { counting_ = true; }
  [[nodiscard]] std::int64_t threads_counted() const noexcept { return threads_counted_; }
  [[nodiscard]] const KnownThreads& threads() const noexcept { return threads_; }

 private:
  struct TaskRecord {
    std::uint32_t type = 0;  // of the record
    std::int64_t time_ns = 0;
    pid_t tid = 0;
    pid_t parent = 0;
    std::string name;
  };

  void apply(const TaskRecord& record);
  void apply_fork(const TaskRecord& record);
  void count(KnownThread& thread) noexcept;

  pid_t pid_;
  Follow follow_;
  bool report_changes_;
  std::int64_t clock_offset_ns_;
  std::map<int, RecordRing> rings_;  // by CPU
  KnownThreads threads_;
  std::vector<Change> changes_;
  std::int64_t threads_counted_ = 0;
  bool counting_ = false;
  bool missed_ = false;
};

}  // namespace shim
