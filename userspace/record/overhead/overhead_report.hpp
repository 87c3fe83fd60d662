#pragma once

#include <string>

#include "record/overhead/measure.hpp"

namespace shim {

// A table, a sentence on what it shows, and any reason to doubt it.
std::string render_overhead(const OverheadRuns& runs);

std::string render_overhead_json(const OverheadRuns& runs);

}  // namespace shim
