#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace shim {

inline constexpr double kSlowdownConfidence = 0.95;

// Two runs next to each other in time, so that a drift in the machine's speed affects both.
struct TimedPair {
  std::int64_t plain_ns = 0;
  std::int64_t observed_ns = 0;
};

struct Slowdown {
  // Geometric means, so that their ratio is the estimate.
  std::int64_t plain_ns = 0;
  std::int64_t observed_ns = 0;
  // 0.05 is 5% longer when observed.
  double estimate = 0;
  double low = 0;
  double high = 0;
};

// Student's interval on the logarithms of the pairs' ratios. Nothing if there are fewer than two
// pairs, or if a time is 0.
std::optional<Slowdown> estimate_slowdown(std::span<const TimedPair> pairs);

}  // namespace shim
