#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>

#include "base/unique_fd.hpp"
#include "system/pmu/counter_plan.hpp"

namespace shim {

// Whom a task's counters follow besides the task. Only those born after the opening are followed.
enum class Follow : std::uint8_t { nobody, threads, threads_and_children };

struct CounterOptions {
  Follow follow = Follow::nobody;
  bool start_at_exec = false;
  bool for_direct_reads = false;  // and one read(2) of a leader gives its whole group
};

// Sets the bits that say whom `attr` follows.
void set_follow(perf_event_attr& attr, Follow follow) noexcept;

// Opens and starts the plan's slots on `task`, into `fds`. On failure none stays open, and errno is
// set. Does not allocate, so it may run in a fork handler.
[[nodiscard]] bool open_counters(const CounterPlan& plan, pid_t task, const CounterOptions& options,
                                 std::span<UniqueFd> fds) noexcept;

// Throws, with the fix, unless we may count `task` (0 is ourselves) in user mode.
void require_countable(pid_t task, Follow follow);

// An event that counts nothing, to carry records or to try a permission.
perf_event_attr dummy_attr() noexcept;

}  // namespace shim
