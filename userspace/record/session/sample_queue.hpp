#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "model/row.hpp"
#include "record/publisher/transition.hpp"

namespace shim {

// Carries spans from the sample loop to the thread that makes rows of them. One thread on each
// side; neither waits, and all memory is touched up front.
class SampleQueue {
 public:
  struct Entry {
    std::uint64_t begin_ticks = 0;  // the stamps of the span's last sample
    std::uint64_t end_ticks = 0;
    Words words;
    std::uint32_t samples = 0;
    std::uint16_t cpu_index = 0;
    Quality quality = Quality::sampled;
    bool more = false;  // the next entry is another CPU's, from the same sample
  };

  SampleQueue(std::size_t counts, std::size_t own)
      : counts_width_(counts),
        own_width_(own),
        entries_(kCapacity),
        counts_(kCapacity * counts),
        own_(kCapacity * own) {}

  // Positions count up for ever.
  Entry& entry(std::uint64_t position) noexcept { return entries_[position % kCapacity]; }
  std::span<__u64> counts(std::uint64_t position) noexcept {
    return {counts_.data() + position % kCapacity * counts_width_, counts_width_};
  }
  std::span<std::int64_t> own(std::uint64_t position) noexcept {
    return {own_.data() + position % kCapacity * own_width_, own_width_};
  }

  // The loop's side: may it fill the entries before `end`? Then it publishes them.
  [[nodiscard]] bool has_room(std::uint64_t end) const noexcept {
    return end - tail_.load(std::memory_order_acquire) <= kCapacity;
  }
  void publish(std::uint64_t end) noexcept { head_.store(end, std::memory_order_release); }

  // The other side: it reads the entries before published(), and then gives them back.
  [[nodiscard]] std::uint64_t published() const noexcept {
    return head_.load(std::memory_order_acquire);
  }
  void release(std::uint64_t end) noexcept { tail_.store(end, std::memory_order_release); }

 private:
  static constexpr std::size_t kCapacity = 1 << 17;

  std::size_t counts_width_;
  std::size_t own_width_;
  std::vector<Entry> entries_;
  std::vector<__u64> counts_;
  std::vector<std::int64_t> own_;
  alignas(128) std::atomic<std::uint64_t> head_ = 0;
  alignas(128) std::atomic<std::uint64_t> tail_ = 0;
};

}  // namespace shim
