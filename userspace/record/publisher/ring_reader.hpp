#pragma once

#include <shim_abi.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "record/publisher/transition.hpp"

namespace shim {

// Reads one CPU's ring, which its publisher overwrites without looking. What it hands out is a
// copy that is known not to be torn, and what was overwritten first is counted exactly.
class RingReader {
 public:
  RingReader(const shim_cpu& cpu, const std::byte* ring, std::uint64_t ring_bytes,
             std::size_t counter_count);

  // The position that the publisher has reached. Pairs with the barriers in shim_commit().
  [[nodiscard]] std::uint64_t head() const noexcept {
    return __atomic_load_n(&cpu_->head, __ATOMIC_ACQUIRE);
  }
  [[nodiscard]] std::uint64_t position() const noexcept { return position_; }

  // The next record before position `limit`, or null; after an overrun it may lie beyond. The
  // keyframes in between are passed over. Valid until pop().
  const Transition* peek(std::uint64_t limit) {
    if (position_ >= limit && !peeked_) return nullptr;
    // Most records are in the copy already, and do not begin a block.
    if (!peeked_ && (position_ >= copy_end_ || position_ % SHIM_BLOCK_BYTES == 0)) return seek();
    return peeked_ ? &next_ : decode();
  }

  void pop() noexcept {
    if (next_.record->kind != SHIM_KEYFRAME) ++events_;
    position_ = shim_next_position(position_, next_.record->kind, counter_count_);
    next_.missed = 0;
    peeked_ = false;
  }

 private:
  const Transition* decode() noexcept {
    const __u64* words = &copy_[(position_ - copy_start_) / sizeof(__u64)];
    next_.record = reinterpret_cast<const shim_record*>(words);
    next_.counts = words + sizeof(shim_record) / sizeof(__u64);
    next_.detail = reinterpret_cast<const shim_detail*>(next_.counts + counter_count_);
    peeked_ = true;
    return &next_;
  }

  const Transition* seek();
  bool copy_intact();

  const shim_cpu* cpu_;
  const std::byte* ring_;
  std::uint64_t ring_bytes_;
  std::uint32_t counter_count_;

  std::uint64_t position_ = 0;
  std::uint64_t events_ = 0;  // before position_
  std::vector<__u64> copy_;   // of the positions from copy_start_ to copy_end_
  std::uint64_t copy_start_ = 0;
  std::uint64_t copy_end_ = 0;
  Transition next_;
  bool peeked_ = false;
};

}  // namespace shim
