#pragma once

#include <sys/types.h>

#include <deque>
#include <string>
#include <vector>

#include "base/unique_fd.hpp"
#include "counters/tlb/guarded_fd.hpp"
#include "system/pmu/counter_plan.hpp"

namespace shim {

// Counts every thread of the process that we are loaded into, but not its children.
class OwnCounters {
 public:
  explicit OwnCounters(CounterPlan plan);

  // In a forked child: closes the parent's counters and starts its own. Does not allocate.
  void restart_in_child() noexcept;
  void start_from_zero() noexcept;

  [[nodiscard]] const std::vector<Event>& events() const noexcept { return plan_.events; }
  // One for each event.
  [[nodiscard]] std::vector<Count> counts() const;
  // What has gone wrong with the counters, if anything.
  [[nodiscard]] std::string problem() const;

 private:
  // Counters on a thread that existed when the library was loaded. The threads that it creates
  // later inherit them.
  struct RootCounters {
    explicit RootCounters(std::size_t slots) : fds(slots), zero(slots) {}
    std::vector<GuardedFd> fds;
    std::vector<Reading> zero;
  };

  bool open_on(RootCounters& root, pid_t tid) noexcept;

  CounterPlan plan_;
  std::vector<UniqueFd> just_opened_;
  std::deque<RootCounters> roots_;
  std::size_t roots_in_use_ = 0;
  int open_error_ = 0;
};

}  // namespace shim
