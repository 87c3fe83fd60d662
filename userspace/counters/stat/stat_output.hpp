#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "counters/stat/stat_report.hpp"
#include "system/pmu/event.hpp"

namespace shim {

enum class StatFormat : std::uint8_t { table, csv, json };

// `is_first` if nothing has been printed yet. See docs/shimstat.md for the formats.
std::string format_report(const StatReport& report, std::span<const Event> events,
                          StatFormat format, bool is_first);

}  // namespace shim
