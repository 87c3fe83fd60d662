#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "counters/stat/stat_report.hpp"
#include "system/pmu/event.hpp"

namespace shim {

struct StatOptions {
  std::vector<Event> events;
  pid_t pid = 0;  // or 0, with a command
  std::vector<std::string> command;
  bool until_eof = false;
  bool per_thread = false;
  std::int64_t duration_ns = 0;  // 0 is no limit
  std::int64_t interval_ns = 0;  // 0 is none
  StatFormat format = StatFormat::table;
  std::string output = "-";
};

// Nothing if it has answered --help, --version or --list-events.
std::optional<StatOptions> parse_stat_options(const std::vector<std::string>& arguments);

}  // namespace shim
