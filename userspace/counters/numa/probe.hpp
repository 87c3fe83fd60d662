// Measures latency and bandwidth from each NUMA node's CPUs to each node's memory, and prints them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>
#include "counters/numa/nodes.hpp"
#include "system/pmu/count.hpp"
#include "system/pmu/event.hpp"

namespace shim {

struct ProbeOptions {
  std::uint64_t bytes = 0;
  std::int64_t duration_ns = 0;  // of each measurement
  std::vector<Event> events;     // counted while latency is measured
  std::function<void(int cpu_node, int memory_node)> before_pair = [](int, int) {};
};

// One node's CPU reading one node's memory.
struct NodePair {
  int cpu_node = 0;
  int memory_node = 0;
  int cpu = 0;
  std::optional<int> distance;
  double latency_ns = 0;
  double bytes_per_second = 0;
  std::uint64_t loads = 0;    // made while latency was measured
  std::vector<Count> counts;  // one for each event
};

struct Placement {
  int node = 0;
  std::size_t pages = 0;
  std::optional<std::size_t> pages_on_node;  // the lower of before and after measuring
  std::string why_not;                       // why its memory was not measured
};

struct ProbeResult {
  NodeMap map;
  std::uint64_t bytes = 0;
  std::vector<Event> events;
  std::vector<Placement> placements;  // one for each node
  std::vector<NodePair> pairs;
};

// Moves the calling thread from node to node, and leaves it on the last.
ProbeResult probe_nodes(const NodeMap& map, const ProbeOptions& options);

// The nodes, then one matrix for each measure.
std::string probe_as_text(const ProbeResult& result);

// One line.
std::string probe_as_json(const ProbeResult& result);

}  // namespace shim
