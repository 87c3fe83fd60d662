#include "record/overhead/measure.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "system/host/command.hpp"
#include "system/host/stop_signals.hpp"

namespace shim {
namespace {

struct TimedRun {
  std::int64_t elapsed_ns = 0;
  std::int64_t on_cpu_ns = 0;
  std::int64_t lost_events = 0;
  int status = 0;
};

std::int64_t children_cpu_ns() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * kSecond +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * kMicrosecond;
}

TimedRun time_run(const OverheadPlan& plan, bool observed) {
  // Forked before the recording is set up, whose memory would make its exec slower.
  Command command(plan.command, {.cpus = plan.cpus, .stdout_to_stderr = true});
  TimedRun run;
  const auto work = [&] {
    const std::int64_t cpu_before_ns = children_cpu_ns();
    const std::int64_t before_ns = monotonic_ns();
    command.start();
    run.status = command.wait();
    run.elapsed_ns = monotonic_ns() - before_ns;
    run.on_cpu_ns = children_cpu_ns() - cpu_before_ns;
  };
  if (observed) {
    run.lost_events = plan.observe(work);
  } else {
    work();
  }
  return run;
}

void require_same_status(int first, int later) {
  if (first == later) return;
  throw Error(fmt::format("the command ended with status {} and later with {}", first, later),
              "give a command that does the same work each time");
}

}  // namespace

OverheadRuns measure_overhead(const OverheadPlan& plan) {
  const StopSignals stop;
  OverheadRuns runs{.status = time_run(plan, false).status};
  for (int pair = 0; pair < plan.pairs && stop.received() == 0; ++pair) {
    plan.before_pair(pair + 1);
    // Each kind goes first in half of the pairs, in case the first or the second run is favoured.
    const bool observed_first = pair % 2 == 0;
    const TimedRun first = time_run(plan, observed_first);
    if (stop.received() != 0) break;
    const TimedRun second = time_run(plan, !observed_first);
    if (stop.received() != 0) break;

    require_same_status(runs.status, first.status);
    require_same_status(runs.status, second.status);
    const TimedRun& observed = observed_first ? first : second;
    const TimedRun& plain = observed_first ? second : first;
    runs.elapsed.push_back({plain.elapsed_ns, observed.elapsed_ns});
    runs.on_cpu.push_back({plain.on_cpu_ns, observed.on_cpu_ns});
    runs.lost_events += observed.lost_events;
  }
  if (runs.elapsed.size() < 2) {
    throw Error("stopped before two pairs of runs were done", "let it run longer");
  }
  return runs;
}

}  // namespace shim
