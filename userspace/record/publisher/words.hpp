#pragma once

#include <shim_abi.h>

#include <atomic>
#include <cstdint>
#include <span>

#include "record/publisher/transition.hpp"

namespace shim {

// One word that a publisher may be changing.
template <typename Word>
Word load_word(const Word& word) noexcept {
  return __atomic_load_n(&word, __ATOMIC_RELAXED);
}

// One try at reading a CPU's words and counts as one state; false if the publisher was changing
// them. The fences pair with the barriers in shim_publish_words().
inline bool read_words(const shim_cpu& cpu, Words& words, std::span<__u64> counts) noexcept {
  words.sequence = __atomic_load_n(&cpu.sequence, __ATOMIC_ACQUIRE);
  words.state = load_word(cpu.state);
  words.head = load_word(cpu.head);
  words.irq = load_word(cpu.irq);
  words.softirq = load_word(cpu.softirq);
  for (std::size_t i = 0; i < counts.size(); ++i) counts[i] = load_word(cpu.counts[i]);
  std::atomic_thread_fence(std::memory_order_acquire);
  return words.sequence % 2 == 0 && words.sequence == load_word(cpu.sequence);
}

}  // namespace shim
