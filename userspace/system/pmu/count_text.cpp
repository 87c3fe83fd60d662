#include "system/pmu/count_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/units.hpp"

namespace shim {

std::string format_scaled(const Event& event, const Count& count) {
  if (const auto scaled = count.scaled()) {
    return (count.whole() ? "" : "~") + format_count(static_cast<std::int64_t>(*scaled));
  }
  return event.why_not.starts_with("not supported") ? "not supported" : "not counted";
}

std::string format_share(const Count& count) {
  if (count.whole()) return "100%";
  return fmt::format("{:.1f}%", std::min(std::floor(count.running_share() * 1000), 999.0) / 10);
}

std::string why_no_count(const Event& event, const Count& count) {
  if (count.counted()) return {};
  if (!event.why_not.empty()) return event.why_not;
  return count.known ? "it never got a hardware counter" : "its counter was lost";
}

}  // namespace shim
