#include "record/overhead/overhead_report.hpp"

#include <fmt/core.h>

#include "base/text_table.hpp"
#include "base/units.hpp"

namespace shim {
namespace {

void add_slowdown_row(TextTable& table, const char* name, const std::optional<Slowdown>& slowdown) {
  if (!slowdown) return;
  table.add_row({name, format_duration(slowdown->plain_ns), format_duration(slowdown->observed_ns),
                 fmt::format("{:+.1f}%", 100 * slowdown->estimate),
                 fmt::format("{:+.1f}% to {:+.1f}%", 100 * slowdown->low, 100 * slowdown->high)});
}

std::string conclusion(const Slowdown& slowdown) {
  if (slowdown.low > 0) {
    return fmt::format("observing slows the command by {:.1f}%", 100 * slowdown.estimate);
  }
  if (slowdown.high < 0) return "the command was faster when observed";
  return fmt::format("no slowdown stands out from the noise; it is at most {:.1f}%",
                     100 * slowdown.high);
}

std::string slowdown_json(const std::optional<Slowdown>& slowdown) {
  if (!slowdown) return "null";
  return fmt::format(
      R"({{"plain_ns": {}, "observed_ns": {}, "slowdown": {:.5f}, "low": {:.5f}, "high": {:.5f}}})",
      slowdown->plain_ns, slowdown->observed_ns, slowdown->estimate, slowdown->low, slowdown->high);
}

}  // namespace

std::string render_overhead(const OverheadRuns& runs) {
  const std::optional<Slowdown> elapsed = estimate_slowdown(runs.elapsed);
  TextTable table({{"", TextTable::Align::left},
                   {"plain"},
                   {"observed"},
                   {"slowdown"},
                   {fmt::format("{:.0f}% interval", 100 * kSlowdownConfidence)}});
  add_slowdown_row(table, "elapsed", elapsed);
  add_slowdown_row(table, "CPU time", estimate_slowdown(runs.on_cpu));

  std::string text = table.render();
  if (elapsed) {
    text +=
        fmt::format("\nOver {} pairs of runs, {}.\n", runs.elapsed.size(), conclusion(*elapsed));
  }
  if (runs.lost_events > 0) {
    text += fmt::format("The observed runs lost {} events; raise --buffer.\n",
                        format_count(runs.lost_events));
  }
  if (runs.status != 0) text += fmt::format("Every run ended with status {}.\n", runs.status);
  return text;
}

std::string render_overhead_json(const OverheadRuns& runs) {
  return fmt::format(
      R"({{"pairs": {}, "confidence": {}, "elapsed": {}, "cpu_time": {}, "lost": {}, "status": {}}})"
      "\n",
      runs.elapsed.size(), kSlowdownConfidence, slowdown_json(estimate_slowdown(runs.elapsed)),
      slowdown_json(estimate_slowdown(runs.on_cpu)), runs.lost_events, runs.status);
}

}  // namespace shim
