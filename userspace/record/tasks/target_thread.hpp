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

}  // namespace shim
