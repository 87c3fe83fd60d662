// Between libshimobserve.so and the plug-in that starts a publisher for it. The plug-in's file name
// holds the version, so the two always match. It exists so that only a program that asks what a CPU
// is doing loads libbpf.
#pragma once

#include <shim_abi.h>

#include <array>

namespace shim {

struct PluginPublisher {
  void* owner = nullptr;
  void (*close)(void* owner) = nullptr;
  const shim_cpu* words = nullptr;  // CPU 0's
  std::size_t stride = 0;           // bytes from one CPU's to the next
  int cpu_count = 0;
  const char* source = nullptr;
  std::array<char, 1'024> error{};  // if there is no owner
};

}  // namespace shim

extern "C" __attribute__((visibility("default"))) void shim_plugin_open(
    const char* source, bool with_syscalls, shim::PluginPublisher* publisher) noexcept;
