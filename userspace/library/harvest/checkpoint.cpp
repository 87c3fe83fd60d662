#include "library/harvest/checkpoint.hpp"

#include <sched.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "base/clock.hpp"
#include "library/harvest/light_wait.hpp"

namespace shim {
namespace {

// A sleeping thread frees the whole core, but is slow to notice that it may go on. After this long
// the delay is a small share of the wait.
constexpr std::int64_t kSleepAfterNs = 2 * kMillisecond;
constexpr std::int64_t kNapNs = 100 * kMicrosecond;

}  // namespace

Checkpoint::Checkpoint(const __u64& task_word, const GateSettings& settings)
    : task_word_(task_word), settings_(settings), period_left_ns_(settings.budget_ns) {
  if (settings.policy == SHIM_GATE_BUDGET_PER_REQUEST) {
    requests_.emplace(settings.service_pid, settings.budget_ns);
  }
}

shim_gate_verdict Checkpoint::wait_slowly(std::int64_t timeout_ns) {
  const std::int64_t arrived_ns = monotonic_ns();
  const bool has_budget = settings_.policy != SHIM_GATE_IDLE_ONLY;
  std::int64_t spent_ns = has_budget && passed_ns_ != 0 ? arrived_ns - passed_ns_ : 0;
  // A step that was preempted says little about the next, and must not bar every later one.
  if (spent_ns > 0) step_ns_ = step_ns_ == 0 ? spent_ns : std::min(spent_ns, 2 * step_ns_);
  passed_ns_ = 0;
  if (timeout_ns < 0) timeout_ns = std::numeric_limits<std::int64_t>::max();

  for (std::int64_t now_ns = arrived_ns;; now_ns = monotonic_ns()) {
    const __u64 running = task();
    if (const auto verdict = try_to_pass(running, std::exchange(spent_ns, 0))) {
      passed_ns_ = now_ns;
      return *verdict;
    }
    if (::sched_getcpu() == settings_.paired_cpu) return SHIM_GATE_FAILED;
    if (now_ns - arrived_ns >= timeout_ns) return SHIM_GATE_TIMED_OUT;
    rest(running, now_ns - arrived_ns, timeout_ns - (now_ns - arrived_ns));
  }
}

std::optional<shim_gate_verdict> Checkpoint::try_to_pass(__u64 task, std::int64_t spent_ns) {
  if (!is_service(task)) {
    period_left_ns_ = settings_.budget_ns;
    return SHIM_GATE_IDLE;
  }
  std::int64_t* left_ns =
      requests_ ? requests_->budget_of(static_cast<pid_t>(task)) : &period_left_ns_;
  if (left_ns == nullptr) return std::nullopt;
  *left_ns -= spent_ns;
  if (*left_ns <= 0 || *left_ns < step_ns_) return std::nullopt;
  return SHIM_GATE_IN_BUDGET;
}

void Checkpoint::rest(__u64 task, std::int64_t waited_ns, std::int64_t left_ns) const {
  if (waited_ns < kSleepAfterNs) return wait_lightly(task_word_, task, requests_.has_value());
  const timespec nap = to_timespec(std::min(kNapNs, left_ns));
  ::nanosleep(&nap, nullptr);
}

}  // namespace shim
