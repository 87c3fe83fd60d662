#pragma once

#include <sys/types.h>

#include <cstddef>
#include <map>

#include "counters/stat/family.hpp"
#include "counters/stat/thread_tracker.hpp"

namespace shim {

// By root.
using Families = std::map<pid_t, Family>;

struct Attachment {
  Families families;
  bool settled = true;  // else some threads that were born meanwhile may be counted wrongly
};

// Puts each thread of a running process into exactly one family, without stopping it. Leaves room
// under the descriptor limit for `spare_fds` more for each thread.
Attachment attach_to_process(const CounterPlan& plan, ThreadTracker& tracker,
                             std::size_t spare_fds);

// As far as the hard limit, and to `wanted` if we may go beyond that. Returns the new limit.
std::size_t raise_descriptor_limit(std::size_t wanted = 0);

}  // namespace shim
