#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/unique_fd.hpp"
#include "counters/stat/lineage.hpp"
#include "counters/stat/record_ring.hpp"
#include "system/pmu/open_counters.hpp"

namespace shim {

// Learns of each thread's birth and name from the kernel's records, however briefly it lives.
class ThreadTracker {
 public:
  struct Change {
    pid_t tid = 0;
    bool is_birth = false;  // else an exit
  };

  // With Follow::threads, only the threads of `pid` are of interest. With `prompt`, it keeps the
  // changes for take_changes(), and wake_fds() become readable at each.
  ThreadTracker(pid_t pid, Follow follow, bool prompt);

  // Records need an event for each CPU on each watched thread. Without them it can only look
  // in /proc, and misses what comes and goes between two looks.
  void listen();
  [[nodiscard]] bool has_missed_nothing() const noexcept { return !rings_.empty() && !missed_; }
  [[nodiscard]] bool is_listening() const noexcept { return !rings_.empty(); }

  // Hears of the descendants of `tid` for as long as the result is kept.
  std::vector<UniqueFd> watch(pid_t tid);
  void read_records();
  std::vector<Change> take_changes() { return std::exchange(changes_, {}); }
  [[nodiscard]] std::vector<int> wake_fds() const;
  // The threads that /proc shows now.
  std::vector<pid_t> look();

  // From now on, the threads that are seen or born are counted.
  void start_counting() noexcept { counting_ = true; }
  [[nodiscard]] std::int64_t threads_counted() const noexcept { return threads_counted_; }
  [[nodiscard]] const KnownThreads& threads() const noexcept { return threads_; }

 private:
  struct News {
    std::uint32_t type = 0;  // of the record
    std::int64_t time_ns = 0;
    pid_t tid = 0;
    pid_t parent = 0;
    std::string name;
  };

  void note(const News& news);
  void note_birth(const News& news);
  void count(KnownThread& thread) noexcept;

  pid_t pid_;
  Follow follow_;
  bool prompt_;
  std::int64_t clock_offset_ns_;
  std::map<int, RecordRing> rings_;  // by CPU
  KnownThreads threads_;
  std::vector<Change> changes_;
  std::int64_t threads_counted_ = 0;
  bool counting_ = false;
  bool missed_ = false;
};

}  // namespace shim
