#include "record/session/sample_loop.hpp"

#include <algorithm>
#include <limits>

#include "base/clock.hpp"
#include "record/publisher/words.hpp"

namespace shim {

static_assert(kNotCounted == kUnknown, "readings go into rows as they are");

SampleLoop::SampleLoop(const Setup& setup, const TickClock& clock, SampleQueue& queue)
    : setup_(setup),
      queue_(&queue),
      state_mask_(setup.follow_syscalls ? ~0ULL : 0),
      period_ticks_(clock.ticks_in(setup.options.period_ns)),
      stall_ticks_(clock.ticks_in(kStallNs)),
      check_ticks_(setup.options.raw ? 0 : clock.ticks_in(kMillisecond)),
      // Rows must reach the file within a second.
      longest_run_ticks_(setup.options.raw ? 0 : clock.ticks_in(250 * kMillisecond)),
      // The error falls as the period grows, and whoever asks for a long one wants few cache
      // misses.
      keeps_lines_shared_(setup.follow_syscalls && setup.options.period_ns <= 2 * kMicrosecond),
      has_counters_(setup.sibling != nullptr) {
  for (const shim_cpu* words : setup.words) cpus_.push_back({.live = words});
  for (std::size_t i = 0; i < setup.counters->size(); ++i) {
    if (!setup.counters->origin(i).empty()) has_counters_ = true;
  }
}

void SampleLoop::read_counters(Reading& reading) noexcept {
  const std::size_t count = setup_.counters->size();
  instruction_fence();
  reading.begin = read_ticks();
  instruction_fence();
  setup_.counters->read({reading.own.data(), count});
  if (setup_.sibling != nullptr) setup_.sibling->read({reading.own.data() + count, count});
  instruction_fence();
  reading.end = read_ticks();
  // A changed word is a cache miss, which must not start between the stamps.
  instruction_fence();
}

bool SampleLoop::has_changed(const Observed& cpu) const noexcept {
  return (((load_word(cpu.live->state) ^ cpu.words.state) & state_mask_) |
          (load_word(cpu.live->sequence) ^ cpu.words.sequence)) != 0;
}

// The counts between two readings cover the time between them only if both took equally long.
bool SampleLoop::is_skewed(const Reading& before, const Reading& now) const noexcept {
  const auto begins = static_cast<double>(static_cast<std::int64_t>(now.begin - before.begin));
  const auto ends = static_cast<double>(static_cast<std::int64_t>(now.end - before.end));
  return ends < begins * setup_.options.cpc_low || ends > begins * setup_.options.cpc_high;
}

// From half the period to one and a half, so that a periodic program cannot hide between samples.
std::uint64_t SampleLoop::next_pause() noexcept {
  random_ = random_ * 6364136223846793005ULL + 1442695040888963407ULL;
  return period_ticks_ / 2 + (period_ticks_ * (random_ >> 48) >> 16);
}

// A store to a cache line that we share becomes visible only when the observed CPU has won the line
// back, but its next store is visible at once. If only samples read the line, a state that lies
// between two such stores would look too short by that delay, and the state after it too long.
// Reading the line all through the pause delays every store alike.
void SampleLoop::keep_lines_shared() const noexcept {
  for (const Observed& cpu : cpus_) (void)load_word(cpu.live->state);
}

// If the publisher is held up in the middle of a change, the old words stand for now.
void SampleLoop::reread(Observed& cpu) const noexcept {
  Words words;
  std::array<__u64, SHIM_MAX_COUNTERS> counts;  // NOLINT(*-member-init): filled before use
  for (int attempt = 0; attempt < 8; ++attempt) {
    if (read_words(*cpu.live, words, {counts.data(), setup_.published_counters})) {
      cpu.words = words;
      std::copy_n(counts.begin(), setup_.published_counters, cpu.counts.begin());
      return;
    }
  }
}

void SampleLoop::queue_span(Observed& cpu, std::uint64_t index, const Reading& reading,
                            Quality quality) noexcept {
  queue_->entry(position_) = {reading.begin,
                              reading.end,
                              cpu.words,
                              static_cast<std::uint32_t>(index - cpu.queued_index),
                              static_cast<std::uint16_t>(&cpu - cpus_.data()),
                              quality};
  const std::span<std::int64_t> own = queue_->own(position_);
  std::copy_n(reading.own.begin(), own.size(), own.begin());
  std::copy_n(cpu.counts.begin(), setup_.published_counters, queue_->counts(position_).begin());
  ++position_;
  cpu.queued_index = index;
  cpu.queued_ticks = reading.begin;
}

// Queues sample `index` for each CPU whose run of trusted samples it ends. False if there is no
// room.
bool SampleLoop::queue_sample(std::uint64_t index, const Reading& before, const Reading& now,
                              Quality quality, bool closing) noexcept {
  if (!queue_->has_room(position_ + 2 * cpus_.size())) return false;
  const bool trusted = quality == Quality::sampled;
  for (Observed& cpu : cpus_) {
    cpu.changed = has_changed(cpu);
    if ((cpu.changed || !trusted) && cpu.queued_index + 1 < index) {
      queue_span(cpu, index - 1, before, Quality::sampled);
    }
  }
  const std::uint64_t first = position_;
  for (Observed& cpu : cpus_) {
    const bool long_run = now.begin - cpu.queued_ticks >= longest_run_ticks_;
    if (!cpu.changed && trusted && !long_run && !closing) continue;
    if (position_ != first) queue_->entry(position_ - 1).more = true;
    if (cpu.changed) reread(cpu);
    queue_span(cpu, index, now,
               cpu.changed && quality != Quality::stalled ? Quality::mixed : quality);
  }
  queue_->publish(position_);
  return true;
}

template <bool kCounters>
void SampleLoop::spin() noexcept {
  std::array<Reading, 2> readings;
  for (Reading& reading : readings) reading.own.fill(kUnknown);
  Reading* before = &readings[0];
  Reading* now = &readings[1];
  SpinHook* const hook = setup_.hook;
  const bool waits = period_ticks_ != 0 || hook != nullptr;
  // The first sample ends a stall: the time since the publisher started.
  std::uint64_t last_ticks = 0;
  std::uint64_t check_at = 0;
  std::uint64_t due = 0;

  for (std::uint64_t index = 1;; ++index) {
    std::uint64_t ticks = 0;
    if (waits) {
      do {
        if (hook != nullptr) hook->poll();
        if (keeps_lines_shared_) keep_lines_shared();
        ticks = read_ticks();
      } while (due - ticks < stall_ticks_ && !stop_.load(std::memory_order_relaxed));
      due = ticks + next_pause();
    } else if (!kCounters) {
      ticks = read_ticks();
    }
    bool skewed = false;
    if constexpr (kCounters) {
      read_counters(*now);
      ticks = now->end;
      skewed = is_skewed(*before, *now);
    }
    const bool stalled = ticks - last_ticks > stall_ticks_;
    bool eventful = stalled || skewed || ticks >= check_at;
    for (const Observed& cpu : cpus_) eventful |= has_changed(cpu);

    if (eventful) [[unlikely]] {
      if constexpr (!kCounters) {
        before->begin = before->end = last_ticks;
        now->begin = now->end = ticks;
      }
      const bool closing = stop_.load(std::memory_order_relaxed);
      const Quality quality = stalled  ? Quality::stalled
                              : skewed ? Quality::skewed
                                       : Quality::sampled;
      if (!queue_sample(index, *before, *now, quality, closing)) {
        --index;  // as if it had not been taken
        continue;
      }
      if (closing) return;
      if (ticks >= check_at) {
        progress_.store(ticks, std::memory_order_release);
        check_at = ticks + check_ticks_;
      }
    }
    last_ticks = ticks;
    if constexpr (kCounters) std::swap(before, now);
  }
}

void SampleLoop::run() noexcept {
  // A stall is a gap well beyond the period, or beyond what a reading takes if that is longer.
  std::uint64_t reading_ticks = has_counters_ ? std::numeric_limits<std::uint64_t>::max() : 0;
  for (int attempt = 0; has_counters_ && attempt < 16; ++attempt) {
    Reading reading;
    read_counters(reading);
    reading_ticks = std::min(reading_ticks, reading.end - reading.begin);
  }
  stall_ticks_ += 3 * std::max(period_ticks_, reading_ticks);
  if (has_counters_) {
    spin<true>();
  } else {
    spin<false>();
  }
}

}  // namespace shim
