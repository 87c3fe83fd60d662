#include "record/session/hook_cost.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "base/clock.hpp"
#include "model/row.hpp"

namespace shim {
namespace {

// The quickest of several batches, since anything else that happens only adds time.
template <typename Action>
std::int64_t quickest_ns(Action action) {
  constexpr int kBatches = 8;
  constexpr int kRepeats = 32;
  std::int64_t quickest = std::numeric_limits<std::int64_t>::max();
  for (int batch = 0; batch < kBatches; ++batch) {
    const std::int64_t start_ns = monotonic_ns();
    for (int repeat = 0; repeat < kRepeats; ++repeat) action();
    quickest = std::min(quickest, monotonic_ns() - start_ns);
  }
  return quickest / kRepeats;
}

std::int64_t trivial_call_ns() {
  return quickest_ns([] { ::syscall(SYS_getegid); });
}

}  // namespace

HookCost::HookCost() : bare_call_ns_(trivial_call_ns()) {}

std::int64_t HookCost::estimate_ns(bool stamped) const {
  const std::int64_t added_ns = trivial_call_ns() - bare_call_ns_;
  if (added_ns < bare_call_ns_ / 8) return kUnknown;
  return added_ns / 2 + (stamped ? quickest_ns(monotonic_ns) : 0);
}

}  // namespace shim
