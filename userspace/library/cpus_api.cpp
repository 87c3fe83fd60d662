#include "shimobserve/cpus.h"

#include "base/error.hpp"
#include "library/c_boundary.hpp"
#include "library/harvest/cpu_words.hpp"
#include "library/harvest/gate.hpp"

struct shim_cpus : shim::CpuWords {
  using CpuWords::CpuWords;
};

struct shim_gate : shim::Gate {
  using Gate::Gate;
};

shim_cpus* shim_cpus_open(const char* source, unsigned flags) {
  return shim::at_c_boundary<shim_cpus*>(nullptr, [&] {
    if (flags > SHIM_CPUS_SYSCALLS)
      throw shim::Error("unknown flags", "give 0 or SHIM_CPUS_SYSCALLS");
    return new shim_cpus(source, flags == SHIM_CPUS_SYSCALLS);
  });
}

void shim_cpus_close(shim_cpus* cpus) { delete cpus; }

const char* shim_cpus_source(const shim_cpus* cpus) {
  return cpus != nullptr ? cpus->source() : "";
}

int shim_cpus_read(const shim_cpus* cpus, int cpu, shim_cpu_activity* activity) {
  if (cpus == nullptr || !cpus->has(cpu)) {
    shim::set_last_error("there is no such CPU; give an open handle and a CPU of this machine");
    return -1;
  }
  *activity = cpus->activity(cpu);
  return 0;
}

shim_gate* shim_gate_open(const shim_cpus* cpus, int paired_cpu, shim_gate_policy policy,
                          std::int64_t budget_ns, std::int32_t service_pid) {
  return shim::at_c_boundary<shim_gate*>(nullptr, [&] {
    if (cpus == nullptr) throw shim::Error("the gate has no CPUs", "call shim_cpus_open first");
    const auto settings =
        shim::resolve_settings({paired_cpu, policy, budget_ns, service_pid}, *cpus);
    return new shim_gate(cpus->of(settings.paired_cpu).task, settings);
  });
}

void shim_gate_close(shim_gate* gate) { delete gate; }

shim_gate_verdict shim_gate_wait(shim_gate* gate, std::int64_t timeout_ns) {
  return shim::at_c_boundary(SHIM_GATE_FAILED, [&] {
    if (gate == nullptr) throw shim::Error("there is no gate", "call shim_gate_open first");
    const shim_gate_verdict verdict = gate->wait(timeout_ns);
    if (verdict == SHIM_GATE_FAILED) {
      shim::set_last_error("this thread runs on the paired CPU; pin it to another");
    }
    return verdict;
  });
}
