#pragma once

#include <sys/types.h>
#include <optional>
#include <string>
#include <vector>
#include "analysis/filter.hpp"
#include "base/cli/command_line.hpp"
#include "record/flight/flight_recorder.hpp"
#include "record/session/options.hpp"

namespace shim {

enum class TagRoute : std::uint8_t { automatic, poll, stamp, off };

struct ApplicationRequest {
  TagRoute tags = TagRoute::automatic;
  std::vector<std::string> counters;
  std::optional<FlightOptions> flight;
};

// What the command line asks to have recorded.
struct RecordRequest {
  ObserveOptions options;
  ApplicationRequest application;
  std::optional<std::string> output;
  std::optional<std::int64_t> duration_ns;
  bool why = false;
  bool json = false;
  bool top = false;
  Filter top_filter;
  std::optional<pid_t> pid;
  std::vector<std::string> command;
  CpuList command_cpus;  // empty if it is not pinned
};

// Throws a usage error for what makes no sense, and checks CPUs against this machine.
RecordRequest parse_request(const CommandLine& line);

}  // namespace shim
