#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory_resource>

#include "analysis/distribution.hpp"
#include "analysis/tasks.hpp"
#include "model/row.hpp"

namespace shim {

// An idle period lasts from one task to the next. Interrupts split it into rows but do not end it,
// and their time is not part of its length.
class IdlePeriods {
 public:
  struct Charge {
    TaskId task = kNoTask;
    NameId blocked_in = kNoName;
    auto operator<=>(const Charge&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  struct Ending {
    TaskId next = kNoTask;   // the task that got the CPU
    TaskId waker = kNoTask;  // the task that woke it, if a task did
    bool by_interrupt = false;
    NameId interrupt = kNoName;                       // known if it ran on this CPU
    auto operator<=>(const Ending&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  struct Lengths {
    std::int64_t periods = 0;
    std::int64_t time_ns = 0;
    Distribution whole;  // of the periods that were seen from end to end
  };

  // What is kept for each CPU.
  struct Period {
    Charge charge;
    std::int64_t idle_ns = 0;
    NameId last_interrupt = kNoName;
    bool start_seen = false;
  };

  // Takes every row. `owner` is the row's task, or the task that an idle row is charged to.
  void step(Period& period, const Row& row, TaskId owner, bool selected, TaskIndex& tasks) {
    if (period.idle_ns == 0 && is_task_time(row.state)) {
      period.start_seen = true;
    } else {
      step_idle(period, row, owner, selected, tasks);
    }
  }
  // Counts a period whose end was not seen, because of a loss, a gap or the recording's end.
  void abandon(Period& period);

  [[nodiscard]] const std::pmr::map<Charge, Lengths>& by_charge() const noexcept {
    return by_charge_;
  }
  [[nodiscard]] const std::pmr::map<Ending, Lengths>& by_ending() const noexcept {
    return by_ending_;
  }

 private:
  void step_idle(Period& period, const Row& row, TaskId owner, bool selected, TaskIndex& tasks);

  std::pmr::monotonic_buffer_resource nodes_;  // there may be some for each task
  std::pmr::map<Charge, Lengths> by_charge_{&nodes_};
  std::pmr::map<Ending, Lengths> by_ending_{&nodes_};
};

}  // namespace shim
