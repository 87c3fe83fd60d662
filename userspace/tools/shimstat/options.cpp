#include "tools/shimstat/options.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/cli/flag_values.hpp"
#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace shim {
namespace {

Usage stat_usage() {
  return {
      .synopsis =
          "shimstat [OPTION...] -- COMMAND ...\nshimstat [OPTION...] --pid PID [--until-eof]",
      .description =
          "Counts events in every thread of a running process, or in a command and all that it\n"
          "starts. Stops at the target's exit, on Ctrl-C, or as the options say.",
      .flags = {{"events,e", "LIST", "what to count (default instructions,cycles)", true},
                {"preset", "tlb|cache|branch|numa", "add a set of events", true},
                {"kernel", "", "count kernel mode too, and not only user mode"},
                {"pid", "PID", "the process; prints 'ready' on standard error once counting"},
                {"until-eof", "", "stop when standard input closes"},
                {"duration", "TIME", "stop after this long, and end the command"},
                {"interval", "TIME", "also report this often"},
                {"per-thread", "", "also report each thread"},
                {"json", "", "print JSON, one line a report"},
                {"csv", "", "print CSV"},
                {"output,o", "FILE", "write there; .json and .csv choose the format"},
                {"list-events", "", "print the event names, and which ones count here"}},
      .examples =
          "shimstat -- sort big.txt\n"
          "shimstat --preset tlb --pid 1234 --duration 10s --per-thread\n"
          "shimstat --events page-faults,task-clock --interval 1s --csv --pid 1234\n"
          "shimstat --pid 1234 --json --until-eof",
  };
}

std::string_view preset_events(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kPresets = {{
      {"tlb",
       "instructions,dTLB-loads,dTLB-load-misses,dTLB-stores,dTLB-store-misses,iTLB-load-misses"},
      {"cache",
       "instructions,cache-references,cache-misses,L1-dcache-loads,L1-dcache-load-misses,"
       "LLC-loads,LLC-load-misses"},
      {"branch", "instructions,cycles,branches,branch-misses"},
      {"numa", "node-loads,node-load-misses,node-stores,node-store-misses"},
  }};
  for (const auto& [preset, events] : kPresets) {
    if (preset == name) return events;
  }
  throw bad_value("preset", name, "is not a preset", "use tlb, cache, branch or numa");
}

std::vector<Event> chosen_events(const CommandLine& line) {
  const Levels levels = line.has("kernel") ? Levels::both : Levels::user;
  if (!line.has("events") && !line.has("preset"))
    return parse_events("instructions,cycles", levels);
  std::vector<Event> events = parse_events(join(line.values("events"), ","), levels);
  for (const std::string& preset : line.values("preset")) {
    for (Event& event : parse_events(preset_events(preset), levels)) {
      const auto same = [&](const Event& other) { return other.name == event.name; };
      if (std::none_of(events.begin(), events.end(), same)) events.push_back(std::move(event));
    }
  }
  if (events.empty()) throw usage_error("--events is empty", "see shimstat --list-events");
  return events;
}

pid_t chosen_pid(const CommandLine& line) {
  if (const auto pid = target_pid(line)) return *pid;
  if (line.command().empty()) {
    throw usage_error("there is nothing to count", "give either --pid PID or -- COMMAND");
  }
  if (line.has("until-eof")) {
    throw usage_error("--until-eof would take the command's input", "use it with --pid");
  }
  return 0;
}

StatFormat chosen_format(const CommandLine& line, std::string_view output) {
  refuse_together(line, "json", "csv");
  if (line.has("json")) return StatFormat::json;
  if (line.has("csv") || output.ends_with(".csv")) return StatFormat::csv;
  return output.ends_with(".json") ? StatFormat::json : StatFormat::table;
}

}  // namespace

std::optional<StatOptions> parse_stat_options(const std::vector<std::string>& arguments) {
  const auto line = CommandLine::parse(stat_usage(), arguments);
  if (!line) return std::nullopt;
  if (line->has("list-events")) {
    std::fputs(list_events().c_str(), stdout);
    return std::nullopt;
  }
  const std::string output = line->value("output").value_or("-");
  return StatOptions{.events = chosen_events(*line),
                     .pid = chosen_pid(*line),
                     .command = line->command(),
                     .until_eof = line->has("until-eof"),
                     .per_thread = line->has("per-thread"),
                     .duration_ns = time_flag(*line, "duration", kMillisecond).value_or(0),
                     .interval_ns = time_flag(*line, "interval", kMillisecond).value_or(0),
                     .format = chosen_format(*line, output),
                     .output = output};
}

}  // namespace shim
