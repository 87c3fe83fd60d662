#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "record/attribution/timeline.hpp"

namespace shim {

// The stretch of one CPU's time that ends at a sample: one sample long, or a run of trusted ones.
struct SampledSpan {
  std::int64_t end_ns = 0;
  std::uint32_t samples = 0;
  std::int32_t cpc = kNoId;
  Quality quality = Quality::sampled;
  Words words;                        // at its end
  std::span<const __u64> counts;      // the publisher's totals at its end
  std::span<const std::int64_t> own;  // the totals that the observer read itself
};

// Sample mode: one CPU's samples become rows. A row has the state that was seen at its start.
// Task switches come from the ring, and end rows exactly where they happened, so that time and
// counts stay with the right task even while the observer is away.
class SampleAttribution {
 public:
  static constexpr std::size_t kNoColumn = -1;

  // `own_columns` says which of a row's values each of SampledSpan::own feeds.
  SampleAttribution(const TimelineSettings& settings, int cpu,
                    std::vector<std::size_t> own_columns);

  // For each span: every record that its words cover, and then the span itself.
  void take(const Transition& transition, Quality span_quality);
  void take(const SampledSpan& span);

  Timeline& timeline() noexcept { return timeline_; }
  Row open_row(std::int64_t now_ns) { return timeline_.peek(timeline_.describe(), now_ns); }

 private:
  Row& describe(Quality quality);
  void see_state(std::uint64_t state);
  void see(const Words& words);
  void leave_interrupts() noexcept;
  void close_at_switch(const Transition& transition, Quality quality);
  void close_at_flush(const Transition& transition, Quality quality);

  Timeline timeline_;
  bool has_syscalls_;
  std::vector<std::size_t> own_columns_;
  std::vector<std::int64_t> own_totals_;
  std::int64_t lost_until_ns_ = 0;
  std::uint32_t sequence_ = 0;    // of the last publication whose counts were taken
  bool opened_by_record_ = true;  // and not by a sample
  std::uint32_t unshown_ = 0;     // the calls that no row has begun yet, as bits by State
};

}  // namespace shim
