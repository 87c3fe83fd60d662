#include "record/session/counter_columns.hpp"

#include <fmt/core.h>

namespace shim {
namespace {

// By observed CPU.
using Attrs = std::vector<std::optional<perf_event_attr>>;

Attrs plan_published(const Event& event, const CpuList& cpus, CounterColumns& plan) {
  Attrs attrs;
  CpuList lacking;
  std::string why_not;
  for (const int cpu : cpus) {
    const CpuEncoding encoding = encode_for_cpu(event, cpu);
    attrs.push_back(encoding.attr);
    if (!encoding.attr) {
      lacking.push_back(cpu);
      why_not = encoding.why_not;
    }
  }
  const bool anywhere = lacking.size() < cpus.size();
  plan.columns.push_back({event.name, Column::Kind::counter, anywhere ? "publisher" : ""});
  if (anywhere) plan.published = plan.columns.size();
  if (!lacking.empty()) {
    plan.problems.push_back(fmt::format("cannot count {}{}: {}", event.name,
                                        anywhere ? " on CPU " + format_cpu_list(lacking) : "",
                                        why_not));
  }
  return attrs;
}

}  // namespace

CounterColumns plan_counter_columns(const ObserveOptions& options, const SiblingCounters* sibling,
                                    const ThreadCounters* observer) {
  CounterColumns plan;
  std::vector<Attrs> by_event;
  for (const Event& event : options.events) {
    if (sibling != nullptr && sibling->counts(by_event.size())) {
      plan.columns.push_back({event.name, Column::Kind::counter, "anythread"});
      by_event.emplace_back(options.cpus.size());
    } else {
      by_event.push_back(plan_published(event, options.cpus, plan));
    }
  }
  for (std::size_t cpu = 0; cpu < options.cpus.size(); ++cpu) {
    for (std::size_t i = 0; i < plan.published; ++i) plan.attrs.push_back(by_event[i][cpu]);
  }
  for (std::size_t i = 0; observer != nullptr && i < options.events.size(); ++i) {
    const std::string name = "observer_" + options.events[i].name;
    plan.columns.push_back({name, Column::Kind::observer, std::string(observer->origin(i))});
    if (observer->origin(i).empty() && !plan.columns[i].origin.empty()) {
      plan.problems.push_back(fmt::format("cannot count {}: {}", name, observer->why_not(i)));
    }
  }
  return plan;
}

}  // namespace shim
