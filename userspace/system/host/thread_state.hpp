// What /proc says a thread is doing.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "model/row.hpp"

namespace shim {

struct ThreadState {
  char state = 'R';                // as ps shows it
  std::int64_t switches = 0;       // how often it has left a CPU, voluntarily or not
  std::int64_t run_ns = kUnknown;  // its CPU time; up to a scheduler tick old while it runs
  int cpu = kNoId;                 // where it runs, is queued, or last ran
};

// Nothing if the thread is gone.
std::optional<ThreadState> read_thread_state(pid_t pid, pid_t tid);

// Two answers of blocked_syscall() beside a syscall's number.
inline constexpr long kNoSyscall = -1;  // it is blocked outside any, or we may not ask
inline constexpr long kNotBlocked = -2;
long blocked_syscall(pid_t pid, pid_t tid);

// Whether its cgroup, of either version, is frozen.
bool is_frozen(pid_t pid, pid_t tid);

// Whether it runs a 32-bit program, whose syscalls have other numbers.
bool is_compat_process(pid_t pid);

}  // namespace shim
