// Vendors' event names, through libpfm4. The first call loads it: most programs never need it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "system/pmu/event.hpp"

namespace shim {

struct PfmLookup {
  enum class Outcome : std::uint8_t { encoded, uncore, other_cpu, unknown, malformed };

  Outcome outcome = Outcome::unknown;
  Encoding encoding;
  std::optional<Levels> levels;  // if the name restricts them in libpfm's own way, as in ":u=1"
  std::string detail;            // the PMU that has the event, or what is wrong with the name
};

struct PfmEvent {
  std::string name;
  std::string description;
  std::vector<std::string> masks;
};

bool pfm_is_installed();

PfmLookup pfm_look_up(const std::string& name);

// The core events of this machine's CPU.
std::vector<PfmEvent> pfm_events();

}  // namespace shim
