// A PMU is trusted only after it has counted a loop of known length.
#pragma once

#include <cstdint>
#include <string>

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

struct PmuSelfTest {
  enum class Verdict : std::uint8_t { good, unavailable, counts_nothing, miscounts };

  Verdict verdict = Verdict::unavailable;
  bool direct_reads = false;  // rdpmc, or arm64's register read, is allowed and agrees with read(2)
  std::string finding;        // one line: what was counted, or why nothing was
  std::string remedy;         // empty if all is well
};

// Counts user-mode instructions on the calling thread, for a few milliseconds.
PmuSelfTest run_pmu_self_test();

// The verdict on a loop of `expected` instructions. `direct` is negative if there was no such read.
PmuSelfTest judge_pmu(std::int64_t expected, std::int64_t through_kernel, std::int64_t direct);

// Whether hardware events open and run here and yet stay at 0, as under some hypervisors. The test
// is brief and runs once.
bool pmu_counts_nothing();

}  // namespace shim
