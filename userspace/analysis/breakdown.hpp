#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "analysis/episodes.hpp"
#include "analysis/tasks.hpp"
#include "model/row.hpp"

namespace shim {

enum class Cause : std::uint8_t {
  user,
  running,  // on the CPU, with no syscall signal to tell user code from syscalls
  kernel,   // a kernel thread's own work
  syscall,
  irq,
  softirq,
  fault,
  preempted,
  runq,
  blocked,    // in something that no recorded signal shows
  elsewhere,  // on a CPU that was not observed
  lost,
};

// Some of a task's wall time.
struct Part {
  Cause cause = Cause::user;
  NameId name = kNoName;   // of the syscall, interrupt or fault
  TaskId other = kNoTask;  // who had the CPU, for preempted and runq, if that is known
  bool on_cpu = false;
  std::int64_t ns = 0;

  [[nodiscard]] bool same_kind(const Part& part) const noexcept {
    return cause == part.cause && name == part.name && other == part.other && on_cpu == part.on_cpu;
  }
};

// "user", "syscall:read", "unobserved"...
std::string cause_label(const Part& part, const NameTable& names);

// Wall time by kind of Part.
class Breakdown {
 public:
  void add(Part part);
  void add(const Breakdown& other);
  void clear() noexcept { parts_.clear(); }

  [[nodiscard]] const std::vector<Part>& parts() const noexcept { return parts_; }
  [[nodiscard]] std::int64_t time_of(const Part& kind) const noexcept;

 private:
  std::vector<Part> parts_;
};

// A task's own row as a Part.
Part part_of(const Row& row);

// Remembers who had each CPU lately, to account for the time between two rows of one task.
class Absences {
 public:
  // Takes every row.
  void step(const Row& row, TaskId task);

  // Adds all the time from `left` to `back`, the same task's next row.
  void account(const LastSeen& left, const Row& back, Breakdown& into) const;
  // Adds the last `ns` before `back`, in which its task was ready to run.
  void account_ready(const LastSeen& left, const Row& back, std::int64_t ns, Breakdown& into) const;

 private:
  struct Stretch {
    std::int64_t start_ns;
    std::int64_t end_ns;
    TaskId task;  // kNoTask if idle or lost
    bool lost;
  };
  struct History {
    std::deque<Stretch> stretches;
    std::deque<Stretch> losses;
  };
  // What a stretch of the CPU's time means to a task that was not on it.
  struct Reading {
    Cause other_task;
    Cause idle;
    Cause lost;
    Cause unknown;  // too long ago, or its row is still to come
  };

  static void append(History& history, const Stretch& stretch);
  void account_by_occupant(std::int32_t cpu, std::int64_t from_ns, std::int64_t to_ns,
                           const Reading& reading, Breakdown& into) const;
  void account_away(const LastSeen& left, const Row& back, std::int64_t to_ns,
                    Breakdown& into) const;
  [[nodiscard]] bool stayed_in_call(const LastSeen& left, const Row& back) const;
  [[nodiscard]] bool loss_between(std::int32_t cpu, std::int64_t from_ns, std::int64_t to_ns) const;

  PerCpu<History> cpus_;
};

}  // namespace shim
