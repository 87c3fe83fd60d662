// What /proc and /sys/fs/cgroup say about tasks. Text that cannot be read is empty.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/recording_info.hpp"

namespace shim {

inline constexpr std::size_t kMaxCgroups = 16'384;
inline constexpr std::uint64_t kRootCgroupId = 1;

struct ProcessFacts {
  std::int32_t pid = kNoId;
  std::int32_t parent_pid = kNoId;
  std::string arguments;  // as arguments.hpp takes them
  std::string executable;
};

struct ThreadFacts {
  std::int32_t pid = kNoId;
  std::int32_t tid = kNoId;
  std::int32_t parent_pid = kNoId;
  std::string comm;
  std::string cgroup;
};

struct CgroupName {
  std::uint64_t id = 0;
  std::string path;
};

std::vector<std::int32_t> list_processes();

// Reading the arguments blocks for as long as somebody holds the process's mmap lock. parent_pid
// and executable are read only `with_origin`.
ProcessFacts read_process(std::int32_t pid, bool with_arguments, bool with_origin);

std::string read_thread_cgroup(std::int32_t pid, std::int32_t tid);
// The path in the hierarchy that controls CPU time, from the text of /proc/PID/cgroup.
std::string cpu_cgroup_in(std::string_view text);

// The live threads of a process and its descendants, without `left_out` and its descendants.
std::vector<ThreadFacts> threads_below_process(std::int32_t pid, std::int32_t left_out);
// The threads in these cgroups.
std::vector<ThreadFacts> threads_in_cgroups(const std::vector<CgroupName>& cgroups);

// A cgroup and those below it, at most kMaxCgroups. None if the hierarchy is not mounted.
std::vector<CgroupName> cgroups_below(const std::string& path);
// None if only a part of the hierarchy is mounted, as in a container without a cgroup namespace.
std::vector<CgroupName> all_cgroups();

bool in_first_cgroup_namespace();
// Tracepoints give paths from the first cgroup namespace's root. This gives the path from ours, or
// nothing if the cgroup is gone or out of our sight.
std::string path_in_own_namespace(const CgroupName& cgroup);

}  // namespace shim
