#pragma once

#include <optional>
#include <string>

#include "record/session/options.hpp"
#include "system/host/topology.hpp"
#include "system/pmu/sibling_counters.hpp"

namespace shim {

// Where the observer's threads run.
struct ObserverPlacement {
  int observer_cpu = 0;
  std::string reason;
  bool observes_itself = false;
  // In sample mode the thread that writes rows keeps off the loop's CPU, if another is free.
  int writer_cpu = 0;
  // Set if the observer is the observed CPU's SMT sibling, and can count for it from there.
  std::optional<SiblingCounters> sibling;
};

// Throws if the observer may not run where it was told to, or could see nothing from there.
ObserverPlacement place_observer(const ObserveOptions& options, const Topology& topology);

}  // namespace shim
