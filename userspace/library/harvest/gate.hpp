#pragma once

#include <shim_abi.h>

#include <cstdint>
#include <optional>

#include "library/harvest/cpu_words.hpp"
#include "library/harvest/service_requests.hpp"
#include "shimobserve/cpus.h"

namespace shim {

struct GateSettings {
  int paired_cpu = 0;
  shim_gate_policy policy = SHIM_GATE_IDLE_ONLY;
  std::int64_t budget_ns = 0;
  pid_t service_pid = 0;
};

// `settings` with SHIM_GATE_SIBLING replaced by a CPU. Throws if such a gate could not work.
GateSettings resolve_settings(GateSettings settings, const CpuWords& words);

// Decides, from the paired CPU's task word, when one batch thread may go on.
//
// A step is the job's work between two calls of wait(). Any step that ends with the service running
// is charged in full, and another is allowed only if one as long still fits, so a job with equal
// steps never exceeds a budget of at least one step.
class Gate {
 public:
  Gate(const __u64& task_word, const GateSettings& settings);

  shim_gate_verdict wait(std::int64_t timeout_ns) {
    if (settings_.policy == SHIM_GATE_IDLE_ONLY && !is_service(task())) return SHIM_GATE_IDLE;
    return wait_slowly(timeout_ns);
  }

 private:
  [[nodiscard]] __u64 task() const { return __atomic_load_n(&task_word_, __ATOMIC_RELAXED); }
  [[nodiscard]] bool is_service(__u64 task) const {
    return settings_.service_pid == 0 ? task != 0
                                      : static_cast<pid_t>(task >> 32) == settings_.service_pid;
  }

  shim_gate_verdict wait_slowly(std::int64_t timeout_ns);
  std::optional<shim_gate_verdict> try_to_pass(__u64 task, std::int64_t spent_ns);
  void rest(__u64 task, std::int64_t waited_ns, std::int64_t left_ns) const;

  const __u64& task_word_;
  GateSettings settings_;
  std::optional<ServiceRequests> requests_;
  std::int64_t period_left_ns_;
  std::int64_t passed_ns_ = 0;  // 0 unless the last verdict let the job work
  std::int64_t step_ns_ = 0;
};

}  // namespace shim
