#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "record/tags/spin_hook.hpp"
#include "record/tags/tag_memory.hpp"

namespace shim {

// A slot or a counter as it was read, having changed at some time from earliest_ns to latest_ns.
struct Sighting {
  std::int64_t earliest_ns = 0;
  std::int64_t latest_ns = 0;
  std::uint64_t state = 0;
  std::uint64_t value = 0;  // the tag, or the counter
  std::int32_t tid = 0;
  std::uint32_t index = 0;
  bool is_counter = false;
};

// False if the thread kept changing the slot under us.
bool read_slot(const tag_abi::Slot& slot, Sighting& sighting) noexcept;

// Polls one process's slots and counters. One thread sweeps, and one, which may be the same, takes.
class Watch {
 public:
  static constexpr std::uint32_t kMostSlots = 256;

  Watch(std::shared_ptr<const TagMemory> memory, std::int64_t known_until_ns, std::size_t capacity);

  // `now_ns` is a time that has just passed, and is moved on if the sweep reads the clock.
  void sweep(std::int64_t& now_ns) noexcept;

  // Every change from before this time can be taken.
  [[nodiscard]] std::int64_t swept_ns() const noexcept {
    return swept_ns_.load(std::memory_order_acquire);
  }
  [[nodiscard]] std::size_t waiting() const noexcept {
    return head_.load(std::memory_order_acquire) - tail_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  // Only while some are waiting.
  Sighting take() noexcept;

 private:
  bool push(const Sighting& sighting) noexcept;
  void sweep_counters(std::int64_t now_ns) noexcept;

  std::shared_ptr<const TagMemory> memory_;
  std::size_t capacity_;  // a power of two
  Mapping queue_;         // of Sighting
  std::array<std::uint64_t, kMostSlots> states_{};
  std::array<std::int64_t, kMostSlots> behind_since_ns_{};  // 0 unless a change is yet to be queued
  std::array<std::optional<std::int64_t>, tag_abi::kCounters> counters_{};
  std::int64_t last_sweep_ns_;
  std::int64_t counters_read_ns_;
  std::atomic<std::int64_t> swept_ns_;
  std::atomic<std::size_t> head_ = 0;
  alignas(64) std::atomic<std::size_t> tail_ = 0;
};

// Sweeps a set of watches that another thread may replace, and never waits for that thread.
class Poller final : public SpinHook {
 public:
  using Watches = std::vector<std::shared_ptr<Watch>>;

  void poll() noexcept override;
  void watch(Watches watches);

 private:
  std::atomic<const Watches*> wanted_ = nullptr;
  std::atomic<const Watches*> in_use_ = nullptr;
  std::vector<std::unique_ptr<const Watches>> kept_;  // the wanted set, and the one in use
};

}  // namespace shim
