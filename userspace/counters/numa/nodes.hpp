#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/cpu_list.hpp"

namespace shim {

struct Node {
  int id = 0;
  CpuList cpus;  // those that we may use
  std::uint64_t memory_bytes = 0;
  std::uint64_t available_bytes = 0;  // free, or clean cache that the kernel would give up
  bool memory_allowed = true;         // by our cpuset
};

struct NodeMap {
  std::vector<Node> nodes;
  bool can_bind = true;  // false without NUMA in the kernel, or where a container forbids its calls
  std::uint64_t last_level_cache_bytes = 0;  // the largest, or 0 if the kernel does not say
};

NodeMap read_node_map();

// The firmware's relative distance, where local is 10.
std::optional<int> node_distance(int from, int to);

// Four times the last-level cache, and at least 64 MiB.
std::uint64_t default_working_set_bytes(std::uint64_t last_level_cache_bytes);

// Why a working set of this size cannot be put on the node. Empty if it can.
std::string why_not_bindable(const Node& node, std::uint64_t bytes);

}  // namespace shim
