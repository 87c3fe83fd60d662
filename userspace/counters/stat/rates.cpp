#include "counters/stat/rates.hpp"

#include <fmt/core.h>

#include <optional>

#include "base/clock.hpp"
#include "system/pmu/generic_events.hpp"

namespace shim {
namespace {

// The generic name that an event was given by, whatever its alias or suffix. Else empty.
std::string generic_name_of(const Event& event) {
  const auto wanted = find_generic_event(event.name.substr(0, event.name.find(':')));
  for (const GenericEvent& generic : generic_events()) {
    if (wanted && generic.encoding.type == wanted->type &&
        generic.encoding.config == wanted->config) {
      return generic.name;
    }
  }
  return {};
}

// What a kind of miss is a share of.
std::string accesses_of(std::string_view misses) {
  constexpr std::string_view kSuffix = "-misses";
  if (misses == "branch-misses") return "branches";
  if (misses == "cache-misses") return "cache-references";
  if (!misses.ends_with(kSuffix)) return {};
  misses.remove_suffix(kSuffix.size());
  return std::string(misses) + (misses.ends_with("prefetch") ? "es" : "s");
}

std::string per_second(double rate) {
  if (rate >= 1e9) return fmt::format("{:.2f} G/s", rate / 1e9);
  if (rate >= 1e6) return fmt::format("{:.2f} M/s", rate / 1e6);
  return rate >= 1e3 ? fmt::format("{:.2f} k/s", rate / 1e3) : fmt::format("{:.2f} /s", rate);
}

}  // namespace

std::string derive_rate(std::size_t event, std::span<const Event> events,
                        std::span<const Count> counts, std::int64_t duration_ns) {
  if (!counts[event].counted() || duration_ns <= 0) return {};
  const auto value = static_cast<double>(counts[event].scaled().value_or(0));
  bool estimated = !counts[event].whole();
  // Only counts of the same privilege levels are comparable.
  const auto ratio_to = [&](const std::string& name) -> std::optional<double> {
    for (std::size_t i = 0; i < events.size() && !name.empty(); ++i) {
      const std::uint64_t base = counts[i].scaled().value_or(0);
      if (base == 0 || events[i].levels != events[event].levels) continue;
      if (generic_name_of(events[i]) != name) continue;
      estimated = estimated || !counts[i].whole();
      return value / static_cast<double>(base);
    }
    return std::nullopt;
  };

  const std::string name = generic_name_of(events[event]);
  const std::string accesses = accesses_of(name);
  const double per_ns = value / static_cast<double>(duration_ns);
  std::string text = per_second(per_ns * kSecond);
  if (name.ends_with("-clock")) {
    text = fmt::format("{:.2f} CPUs busy", per_ns);
  } else if (const auto ipc = ratio_to(name == "instructions" ? "cycles" : "")) {
    text = fmt::format("{:.2f} per cycle", *ipc);
  } else if (const auto stalled = ratio_to(name.starts_with("stalled-") ? "cycles" : "")) {
    text = fmt::format("{:.2f}% of cycles", 100 * *stalled);
  } else if (const auto missed = ratio_to(accesses)) {
    text = fmt::format("{:.2f}% of {}", 100 * *missed, accesses);
  } else if (const auto density = ratio_to(accesses.empty() ? "" : "instructions")) {
    text = fmt::format("{:.2f} per 1,000 instructions", 1000 * *density);
  }
  return estimated ? "~" + text : text;
}

}  // namespace shim
