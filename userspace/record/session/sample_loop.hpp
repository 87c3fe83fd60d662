#pragma once

#include <shim_abi.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "record/session/options.hpp"
#include "record/session/sample_queue.hpp"
#include "record/session/tick_clock.hpp"
#include "record/tags/spin_hook.hpp"
#include "system/pmu/pinned_counter.hpp"
#include "system/pmu/sibling_counters.hpp"

namespace shim {

// The observer has stalled if it is this much later than its period explains.
inline constexpr std::int64_t kStallNs = 10 * kMicrosecond;

// SHIM's method: spin, and read the clock, our own counters and the observed CPUs' words.
class SampleLoop {
 public:
  struct Setup {
    std::vector<const shim_cpu*> words;  // of each observed CPU
    std::size_t published_counters = 0;
    bool follow_syscalls = true;  // false: ignore the syscall word, which others may keep live
    SamplingOptions options;
    // An entry's `own` holds the totals of `counters`, and then those of `sibling`, if any.
    const ThreadCounters* counters = nullptr;
    SiblingCounters* sibling = nullptr;
    SpinHook* hook = nullptr;
  };

  SampleLoop(const Setup& setup, const TickClock& clock, SampleQueue& queue);

  // Until stop(), on the thread that made the counters. No allocation, lock or formatting, and no
  // syscall unless a counter can only be read by one.
  void run() noexcept;

  // These are for another thread.
  [[nodiscard]] bool has_counters() const noexcept { return has_counters_; }
  void stop() noexcept { stop_.store(true, std::memory_order_relaxed); }
  // Every change up to these ticks is in the queue. 0 until the loop has begun.
  [[nodiscard]] std::uint64_t progress() const noexcept {
    return progress_.load(std::memory_order_acquire);
  }

 private:
  struct Reading {
    std::uint64_t begin = 0;  // ticks before the counters were read
    std::uint64_t end = 0;    // and after
    std::array<std::int64_t, 2 * SHIM_MAX_COUNTERS> own{};
  };

  struct Observed {
    const shim_cpu* live = nullptr;
    Words words;                     // as last queued
    std::uint64_t queued_index = 0;  // of the last sample that is in the queue
    std::uint64_t queued_ticks = 0;
    std::array<__u64, SHIM_MAX_COUNTERS> counts{};
    bool changed = false;
  };

  template <bool kCounters>
  void spin() noexcept;
  void read_counters(Reading& reading) noexcept;
  [[nodiscard]] bool has_changed(const Observed& cpu) const noexcept;
  [[nodiscard]] bool is_skewed(const Reading& before, const Reading& now) const noexcept;
  std::uint64_t next_pause() noexcept;
  void keep_lines_shared() const noexcept;
  bool queue_sample(std::uint64_t index, const Reading& before, const Reading& now, Quality quality,
                    bool closing) noexcept;
  void queue_span(Observed& cpu, std::uint64_t index, const Reading& reading,
                  Quality quality) noexcept;
  void reread(Observed& cpu) const noexcept;

  Setup setup_;
  SampleQueue* queue_;
  std::vector<Observed> cpus_;
  std::uint64_t state_mask_;
  std::uint64_t period_ticks_;
  std::uint64_t stall_ticks_;
  std::uint64_t check_ticks_;
  std::uint64_t longest_run_ticks_;
  std::uint64_t random_ = 0x2015'2016;
  std::uint64_t position_ = 0;
  bool keeps_lines_shared_;
  bool has_counters_ = false;
  alignas(128) std::atomic<bool> stop_ = false;
  std::atomic<std::uint64_t> progress_ = 0;
};

}  // namespace shim
