#pragma once

#include <string>
#include <string_view>

namespace shim {

// The name that /proc/PID/cgroup gives a cgroup in the hierarchy that controls CPU time, such as
// "/system.slice/nginx.service". `text` is that name, or the cgroup's folder. Throws if there is no
// such cgroup. `root` holds "sys".
std::string resolve_cgroup(std::string_view text, const std::string& root = "/");

// The folder of a cgroup that resolve_cgroup() has named.
std::string cgroup_folder(std::string_view name, const std::string& root = "/");

}  // namespace shim
