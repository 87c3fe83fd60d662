#include "record/publisher/ring_reader.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/error.hpp"

namespace shim {
namespace {

// Each look at the head costs the publisher a cache miss, so copy much at a time.
constexpr std::uint64_t kCopyBytes = 64 * 1024;

std::uint64_t block_start(std::uint64_t position) { return position - position % SHIM_BLOCK_BYTES; }

Error ring_damaged() {
  return {"the ring was overwritten by something other than its publisher",
          "see that nothing else writes to the reserved memory"};
}

}  // namespace

RingReader::RingReader(const shim_cpu& cpu, const std::byte* ring, std::uint64_t ring_bytes,
                       std::size_t counter_count)
    : cpu_(&cpu),
      ring_(ring),
      ring_bytes_(ring_bytes),
      counter_count_(counter_count),
      // The spare block keeps even a damaged last record inside the copy.
      copy_((kCopyBytes + SHIM_BLOCK_BYTES) / sizeof(__u64)) {}

bool RingReader::copy_intact() {
  const std::uint64_t start = block_start(position_);
  const std::uint64_t before = head();
  if (before <= position_) throw ring_damaged();
  const std::uint64_t to_ring_end = ring_bytes_ - start % ring_bytes_;
  copy_start_ = position_;
  copy_end_ = std::min(before, start + std::min(kCopyBytes, to_ring_end));
  std::memcpy(copy_.data(), ring_ + position_ % ring_bytes_, copy_end_ - copy_start_);
  // If the copy saw a byte of a later lap, the load below sees the head that announced that lap.
  // Pairs with the barrier in shim_open_block().
  std::atomic_thread_fence(std::memory_order_acquire);
  return block_start(head()) < start + ring_bytes_;
}

const Transition* RingReader::seek() {
  bool overtaken = false;
  while (position_ >= copy_end_ && !copy_intact()) {
    // Leave the publisher some room, or it overtakes us again at once.
    const std::uint64_t room = block_start(ring_bytes_ / 8) + SHIM_BLOCK_BYTES;
    position_ = block_start(head()) - ring_bytes_ + room;
    copy_end_ = 0;
    overtaken = true;
  }
  decode();
  if (position_ % SHIM_BLOCK_BYTES != 0) return &next_;

  const std::uint64_t events = next_.detail->events;
  if (next_.record->kind != SHIM_KEYFRAME || (overtaken ? events <= events_ : events != events_)) {
    throw ring_damaged();
  }
  if (overtaken) {
    next_.missed = static_cast<std::int64_t>(events - events_);
    events_ = events;
    return &next_;
  }
  // A keyframe is published together with the record after it.
  pop();
  return decode();
}

}  // namespace shim
