#include "library/harvest/gate_settings.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <csignal>

#include "base/error.hpp"
#include "system/host/host_info.hpp"
#include "system/host/topology.hpp"

namespace shim {
namespace {

int sibling_of_this_thread() {
  std::array<cpu_set_t, 8> affinity{};  // room for the kernel's most CPUs
  const CpuList own{::sched_getcpu()};
  if (::sched_getaffinity(0, sizeof affinity, affinity.data()) != 0 ||
      CPU_COUNT_S(sizeof affinity, affinity.data()) != 1) {
    throw Error("this thread may run on several CPUs, so it has no one sibling",
                "pin it to one CPU, or name the paired CPU");
  }
  CpuList others = read_topology("/", own, own).places[own.front()].siblings;
  std::erase(others, own.front());
  if (others.size() != 1) {
    throw Error(fmt::format("CPU {} has {} SMT siblings", own.front(), others.size()),
                "name the paired CPU");
  }
  return others.front();
}

void check_policy(const GateSettings& settings) {
  const bool is_per_request = settings.policy == SHIM_GATE_BUDGET_PER_REQUEST;
  const bool has_budget = is_per_request || settings.policy == SHIM_GATE_BUDGET_PER_BUSY_PERIOD;
  if (!has_budget && settings.policy != SHIM_GATE_IDLE_ONLY) {
    throw Error("there is no such policy", "use one of shim_gate_policy");
  }
  if (has_budget ? settings.budget_ns <= 0 : settings.budget_ns != 0) {
    throw Error(fmt::format("a budget of {} ns does not go with this policy", settings.budget_ns),
                "give a positive one to a budget policy, and 0 to SHIM_GATE_IDLE_ONLY");
  }
  if (is_per_request && settings.service_pid == 0) {
    throw Error("a budget for each request needs the service's tags", "give its pid");
  }
}

void check_service(pid_t pid) {
  if (pid < 0 || (::kill(pid, 0) != 0 && errno == ESRCH)) {
    throw Error(fmt::format("there is no process {}", pid), "give the service's pid, or 0");
  }
  // The words hold other numbers than ours, and the gate would never close.
  if (own_pid_namespace() != 0) {
    throw Error("a service cannot be named from inside a PID namespace",
                "share the host's PID namespace, or give 0 to wait for every task");
  }
}

}  // namespace

GateSettings settle(GateSettings settings, const CpuWords& words) {
  check_policy(settings);
  if (settings.service_pid != 0) check_service(settings.service_pid);
  if (settings.paired_cpu == SHIM_GATE_SIBLING) settings.paired_cpu = sibling_of_this_thread();
  if (!words.has(settings.paired_cpu) || !contains(online_cpus(), settings.paired_cpu)) {
    throw Error(fmt::format("there is no online CPU {}", settings.paired_cpu),
                "name the CPU that the service is pinned to");
  }
  return settings;
}

}  // namespace shim
