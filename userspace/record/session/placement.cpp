#include "record/session/placement.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "record/session/tick_clock.hpp"
#include "system/host/observer_choice.hpp"

namespace shim {
namespace {

std::optional<SiblingCounters> count_from(int observer_cpu, const ObserveOptions& options,
                                          const Topology& topology) {
  const int observed = options.cpus.front();
  if (options.mode != Mode::sample || options.events.empty() || options.cpus.size() != 1 ||
      observed == observer_cpu || !contains(topology.places.at(observed).siblings, observer_cpu)) {
    return std::nullopt;
  }
  std::string why_not;
  return SiblingCounters::open(options.events, observer_cpu, observed, why_not);
}

int place_writer(int observer_cpu, const ObserveOptions& options, const Topology& topology) {
  // The writer converts the loop's ticks by its own.
  if (options.mode != Mode::sample || !ticks_agree_across_cpus()) return observer_cpu;
  CpuList taken = options.cpus;
  if (!contains(taken, observer_cpu)) {
    taken.insert(std::ranges::lower_bound(taken, observer_cpu), observer_cpu);
  }
  const ObserverChoice spare = choose_observer(topology, taken, false);
  return spare.is_observed ? observer_cpu : spare.cpu;
}

}  // namespace

ObserverPlacement place_observer(const ObserveOptions& options, const Topology& topology) {
  ObserverChoice choice = choose_observer(topology, options.cpus, true);
  if (options.observer_cpu) {
    require_allowed({*options.observer_cpu}, topology, "the observer");
    choice = {*options.observer_cpu, "as asked", contains(options.cpus, *options.observer_cpu)};
  }
  // The sibling's place costs the observed CPU cycles, and is worth it only for its counters.
  std::optional<SiblingCounters> sibling = count_from(choice.cpu, options, topology);
  if (!sibling && !options.observer_cpu) choice = choose_observer(topology, options.cpus, false);

  if (options.mode == Mode::sample && options.cpus == CpuList{choice.cpu}) {
    throw Error(fmt::format("sample mode needs a second CPU: from CPU {} it would see only itself",
                            choice.cpu),
                "use --mode trace, or let the observer run on another CPU",
                options.observer_cpu ? Error::Kind::usage : Error::Kind::failure);
  }
  return {choice.cpu, choice.reason, choice.is_observed,
          place_writer(choice.cpu, options, topology), std::move(sibling)};
}

}  // namespace shim
