#pragma once

#include <shim_abi.h>

#include <cstddef>

#include "library/harvest/plugin_abi.hpp"
#include "shimobserve/cpus.h"

namespace shim {

// The task and syscall that each CPU is in now, from a publisher that has no ring buffers.
class CpuWords {
 public:
  CpuWords(const char* source, bool with_syscalls);
  CpuWords(const CpuWords&) = delete;
  CpuWords& operator=(const CpuWords&) = delete;
  ~CpuWords() { publisher_.close(publisher_.owner); }

  [[nodiscard]] bool has(int cpu) const noexcept { return cpu >= 0 && cpu < publisher_.cpu_count; }
  [[nodiscard]] const shim_cpu& of(int cpu) const noexcept {
    const auto* first = reinterpret_cast<const std::byte*>(publisher_.words);
    return *reinterpret_cast<const shim_cpu*>(first + cpu * publisher_.stride);
  }
  [[nodiscard]] shim_cpu_activity activity(int cpu) const noexcept;
  [[nodiscard]] const char* source() const noexcept { return publisher_.source; }

 private:
  PluginPublisher publisher_;
  bool with_syscalls_;
};

}  // namespace shim
