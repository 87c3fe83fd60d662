#pragma once

#include <sys/types.h>

#include <vector>

#include "counters/stat/attach.hpp"
#include "counters/stat/per_thread_counters.hpp"
#include "counters/stat/stat_report.hpp"
#include "counters/stat/thread_tracker.hpp"
#include "system/pmu/counter_plan.hpp"

namespace shim {

// Counts every thread of a process, each once, from the end of the constructor.
class ProcessCounters {
 public:
  enum class Target : std::uint8_t {
    running_process,  // its threads
    held_command,     // from its exec on, with all that it starts
  };

  ProcessCounters(const CounterPlan& plan, pid_t pid, Target target, bool per_thread);

  // False if threads came and went so fast that attaching may have missed some.
  [[nodiscard]] bool attached_cleanly() const noexcept { return attachment_.settled; }

  // Reads the kernel's fork and exit records. Call it every few milliseconds, before their rings
  // fill, and when one of wake_fds() is readable.
  void follow_threads();
  [[nodiscard]] std::vector<int> wake_fds() const { return tracker_.wake_fds(); }

  // Since the last interval, or the start.
  StatReport end_interval();
  // From the start to the end of the last interval.
  [[nodiscard]] StatReport total() const;

 private:
  struct Snapshot {
    std::int64_t time_ns = 0;
    std::vector<Readings> roots;
  };

  void attach_to_command(pid_t pid);
  [[nodiscard]] Snapshot take_snapshot() const;
  [[nodiscard]] StatReport between(const Snapshot& begin, const Snapshot& end,
                                   std::vector<ThreadCounts> rows) const;

  const CounterPlan& plan_;
  bool per_thread_;
  ThreadTracker tracker_;
  Attachment attachment_;
  PerThreadCounters thread_counters_;
  Snapshot start_;
  Snapshot last_;
};

}  // namespace shim
