#pragma once

#include <cstdint>

namespace shim {

// Retires `instructions` instructions, half of them branches. An even number, at least 2.
inline void run_known_loop(std::uint64_t instructions) noexcept {
  std::uint64_t rounds = instructions / 2;
#if defined(__x86_64__)
  asm volatile("1: dec %0\n jnz 1b" : "+r"(rounds) : : "cc", "memory");
#else
  asm volatile("1: subs %0, %0, #1\n b.ne 1b" : "+r"(rounds) : : "cc", "memory");
#endif
}

}  // namespace shim
