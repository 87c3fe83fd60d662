#include "library/harvest/light_wait.hpp"

#include "base/clock.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace shim {

#if defined(__x86_64__)

namespace {

constexpr unsigned kLightWaitTicks = 4'096;  // a microsecond or two

bool has_feature(unsigned leaf, unsigned ecx_bit) {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid_count(leaf, 0, &eax, &ebx, &ecx, &edx) != 0 && (ecx >> ecx_bit & 1) != 0;
}

// Intel. C0.2, the state that leaves the sibling the most.
__attribute__((target("waitpkg"))) void wait_with_umwait(const __u64& word, __u64 seen) {
  __builtin_ia32_umonitor(const_cast<__u64*>(&word));
  if (__atomic_load_n(&word, __ATOMIC_RELAXED) != seen) return;
  const std::uint64_t deadline = read_ticks() + kLightWaitTicks;
  asm volatile("umwait %0" ::"r"(0), "a"(static_cast<unsigned>(deadline)),
               "d"(static_cast<unsigned>(deadline >> 32))
               : "cc", "memory");
}

// AMD. ECX 2 turns the timer on, and EAX 0xf0 asks for no sleep state, which would wake slowly.
void wait_with_mwaitx(const __u64& word, __u64 seen) {
  asm volatile("monitorx" ::"a"(&word), "c"(0), "d"(0) : "memory");
  if (__atomic_load_n(&word, __ATOMIC_RELAXED) != seen) return;
  asm volatile("mwaitx" ::"a"(0xf0), "b"(kLightWaitTicks), "c"(2) : "memory");
}

}  // namespace

void wait_lightly(const __u64& word, __u64 seen, bool /*is_brief*/) noexcept {
  static const bool has_umwait = has_feature(7, 5);
  static const bool has_mwaitx = has_feature(0x8000'0001, 29);
  if (has_umwait) return wait_with_umwait(word, seen);
  if (has_mwaitx) return wait_with_mwaitx(word, seen);
  for (int count = 0; count < 4; ++count) cpu_relax();
}

#else

// A store to the word ends the wait, and so does the kernel's event stream, every 100 us. The first
// wfe only clears an event left over from before.
void wait_lightly(const __u64& word, __u64 seen, bool is_brief) noexcept {
  if (is_brief) return cpu_relax();
  __u64 now = 0;
  asm volatile("sevl; wfe; ldxr %0, %1" : "=r"(now) : "Q"(word) : "memory");
  if (now == seen) asm volatile("wfe" ::: "memory");
}

#endif

}  // namespace shim
