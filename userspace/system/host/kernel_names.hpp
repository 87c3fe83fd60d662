#pragma once

#include <string>

namespace shim {

// Each of these gives the number as text where it knows no name. None is fast: keep the answers.

// As perf and strace show it. `compat` selects the 32-bit table: i386 or arm.
std::string syscall_name(int number, bool compat);

// The names of the handlers on that line: "virtio1-req.0". `root` holds "sys" and "proc".
std::string irq_name(int irq, const std::string& root = "/");

// "TIMER", "NET_RX".
std::string softirq_name(int vector, const std::string& root = "/");

}  // namespace shim
