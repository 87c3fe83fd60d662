// shimobserve --measure-overhead: times a command with and without a recording, in pairs of runs.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>
#include "base/cpu_list.hpp"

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

struct OverheadPlan {
  std::vector<std::string> command;
  CpuList cpus;  // where it is pinned, observed or not; empty for nowhere
  int pairs = 10;
  // Calls `work` while recording, and gives the number of events lost. Setting up and taking down
  // the recording are not timed.
  std::function<std::int64_t(const std::function<void()>& work)> observe;
  std::function<void(int pair)> before_pair = [](int) {};  // from 1
};

struct OverheadRuns {
  std::vector<TimedPair> elapsed;
  std::vector<TimedPair> on_cpu;  // user and system time, with that of the children it waited for
  std::int64_t lost_events = 0;
  int status = 0;  // the command's, the same in every run
};

// One run to warm up, then the pairs. Ctrl-C keeps the pairs that have finished; fewer than two is
// an error, and so is a change in the command's status.
OverheadRuns measure_overhead(const OverheadPlan& plan);

// A table, a sentence on what it shows, and any reason to doubt it.
std::string render_overhead(const OverheadRuns& runs);

std::string render_overhead_json(const OverheadRuns& runs);

}  // namespace shim
