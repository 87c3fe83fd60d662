#pragma once

#include <cstdint>
#include <string>

#include "model/recording_info.hpp"

namespace shim {

// Fills in host, kernel, cpu_model and wall_offset_ns.
void describe_host(RecordingInfo& info);

// From /proc/cpuinfo under `root`; empty if it does not say.
std::string cpu_model(const std::string& root = "/");

// False only if the kernel says that it never preempts its own code.
bool kernel_may_preempt(const std::string& root = "/");

// The inode number of our PID namespace, or 0 for the machine's first. Throws without /proc.
std::uint32_t own_pid_namespace();

// How far our CLOCK_MONOTONIC is ahead of the kernel's: 0 outside a time namespace.
std::int64_t time_namespace_offset_ns(const std::string& root = "/");

}  // namespace shim
