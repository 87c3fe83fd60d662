#pragma once

#include <cstdint>

#include "model/names.hpp"

namespace shim {

// A thread's tag became `tag` through `calls` calls of shim_tag, all from earliest_ns to latest_ns.
// The two times are equal if the thread stamped the call itself.
struct TagChange {
  std::int64_t earliest_ns = 0;
  std::int64_t latest_ns = 0;
  std::uint64_t tag = 0;
  NameId name = kNoName;
  std::int32_t tid = 0;  // as the process knows it
  std::int64_t calls = 1;
  std::int64_t missed = 0;  // tags that came and went meanwhile
};

// A counter had `value` at its first reading after from_ns.
struct CounterChange {
  std::int64_t from_ns = 0;
  std::int64_t value = 0;
  std::uint32_t index = 0;
};

}  // namespace shim
