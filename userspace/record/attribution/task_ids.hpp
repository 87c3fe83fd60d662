#pragma once

#include <shim_ring.h>

#include <cstdint>

namespace shim {

// Gives the tasks in a ring their Row::task_id.
class TaskIds {
 public:
  virtual ~TaskIds() = default;

  // `cpu` is in this context from `time_ns` on, by the kernel's clock. kUnknown if it is idle.
  virtual std::int64_t id_of(int cpu, const shim_context& context, std::int64_t time_ns) = 0;

  // Called before each row is written, so that the task entries up to its end come first.
  void reach(std::int64_t time_ns) {
    if (time_ns >= next_change_ns_) catch_up(time_ns);
  }

 protected:
  virtual void catch_up(std::int64_t time_ns) = 0;

  std::int64_t next_change_ns_ = 0;  // catch_up() has nothing to do before this time
};

}  // namespace shim
