#pragma once

#include <string>

#include "counters/numa/probe.hpp"

namespace shim {

// The nodes, then one matrix for each measure.
std::string probe_as_text(const ProbeResult& result);

// One line.
std::string probe_as_json(const ProbeResult& result);

}  // namespace shim
