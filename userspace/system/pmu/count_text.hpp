// Counts as every tool's table shows them.
#pragma once

#include <string>

#include "system/pmu/count.hpp"
#include "system/pmu/event.hpp"

namespace shim {

// "1,234", "~1,234" if scaled up from a multiplexed count, "not supported" or "not counted".
std::string format_scaled(const Event& event, const Count& count);

// "100%", or "49.9%". Rounds down, so that only a whole count shows 100%.
std::string format_share(const Count& count);

// Why there is no count. Empty if there is one.
std::string why_no_count(const Event& event, const Count& count);

}  // namespace shim
