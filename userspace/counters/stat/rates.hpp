#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "system/pmu/count.hpp"
#include "system/pmu/event.hpp"

namespace shim {

// What one event's count means beside the others', such as "1.25 per cycle", or else its rate a
// second. Starts with "~" if an estimate went into it. Empty if it was not counted.
std::string derive_rate(std::size_t event, std::span<const Event> events,
                        std::span<const Count> counts, std::int64_t duration_ns);

}  // namespace shim
