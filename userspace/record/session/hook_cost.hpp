#pragma once

#include <cstdint>

namespace shim {

// Estimates what the hooks add to each row, from how much they slow a trivial syscall on the
// observer's CPU. Make it before the publisher is opened, and ask afterwards.
class HookCost {
 public:
  HookCost();

  // Leaves out the counter reads. `stamped` if the observed CPU also reads the clock each time.
  // kUnknown if no slowing shows, as when the hooks were attached already.
  [[nodiscard]] std::int64_t estimate_ns(bool stamped) const;

 private:
  std::int64_t bare_call_ns_;
};

}  // namespace shim
