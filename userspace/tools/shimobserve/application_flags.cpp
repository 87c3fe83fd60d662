#include "tools/shimobserve/application_flags.hpp"

#include <fmt/core.h>

#include "base/cli/flag_values.hpp"
#include "base/text.hpp"
#include "record/tags/layout.hpp"

namespace shim {
namespace {

constexpr std::uint64_t kLeastHistoryBytes = 1 << 20;
constexpr std::uint64_t kMostHistoryBytes = std::uint64_t{64} << 30;
constexpr std::int64_t kLongestWindowNs = 3'600 * kSecond;

TagRoute parse_tag_route(std::string_view text) {
  if (text == "auto") return TagRoute::automatic;
  if (text == "poll") return TagRoute::poll;
  if (text == "stamp") return TagRoute::stamp;
  if (text == "off") return TagRoute::off;
  throw bad_value("tags", text, "is not a route", "use auto, poll, stamp or off");
}

std::vector<std::string> parse_counter_names(const std::string& list) {
  std::vector<std::string> names;
  for (const std::string_view name : split(list, ',')) {
    if (!tag_abi::is_counter_name(name)) {
      throw bad_value("app-counters", name, "cannot name a counter",
                      "give the names that the program gives to shim_app_counter_get");
    }
    names.emplace_back(name);
  }
  return names;
}

void parse_flight_limits(const CommandLine& line, FlightOptions& flight) {
  flight.window_ns = time_flag(line, "window", 1, kLongestWindowNs).value_or(flight.window_ns);
  flight.history_bytes = size_flag(line, "history", kLeastHistoryBytes, kMostHistoryBytes)
                             .value_or(flight.history_bytes);
  flight.most_files = count_flag(line, "max-files").value_or(flight.most_files);
  const std::string keep = line.value("keep").value_or("first");
  if (keep != "first" && keep != "worst") {
    throw bad_value("keep", keep, "is not a choice of files", "use first or worst");
  }
  flight.keep = keep == "worst" ? Keep::worst : Keep::first;
}

FlightOptions parse_flight(const CommandLine& line, const ObserveOptions& options, TagRoute tags) {
  FlightOptions flight{.say = say, .warn = warn};
  for (const std::string& text : line.values("trigger")) {
    const auto trigger = parse_trigger(text);
    if (!trigger) continue;
    require_observable(*trigger, options.mode, options.signals);
    if (trigger->kind == StallKind::tag && tags == TagRoute::off) {
      throw usage_error("a tag trigger needs tags", "leave out --tags off");
    }
    flight.triggers.push_back(*trigger);
  }
  parse_flight_limits(line, flight);
  flight.path = line.value("output").value_or(flight.path);
  if (flight.path == "-") {
    throw usage_error("--trigger writes a file for each hit", "give -o a name such as stall.shim");
  }
  return flight;
}

}  // namespace

ApplicationRequest parse_application_flags(const CommandLine& line, const ObserveOptions& options) {
  ApplicationRequest request{parse_tag_route(line.value("tags").value_or("auto")),
                             parse_counter_names(join(line.values("app-counters"), ","))};
  if (request.tags == TagRoute::off && !request.counters.empty()) {
    throw usage_error("--app-counters needs tags", "leave out --tags off");
  }
  if (line.has("trigger")) request.flight = parse_flight(line, options, request.tags);
  for (const char* flag : {"window", "history", "max-files", "keep"}) {
    if (!line.has(flag) || request.flight) continue;
    throw usage_error(fmt::format("--{} is for the flight recorder", flag),
                      "add a --trigger, or --trigger manual for SIGUSR1 alone");
  }
  return request;
}

}  // namespace shim
