#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/cpu_list.hpp"
#include "record/overhead/slowdown.hpp"

namespace shim {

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

// One run to warm up, then the pairs. Ctrl-C keeps the pairs that are whole; fewer than two is an
// error, and so is a change in the command's status.
OverheadRuns measure_overhead(const OverheadPlan& plan);

}  // namespace shim
