// The PMUs that the kernel describes under /sys/bus/event_source/devices.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "system/pmu/event.hpp"

namespace shim {

struct SysfsPmu {
  std::string name;
  std::string path;
  std::uint32_t type = 0;
  bool is_core = false;
  bool is_uncore = false;  // counts for a whole core, cache or package
  CpuList cpus;            // set only where there are several kinds of core

  [[nodiscard]] std::vector<std::string> event_names() const;
  [[nodiscard]] bool has_event(std::string_view event) const;
  [[nodiscard]] bool has_term(std::string_view term) const;
  // "event=0x3c,umask=0", an event's name, or both. Throws a usage error.
  [[nodiscard]] Encoding encode(std::string_view terms) const;
};

// Sorted by name.
std::vector<SysfsPmu> read_sysfs_pmus(const std::string& directory);

}  // namespace shim
