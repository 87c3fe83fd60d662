#pragma once

#include <shim_ring.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace shim {

// One record of a CPU's ring, with what follows it there. All of it is borrowed.
struct Transition {
  const shim_record* record = nullptr;
  const __u64* counts = nullptr;        // running totals, or SHIM_NO_COUNT; not an annotation's
  const shim_detail* detail = nullptr;  // if the record's kind carries one
  std::int64_t missed = 0;              // events overwritten before this one, which is a keyframe

  [[nodiscard]] std::int64_t time_ns() const noexcept {
    return static_cast<std::int64_t>(record->time_ns);
  }

  // An annotation's payload: at least as long as SHIM_KINDS says, and padded to whole words.
  [[nodiscard]] std::span<const std::byte> payload_bytes() const noexcept {
    return {reinterpret_cast<const std::byte*>(record + 1),
            std::size_t{record->words} * SHIM_WORD_BYTES - sizeof(shim_record)};
  }
  template <typename Payload>
  [[nodiscard]] const Payload& payload() const noexcept {
    return *reinterpret_cast<const Payload*>(record + 1);
  }
};

// One CPU's words at one instant.
struct Words {
  std::uint64_t state = 0;
  std::uint64_t head = 0;
  std::uint32_t sequence = 0;
  std::int32_t irq = SHIM_NO_IRQ;
  std::int32_t softirq = SHIM_NO_IRQ;

  bool operator==(const Words&) const = default;
};

}  // namespace shim
