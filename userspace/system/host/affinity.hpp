#pragma once

#include <sys/types.h>

#include "base/cpu_list.hpp"

namespace shim {

// The affinity that this program had when it was loaded, whatever it has pinned since.
const CpuList& inherited_cpus();

// The CPUs that our cpuset lets us pin to, which may be more than we inherited.
CpuList allowed_cpus();

// These two throw if the kernel accepts none of `cpus`.
void pin_this_thread(const CpuList& cpus);
void pin_thread(pid_t tid, const CpuList& cpus);

// Whether a thread may run only on `cpus`, as one that is gone may.
bool is_confined_to(pid_t tid, const CpuList& cpus);

// The online CPUs that any of the process's threads may use. Throws if there is no such process.
CpuList cpus_of_process(pid_t pid);

}  // namespace shim
