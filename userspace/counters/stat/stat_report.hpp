#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "system/pmu/count.hpp"

namespace shim {

struct ThreadCounts {
  pid_t tid = 0;  // 0 on the row for what is in the totals and in no thread's row
  std::string name;
  bool late = false;  // born during the run, so its counts lack its first moments
  std::vector<Count> counts;
};

// An interval, or the whole run. Counts are in the order of the events.
struct StatReport {
  bool is_interval = false;
  std::int64_t offset_ns = 0;  // of its start, from that of the run
  std::int64_t duration_ns = 0;
  std::int64_t threads = 0;  // that have lived since the run began
  bool threads_is_exact = true;
  std::vector<Count> counts;
  std::vector<ThreadCounts> per_thread;  // if asked for
};

}  // namespace shim
