#pragma once

#include <sys/types.h>

#include <deque>
#include <string>
#include <vector>

#include "base/unique_fd.hpp"
#include "counters/tlb/parked_fd.hpp"
#include "system/pmu/counter_plan.hpp"

namespace shim {

// Counts every thread of the process that we are loaded into, but not its children.
class HostCounters {
 public:
  explicit HostCounters(CounterPlan plan);

  // In a forked child: lets go of the parent's counters and starts its own. Does not allocate.
  void restart_in_child() noexcept;
  void start_from_zero() noexcept;

  [[nodiscard]] const std::vector<Event>& events() const noexcept { return plan_.events; }
  // One for each event.
  [[nodiscard]] std::vector<Count> counts() const;
  // What has gone wrong with the counters, if anything.
  [[nodiscard]] std::string problem() const;

 private:
  // The counters of a thread that was there before us, which its later threads add to.
  struct Family {
    explicit Family(std::size_t slots) : fds(slots), zero(slots) {}
    std::vector<ParkedFd> fds;
    std::vector<Reading> zero;
  };

  bool open_family(Family& family, pid_t tid) noexcept;

  CounterPlan plan_;
  std::vector<UniqueFd> unparked_;
  std::deque<Family> families_;
  std::size_t families_in_use_ = 0;
  int open_error_ = 0;
};

}  // namespace shim
