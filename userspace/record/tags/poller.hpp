#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>
#include <vector>

#include "record/tags/spin_hook.hpp"
#include "record/tags/tag_memory.hpp"

namespace shim {

// A slot or a counter as it was read, having changed at some time from earliest_ns to latest_ns.
struct Observation {
  std::int64_t earliest_ns = 0;
  std::int64_t latest_ns = 0;
  std::uint64_t state = 0;
  std::uint64_t value = 0;  // the tag, or the counter
  std::int32_t tid = 0;
  std::uint32_t index = 0;
  bool is_counter = false;
};

// False if the slot changed during every attempt to read it.
bool read_slot(const tag_abi::Slot& slot, Observation& observation) noexcept;

// Polls one process's slots and counters, and queues what has changed. One thread calls poll(), and
// one, which may be the same, calls take().
class PolledMemory {
 public:
  static constexpr std::uint32_t kMostSlots = 256;

  PolledMemory(std::shared_ptr<const TagMemory> memory, std::int64_t known_until_ns,
               std::size_t capacity);

  // `now_ns` is a time that has just passed, and is updated if this reads the clock.
  void poll(std::int64_t& now_ns) noexcept;

  // Every change from before this time can be taken.
  [[nodiscard]] std::int64_t polled_until_ns() const noexcept {
    return polled_until_ns_.load(std::memory_order_acquire);
  }
  [[nodiscard]] std::size_t waiting() const noexcept {
    return head_.load(std::memory_order_acquire) - tail_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  // Requires waiting() > 0.
  Observation take() noexcept;

 private:
  bool push(const Observation& observation) noexcept;
  void poll_counters(std::int64_t now_ns) noexcept;

  std::shared_ptr<const TagMemory> memory_;
  std::size_t capacity_;  // a power of two
  Mapping queue_;         // of Observation
  std::array<std::uint64_t, kMostSlots> states_{};
  std::array<std::int64_t, kMostSlots> behind_since_ns_{};  // 0 unless a change is yet to be queued
  std::array<std::optional<std::int64_t>, tag_abi::kCounters> counters_{};
  std::int64_t last_poll_ns_;
  std::int64_t counters_read_ns_;
  std::atomic<std::int64_t> polled_until_ns_;
  std::atomic<std::size_t> head_ = 0;
  alignas(64) std::atomic<std::size_t> tail_ = 0;
};

// Polls a set of processes that another thread may replace, and never waits for that thread.
class Poller final : public SpinHook {
 public:
  using Memories = std::vector<std::shared_ptr<PolledMemory>>;

  void poll() noexcept override;
  void set_memories(Memories memories);
  // The CPU time of the thread that calls poll(). Empty before its first call and after its exit.
  [[nodiscard]] std::optional<std::int64_t> cpu_time_ns() const;

 private:
  std::atomic<clockid_t> cpu_clock_ = CLOCK_REALTIME;  // that value until poll() is called
  std::atomic<const Memories*> wanted_ = nullptr;
  std::atomic<const Memories*> in_use_ = nullptr;
  std::vector<std::unique_ptr<const Memories>> kept_;  // the wanted set, and the one in use
};

}  // namespace shim
