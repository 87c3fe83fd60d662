#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/cpu_list.hpp"
#include "model/row.hpp"
#include "system/host/affinity.hpp"

namespace shim {

// Where an online CPU sits in the machine. Both lists include the CPU itself.
struct CpuPlace {
  CpuList siblings;          // its SMT core
  CpuList last_level_cache;  // the CPUs that share it
  int node = kNoId;
  bool efficiency_core = false;  // of the slower kind, on a hybrid machine
};

struct Topology {
  CpuList possible;
  CpuList present;
  CpuList online;
  CpuList isolated;                // by isolcpus, nohz_full or an isolated cpuset partition
  CpuList allowed;                 // what our cpuset lets us pin to
  CpuList inherited;               // the affinity that we were started with
  std::map<int, CpuPlace> places;  // of each online CPU
};

// `root` holds the "sys" folder.
Topology read_topology(const std::string& root = "/", const CpuList& allowed = allowed_cpus(),
                       const CpuList& inherited = inherited_cpus());

CpuList online_cpus();

// "3", "2-5,7" or "all". Throws if a CPU does not exist or is offline; `what` names the flag.
CpuList parse_observed_cpus(std::string_view text, const Topology& topology,
                            std::string_view what = "--cpu");

// Throws if the cpuset forbids one of `cpus`. `what` is what would run there: "the observer".
void require_allowed(const CpuList& cpus, const Topology& topology, std::string_view what);

// The SMT cores that hold one of `cpus` and another CPU, as in RecordingInfo::siblings.
std::vector<CpuList> shared_cores(const Topology& topology, const CpuList& cpus);

}  // namespace shim
