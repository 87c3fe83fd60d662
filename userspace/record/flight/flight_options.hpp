#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "record/flight/trigger.hpp"

namespace shim {

struct FlightOptions {
  std::vector<Trigger> triggers;
  // A file runs from this long before a stall began to this long after it was caught.
  std::int64_t window_ns = 100 * kMillisecond;
  std::uint64_t history_bytes = std::uint64_t{64} << 20;
  int most_files = 20;
  // Files are named like this, with a number before the extension.
  std::string path = "stall.shim";
  std::function<void(const std::string&)> say;
  std::function<void(const std::string&)> warn;
};

}  // namespace shim
