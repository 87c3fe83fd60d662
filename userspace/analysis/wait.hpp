// One time that a task was off the CPU, with the evidence of why.
#pragma once

#include <cstdint>

#include "analysis/breakdown.hpp"
#include "model/side_tables.hpp"

namespace shim {

// Anything shorter is not looked into.
inline constexpr std::int64_t kLeastStallNs = 200'000;

// What ended a blocked task's wait.
enum class EndedBy : std::uint8_t {
  unknown,
  timer,
  interrupt,  // a device's, which for a socket stands for another host
  outsider,   // a task of another service, or a kernel thread
  fellow,     // a task of the same service: the same process, or both in the target
};

constexpr bool is_from_outside(EndedBy by) {
  return by == EndedBy::interrupt || by == EndedBy::outsider || by == EndedBy::unknown;
}

// Where in its program a thread blocked.
struct Place {
  NameId call = kNoName;
  std::int32_t spot = kNoId;  // Wakeup::place; without wake-ups, a stand-in below 0

  bool operator==(const Place&) const = default;
};

// From left_ns to start_ns the task was in a lost row, then away until ready_ns, and then on a run
// queue until end_ns. Any of the three may be empty.
struct Wait {
  std::int64_t left_ns = 0;
  std::int64_t start_ns = 0;
  std::int64_t ready_ns = 0;
  std::int64_t end_ns = 0;
  std::int32_t left_cpu = 0;
  std::int32_t queue_cpu = 0;
  Place place;
  TaskId waker = kNoTask;
  Cause away = Cause::blocked;  // syscall, fault, blocked, stopped, elsewhere or lost
  Cause queued = Cause::runq;   // or preempted
  EndedBy ended_by = EndedBy::unknown;
  Sleep sleep = Sleep::unknown;
  bool same_call = false;       // the previous wait was within this call too
  bool ready_is_guess = false;  // the file does not say when it became ready
  bool for_work = false;        // it had nothing to do, so this is no stall

  [[nodiscard]] std::int64_t away_ns() const noexcept { return ready_ns - start_ns; }
  [[nodiscard]] bool blocked() const noexcept { return ready_ns > start_ns && !is_unseen(away); }
};

}  // namespace shim
