#pragma once

#include <cstdint>

#include "model/row.hpp"

namespace shim {

// A live thread of the recording's target.
struct TargetThread {
  std::int32_t pid = kNoId;
  std::int32_t tid = kNoId;
  std::int64_t task_id = kUnknown;
};

// A thread of the target began to exit, on any CPU. The counts are the kernel's, since its fork.
struct TargetExit {
  std::int64_t task_id = kUnknown;
  std::int64_t time_ns = 0;
  std::int64_t switches = 0;  // modulo 2^32
  std::int64_t run_ns = 0;
};

}  // namespace shim
