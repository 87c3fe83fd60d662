#include "system/host/cgroup.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"

namespace shim {
namespace {

namespace fs = std::filesystem;

// Version 1's cpu hierarchy if it is mounted, and otherwise version 2's.
fs::path cpu_hierarchy(const std::string& root) {
  const fs::path mounts = fs::path(root) / "sys/fs/cgroup";
  std::error_code error;
  if (fs::exists(mounts / "cgroup.procs", error)) return fs::canonical(mounts, error);
  for (const char* name : {"cpu", "unified"}) {
    if (fs::exists(mounts / name / "cgroup.procs", error))
      return fs::canonical(mounts / name, error);
  }
  throw Error("no cgroup hierarchy for CPU time is mounted at /sys/fs/cgroup",
              "run mount -t cgroup2 none /sys/fs/cgroup, or give --pid");
}

}  // namespace

std::string resolve_cgroup(std::string_view text, const std::string& root) {
  if (text.empty()) {
    throw usage_error("--cgroup is empty", "give a path such as system.slice/nginx.service");
  }
  const fs::path hierarchy = cpu_hierarchy(root);
  const bool is_folder = (std::string(text) + "/").starts_with("/sys/fs/cgroup/");
  std::error_code error;
  const fs::path folder = fs::canonical(
      (is_folder ? fs::path(root) : hierarchy) / fs::path(text).relative_path(), error);
  if (error || !fs::exists(folder / "cgroup.procs", error)) {
    throw Error(fmt::format("there is no cgroup {}", printable(text)),
                fmt::format("give a folder under {}; /proc/PID/cgroup names a process's",
                            hierarchy.string()));
  }
  const fs::path name = folder.lexically_relative(hierarchy);
  if (*name.begin() == "..") {
    throw Error(fmt::format("{} is not in the hierarchy that controls CPU time", printable(text)),
                fmt::format("give a folder under {}", hierarchy.string()));
  }
  return name == "." ? "/" : "/" + name.string();
}

std::string cgroup_folder(std::string_view name, const std::string& root) {
  return cpu_hierarchy(root).string() + std::string(name);
}

}  // namespace shim
