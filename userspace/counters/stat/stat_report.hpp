// What shimstat reports for an interval or a run, and its table, CSV and JSON.
#pragma once

#include <sys/types.h>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>
#include "system/pmu/count.hpp"
#include "system/pmu/event.hpp"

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

// What one event's count means beside the others', such as "1.25 per cycle", or else its rate a
// second. Starts with "~" if an estimate went into it. Empty if it was not counted.
std::string derive_rate(std::size_t event, std::span<const Event> events,
                        std::span<const Count> counts, std::int64_t duration_ns);

enum class StatFormat : std::uint8_t { table, csv, json };

// `is_first` if nothing has been printed yet. See docs/shimstat.md for the formats.
std::string format_report(const StatReport& report, std::span<const Event> events,
                          StatFormat format, bool is_first, bool for_terminal = false);

}  // namespace shim
