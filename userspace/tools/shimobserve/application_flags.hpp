// The flags for tags and the flight recorder.
#pragma once

#include <optional>
#include <string>
#include <vector>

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

// Throws a usage error.
ApplicationRequest parse_application_flags(const CommandLine& line, const ObserveOptions& options);

}  // namespace shim
