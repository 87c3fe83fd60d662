#include "formats/description.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace shim {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kDescriptionFormat = "shimobserve recording";
constexpr int kDescriptionVersion = 1;
constexpr int kMaxJsonDepth = 8;
constexpr std::array<std::string_view, 2> kModeKeys = {"trace", "sample"};
constexpr std::array<std::string_view, 3> kKindKeys = {"counter", "observer", "application"};

// The text is JSON, but not what we write.
struct NotADescription {};

Json known_or_null(std::int64_t value, std::int64_t unknown = kUnknown) {
  return value == unknown ? Json() : Json(value);
}

std::int64_t number_at(const Json& object, const char* key, std::int64_t otherwise = kUnknown) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return otherwise;
  if (!found->is_number_integer()) throw NotADescription{};
  return found->get<std::int64_t>();
}

std::int64_t within(std::int64_t value, std::int64_t low, std::int64_t limit) {
  if (value != kUnknown && (value < low || value >= limit)) throw NotADescription{};
  return value;
}

std::int64_t amount_at(const Json& object, const char* key, std::int64_t otherwise = kUnknown) {
  return within(number_at(object, key, otherwise), 0, kMaxTimeNs);
}

template <typename Enum, std::size_t N>
Enum enum_at(const Json& object, const char* key, const std::array<std::string_view, N>& names) {
  const auto* found = std::find(names.begin(), names.end(), object.at(key).get<std::string>());
  if (found == names.end()) throw NotADescription{};
  return static_cast<Enum>(found - names.begin());
}

CpuList cpus_from(const Json& list) {
  CpuList cpus;
  for (const Json& cpu : list) {
    if (!cpu.is_number_integer() || cpu < 0 || cpu >= kMaxRecordedCpus) throw NotADescription{};
    if (!cpus.empty() && cpu <= cpus.back()) throw NotADescription{};
    cpus.push_back(cpu.get<int>());
  }
  return cpus;
}

Signals signals_from(const Json& list) {
  const auto has = [&](const char* name) {
    return std::find(list.begin(), list.end(), name) != list.end();
  };
  return {.syscall = has("syscall"),
          .irq = has("irq"),
          .fault = has("fault"),
          .wakeup = has("wakeup"),
          .delay = has("delay")};
}

RecordingInfo info_from(const Json& json) {
  RecordingInfo info;
  info.host = json.value("host", "");
  info.kernel = json.value("kernel", "");
  info.cpu_model = json.value("cpu_model", "");
  info.source = json.value("source", "");
  info.mode = enum_at<Mode>(json, "mode", kModeKeys);
  info.signals = signals_from(json.at("signals"));
  info.cpus = cpus_from(json.at("cpus"));
  for (const Json& core : json.value("siblings", Json())) info.siblings.push_back(cpus_from(core));
  info.observer_cpu =
      static_cast<int>(within(number_at(json, "observer_cpu", kNoId), kNoId, kMaxRecordedCpus));
  for (const Json& column : json.at("columns")) {
    info.columns.push_back({column.at("name").get<std::string>(),
                            enum_at<Column::Kind>(column, "kind", kKindKeys),
                            column.value("origin", "")});
  }
  if (info.columns.size() > kMaxValueColumns) throw NotADescription{};
  info.start_ns = std::max<std::int64_t>(amount_at(json, "start_ns"), 0);
  info.wall_offset_ns = within(number_at(json, "wall_offset_ns"), -kMaxTimeNs, 3 * kMaxTimeNs);
  info.period_ns = amount_at(json, "period_ns");
  info.hook_cost_ns = amount_at(json, "hook_cost_ns");
  info.trigger = json.value("trigger", "");
  info.complete = json.value("complete", false);
  info.end_ns = amount_at(json, "end_ns");
  info.unplaced_lost_events = amount_at(json, "unplaced_lost_events", 0);
  info.unseen_tags = amount_at(json, "unseen_tags", 0);
  info.unseen_tags_is_lower_bound = json.value("unseen_tags_is_lower_bound", false);
  for (const Json& warning : json.value("warnings", Json())) {
    info.warnings.push_back(warning.get<std::string>());
  }
  return info;
}

}  // namespace

std::string format_description(const Description& description) {
  const RecordingInfo& info = description.info;
  Json json = Json::object();
  json["format"] = kDescriptionFormat;
  json["version"] = kDescriptionVersion;
  json["host"] = info.host;
  json["kernel"] = info.kernel;
  json["cpu_model"] = info.cpu_model;
  json["source"] = info.source;
  json["mode"] = kModeKeys.at(static_cast<std::size_t>(info.mode));
  json["signals"] = signal_names(info.signals);
  json["cpus"] = info.cpus;
  json["siblings"] = info.siblings;
  json["observer_cpu"] = known_or_null(info.observer_cpu, kNoId);
  json["columns"] = Json::array();
  for (const Column& column : info.columns) {
    Json& entry = json["columns"].emplace_back(Json::object());
    entry["name"] = column.name;
    entry["kind"] = kKindKeys.at(static_cast<std::size_t>(column.kind));
    entry["origin"] = column.origin;
  }
  json["clock"] = "CLOCK_MONOTONIC";
  json["start_ns"] = info.start_ns;
  json["wall_offset_ns"] = known_or_null(info.wall_offset_ns);
  json["period_ns"] = known_or_null(info.period_ns);
  json["hook_cost_ns"] = known_or_null(info.hook_cost_ns);
  if (!info.trigger.empty()) json["trigger"] = info.trigger;
  json["complete"] = info.complete;
  json["end_ns"] = known_or_null(info.end_ns);
  json["rows"] = known_or_null(description.rows);
  json["bytes"] = known_or_null(description.bytes);
  json["unplaced_lost_events"] = info.unplaced_lost_events;
  json["unseen_tags"] = info.unseen_tags;
  if (info.unseen_tags_is_lower_bound) json["unseen_tags_is_lower_bound"] = true;
  json["warnings"] = info.warnings;
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::optional<Description> parse_description(std::string_view text) {
  // Copying a JSON value recurses, so deep nesting must not get that far.
  const auto shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kMaxJsonDepth) throw NotADescription{};
    return true;
  };
  try {
    const Json json = Json::parse(text, shallow);
    if (json.value("format", "") != kDescriptionFormat) return std::nullopt;
    if (number_at(json, "version") != kDescriptionVersion) return std::nullopt;
    return Description{info_from(json), amount_at(json, "rows"), amount_at(json, "bytes")};
  } catch (const Json::exception&) {
    return std::nullopt;
  } catch (const NotADescription&) {
    return std::nullopt;
  }
}

Description unfinished_description(const RecordingInfo& info) {
  Description description{info};
  description.info.complete = false;
  description.info.end_ns = kUnknown;
  return description;
}

}  // namespace shim
