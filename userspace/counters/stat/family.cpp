#include "counters/stat/family.hpp"

#include <fmt/core.h>

#include <cerrno>

#include "base/error.hpp"

namespace shim {

std::optional<Family> open_family(pid_t root, const CounterPlan& plan,
                                  const CounterOptions& options, ThreadTracker& tracker) {
  // The watchers come first, so that no thread inherits a counter unseen.
  Family family{tracker.watch(root), std::vector<UniqueFd>(plan.slots.size())};
  family.opening.began_ns = monotonic_ns();
  if (!open_counters(plan, root, options, family.counters)) {
    const int code = errno;
    if (code == ESRCH) return std::nullopt;
    throw os_error(fmt::format("cannot count thread {}", root),
                   code == EMFILE
                       ? "each thread needs a descriptor for each event: raise ulimit -Hn"
                       : "run as its owner, or as root",
                   code);
  }
  family.opening.ended_ns = monotonic_ns();
  return family;
}

Readings read_counters(const std::vector<UniqueFd>& counters) {
  Readings readings;
  readings.reserve(counters.size());
  for (const UniqueFd& counter : counters) readings.push_back(read_counter(counter.get()));
  return readings;
}

std::vector<Count> counts_between(const CounterPlan& plan, const Readings& begin,
                                  const Readings& end) {
  std::vector<Count> counts(plan.events.size());
  for (std::size_t i = 0; i < counts.size(); ++i) counts[i] = plan.count(i, begin, end);
  return counts;
}

}  // namespace shim
