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
};

}  // namespace shim
