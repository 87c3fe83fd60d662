// Opening counters, and saying why one would not open.
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include <optional>
#include <string>

#include "base/unique_fd.hpp"
#include "system/pmu/event.hpp"

namespace shim {

// Close-on-exec. Invalid, with errno set, on failure.
UniqueFd open_perf_event(const perf_event_attr& attr, pid_t pid, int cpu,
                         int group_fd = -1) noexcept;

// Why the kernel answered `code` to `attr`, with the fix if there is one.
std::string explain_open_failure(const perf_event_attr& attr, int code, bool whole_cpu = false);

// Opens `attr` to see that it can be counted. Returns why not, or nothing.
std::string why_not_countable(const perf_event_attr& attr, bool on_core, pid_t pid, int cpu);

struct CpuEncoding {
  std::optional<perf_event_attr> attr;
  std::string why_not;
};

// The attr that counts `event` on `cpu`, proven by opening it there. It is as make_attr() leaves
// it: whoever must never see a multiplexed count sets `pinned`.
CpuEncoding encode_for_cpu(const Event& event, int cpu);

}  // namespace shim
