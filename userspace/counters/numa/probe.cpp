#include "counters/numa/probe.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "counters/meter/region_meter.hpp"
#include "counters/numa/working_set.hpp"
#include "system/host/affinity.hpp"

namespace shim {
namespace {

constexpr std::uint64_t kLoadsInRound = 8192;

struct Rounds {
  std::uint64_t count = 0;
  double median_ns = 0;  // which a preemption now and then does not move
};

template <typename Round>
Rounds time_rounds(std::int64_t duration_ns, Round round) {
  constexpr std::size_t kFewestRounds = 3;
  std::vector<std::int64_t> times_ns;
  const std::int64_t start_ns = monotonic_ns();
  for (std::int64_t now_ns = start_ns;
       now_ns - start_ns < duration_ns || times_ns.size() < kFewestRounds;) {
    round();
    const std::int64_t before_ns = std::exchange(now_ns, monotonic_ns());
    times_ns.push_back(now_ns - before_ns);
  }
  std::sort(times_ns.begin(), times_ns.end());
  return {times_ns.size(), static_cast<double>(times_ns[times_ns.size() / 2])};
}

NodePair measure_pair(WorkingSet& set, const Node& from, int memory_node, RegionMeter& meter,
                      const ProbeOptions& options) {
  NodePair pair{from.id, memory_node, from.cpus.front(), node_distance(from.id, memory_node)};
  options.before_pair(from.id, memory_node);
  pin_this_thread({pair.cpu});
  // First, since it also pushes out the lines that set-up left dirty in a cache.
  const Rounds streams = time_rounds(options.duration_ns, [&] { set.stream(); });
  pair.bytes_per_second = static_cast<double>(options.bytes) * kSecond / streams.median_ns;

  if (const char* problem = meter.begin()) throw Error(problem, "");
  const Rounds chases = time_rounds(options.duration_ns, [&] { set.chase(kLoadsInRound); });
  if (const char* problem = meter.end()) throw Error(problem, "");
  pair.latency_ns = chases.median_ns / kLoadsInRound;
  pair.loads = chases.count * kLoadsInRound;
  for (std::size_t i = 0; i < options.events.size(); ++i) pair.counts.push_back(meter.count(i));
  return pair;
}

// Measures `target`'s memory from every node, and keeps the figures only if it stayed there.
Placement probe_memory(const Node& target, RegionMeter& meter, const ProbeOptions& options,
                       ProbeResult& result) {
  Placement placement{.node = target.id, .why_not = why_not_bindable(target, options.bytes)};
  if (!placement.why_not.empty()) return placement;
  WorkingSet set(options.bytes, result.map.can_bind ? std::optional(target.id) : std::nullopt);
  placement.pages = set.pages();
  const auto placed_before = set.pages_on(target.id);
  std::vector<NodePair> pairs;
  for (const Node& from : result.map.nodes) {
    if (!from.cpus.empty()) pairs.push_back(measure_pair(set, from, target.id, meter, options));
  }
  placement.pages_on_node = std::min(placed_before, set.pages_on(target.id));

  if (!placement.pages_on_node && result.map.nodes.size() > 1) {
    placement.why_not = "the kernel would not say where the pages are; allow move_pages";
  } else if (placement.pages_on_node.value_or(placement.pages) != placement.pages) {
    placement.why_not = "some pages were elsewhere or swapped out; try a smaller --size";
  } else {
    result.pairs.insert(result.pairs.end(), pairs.begin(), pairs.end());
  }
  return placement;
}

}  // namespace

ProbeResult probe_nodes(const NodeMap& map, const ProbeOptions& options) {
  RegionMeter meter(options.events);
  ProbeResult result{.map = map, .bytes = options.bytes, .events = meter.events()};
  for (const Node& target : map.nodes) {
    result.placements.push_back(probe_memory(target, meter, options, result));
  }
  if (result.pairs.empty()) {
    const Placement& first = result.placements.front();
    throw Error(
        fmt::format("no node's memory could be measured. Node {}: {}", first.node, first.why_not),
        "");
  }
  return result;
}

}  // namespace shim
