#include "record/attribution/sample_attribution.hpp"

#include <algorithm>

namespace shim {
namespace {

constexpr std::uint32_t bit_of(State state) { return 1U << static_cast<unsigned>(state); }

constexpr std::uint32_t kCallStates =
    bit_of(State::syscall) | bit_of(State::irq) | bit_of(State::softirq) | bit_of(State::fault);

}  // namespace

SampleAttribution::SampleAttribution(const TimelineSettings& settings, int cpu,
                                     std::vector<std::size_t> own_columns)
    : timeline_(settings, cpu),
      has_syscalls_(settings.signals.syscall),
      own_columns_(std::move(own_columns)),
      own_totals_(own_columns_.size(), kUnknown) {}

Row& SampleAttribution::describe(Quality quality) {
  Row& row = timeline_.describe();
  row.quality = quality;
  row.resumed = (bit_of(row.state) & kCallStates & ~unshown_) != 0;
  unshown_ &= ~bit_of(row.state);
  return row;
}

void SampleAttribution::see_state(std::uint64_t state) {
  __u64& known = timeline_.context().state;
  if (((state ^ known) & SHIM_STEPS_MASK) != 0) unshown_ |= bit_of(State::syscall);
  if ((state & ~known & SHIM_IN_FAULT) != 0) unshown_ |= bit_of(State::fault);
  known = state;
}

void SampleAttribution::see(const Words& words) {
  shim_context& context = timeline_.context();
  see_state(words.state);
  if (words.irq != context.irq) unshown_ |= bit_of(State::irq);
  if (words.softirq != context.softirq) unshown_ |= bit_of(State::softirq);
  context.irq = words.irq;
  context.softirq = words.softirq;
}

// What stalls the observer is often an interrupt that every CPU takes at once, so the interrupt
// seen next to a stall says nothing about the time within it.
void SampleAttribution::leave_interrupts() noexcept {
  timeline_.context().irq = SHIM_NO_IRQ;
  timeline_.context().softirq = SHIM_NO_IRQ;
}

void SampleAttribution::close_at_switch(const Transition& transition, Quality quality) {
  __u64& state = timeline_.context().state;
  const std::uint64_t left = transition.detail->left_state;
  const bool moved = has_syscalls_ && ((state ^ left) & SHIM_STEPS_MASK) != 0;
  // The call that a task leaves in is known though no sample saw it. It gets the last nanosecond.
  if (moved && transition.time_ns() - timeline_.open_ns() > 1) {
    const std::uint64_t seen = state;
    // Not one sample fell in this task's turn, and it has been in more than one state.
    if (opened_by_record_ && quality == Quality::stalled) state = SHIM_UNSURE | SHIM_NO_SYSCALL;
    describe(quality);
    timeline_.take_counts(transition.counts);
    timeline_.close(transition.time_ns() - 1);
    state = seen;
  }
  if (moved) see_state(left);
  leave_interrupts();
  describe(quality);
  timeline_.describe_leaving(transition);
  timeline_.take_counts(transition.counts);
  timeline_.close(transition.time_ns());
}

void SampleAttribution::close_at_flush(const Transition& transition, Quality quality) {
  const shim_context& context = transition.detail->context;
  if (transition.record->kind == SHIM_AMEND) {
    see_state(context.state);
    timeline_.adopt(context);
  }
  describe(quality);
  timeline_.take_counts(transition.counts);
  timeline_.close(transition.time_ns());
  see_state(context.state);
  timeline_.adopt(context);
}

void SampleAttribution::take(const Transition& transition, Quality span_quality) {
  if (shim_role_of(transition.record->kind) == SHIM_ANNOTATION) {
    return timeline_.annotate(transition);
  }
  const Quality quality = span_quality == Quality::stalled ? span_quality : Quality::mixed;
  if (quality == Quality::stalled) leave_interrupts();
  sequence_ += 2;
  switch (transition.record->kind) {
    case SHIM_KEYFRAME:
      timeline_.resume_after_overrun(transition);
      lost_until_ns_ = transition.time_ns();
      unshown_ = 0;
      break;
    case SHIM_SWITCH:
      close_at_switch(transition, quality);
      timeline_.switch_to(transition);
      unshown_ = 0;
      break;
    case SHIM_DROPPED:  // only interrupts are dropped, and a sampler may miss those anyway
      return;
    default:
      close_at_flush(transition, quality);
  }
  opened_by_record_ = true;
}

void SampleAttribution::take(const SampledSpan& span) {
  // An overrun of the ring takes us past samples that were still queued.
  if (span.end_ns < lost_until_ns_) {
    std::ranges::fill(own_totals_, kUnknown);
    return;
  }
  const bool published = span.words.sequence != sequence_;
  if (span.quality == Quality::stalled) {
    // A task's state when it gets the CPU is no fair sample of what it goes on to do.
    if (opened_by_record_) see_state(span.words.state);
    if (published) leave_interrupts();
  }
  Row& row = describe(span.quality);
  row.samples = span.samples;
  row.cpc = span.cpc;
  // What was published may all have come before a switch, whose counts are taken.
  if (published && !(opened_by_record_ && timeline_.has_taken(span.counts))) {
    timeline_.take_counts(span.counts.data());
  }
  for (std::size_t i = 0; i < own_columns_.size(); ++i) {
    if (own_columns_[i] == kNoColumn) continue;
    const bool known = span.own[i] != kUnknown && own_totals_[i] != kUnknown;
    timeline_.values()[own_columns_[i]] = known ? span.own[i] - own_totals_[i] : kUnknown;
    own_totals_[i] = span.own[i];
  }
  timeline_.close(span.end_ns);

  see(span.words);
  sequence_ = span.words.sequence;
  opened_by_record_ = false;
}

}  // namespace shim
