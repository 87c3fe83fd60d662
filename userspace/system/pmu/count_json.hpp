// Counts as every tool's JSON shows them. Inline, so that only those tools compile the JSON
// library.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <span>

#include "base/text.hpp"
#include "system/pmu/count.hpp"

namespace shim {

template <typename Value>
nlohmann::ordered_json value_or_null(const std::optional<Value>& value) {
  return value ? nlohmann::ordered_json(*value) : nlohmann::ordered_json(nullptr);
}

// Each event's count or null, and "multiplexed" if any of them is an estimate.
inline void add_counts(nlohmann::ordered_json& object, std::span<const Event> events,
                       std::span<const Count> counts) {
  for (std::size_t i = 0; i < events.size(); ++i) {
    object[valid_utf8(events[i].name)] = value_or_null(counts[i].scaled());
  }
  for (std::size_t i = 0; i < events.size(); ++i) {
    if (!counts[i].multiplexed()) continue;
    object["multiplexed"][valid_utf8(events[i].name)] = {{"raw", counts[i].raw},
                                                         {"running", counts[i].running_share()}};
  }
}

// "mode" for each event, and "not_counted" with the reason for each null.
inline void add_event_notes(nlohmann::ordered_json& object, std::span<const Event> events,
                            std::span<const Count> counts) {
  for (const Event& event : events) object["mode"][valid_utf8(event.name)] = name_of(event.levels);
  for (std::size_t i = 0; i < events.size(); ++i) {
    if (counts[i].counted()) continue;
    object["not_counted"][valid_utf8(events[i].name)] = why_no_count(events[i], counts[i]);
  }
}

}  // namespace shim
