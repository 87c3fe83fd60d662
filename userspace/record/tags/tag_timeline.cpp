#include "record/tags/tag_timeline.hpp"

#include <algorithm>

#include "base/clock.hpp"

namespace shim {
namespace {

// How long a hold that has ended waits for a row to show that it was on an observed CPU.
constexpr std::int64_t kHoldWaitNs = 300 * kMillisecond;
constexpr std::size_t kMostLongHolds = 64;
constexpr std::size_t kMostSpans = 4'096;

}  // namespace

void TimeSpans::add(std::int64_t start_ns, std::int64_t end_ns) {
  auto span = starts_by_end_.lower_bound(start_ns);
  for (; span != starts_by_end_.end() && span->second <= end_ns;
       span = starts_by_end_.erase(span)) {
    start_ns = std::min(start_ns, span->second);
    end_ns = std::max(end_ns, span->first);
  }
  starts_by_end_.emplace(end_ns, start_ns);
  if (starts_by_end_.size() <= kMostSpans) return;
  // To bound memory, the two oldest spans become one.
  std::next(starts_by_end_.begin())->second = starts_by_end_.begin()->second;
  starts_by_end_.erase(starts_by_end_.begin());
}

bool TimeSpans::overlaps(std::int64_t start_ns, std::int64_t end_ns) const {
  const auto span = starts_by_end_.lower_bound(start_ns);
  return span != starts_by_end_.end() && span->second <= end_ns;
}

bool TagTimeline::may_be_lost(const TagChange& change) const {
  return change.is_late || rules_->lost.overlaps(change.earliest_ns, change.latest_ns);
}

bool TagTimeline::may_change_in(const Row& row) const {
  return rules_->is_sampled || row.state == State::user || row.state == State::running;
}

bool TagTimeline::is_imprecise(const TagChange& change, std::uint64_t tag_before) const {
  if (change.calls == 1 && change.tag == tag_before) return false;
  return change.latest_ns - change.earliest_ns > rules_->precise_ns ||
         (change.missed > 0 && change.tag != tag_before);
}

void TagTimeline::add(TagChange change, bool must_merge) {
  change.earliest_ns = last_earliest_ns_ = std::max(change.earliest_ns, last_earliest_ns_);
  change.latest_ns = std::max(change.latest_ns, change.earliest_ns);
  track_hold(change);
  if (must_merge && !changes_.empty()) {
    const TagChange& before = changes_.back();
    change.earliest_ns = before.earliest_ns;
    change.calls += before.calls;
    change.missed += before.missed + (before.tag != 0 ? 1 : 0);
    changes_.pop_back();
  }
  changes_.push_back(change);
}

void TagTimeline::track_hold(const TagChange& change) {
  if (change.tag == hold_.tag && !is_imprecise(change, hold_.tag)) return;
  if (hold_.tag != 0 && change.earliest_ns - hold_.start_ns >= rules_->long_hold_ns &&
      long_holds_.size() < kMostLongHolds) {
    hold_.end_ns = change.earliest_ns;
    hold_.is_over = true;
    long_holds_.push_back(hold_);
  }
  hold_ = {change.latest_ns, 0,     change.tag,
           change.name,      false, change.latest_ns - change.earliest_ns};
}

void TagTimeline::take_long_holds(std::int64_t now_ns, std::vector<Hold>& holds) {
  // The thread may have left the CPU before we saw the tag that it had set.
  const auto was_seen = [&](const Hold& hold) {
    return previewed_until_ns_ > hold.start_ns - hold.unwatched_ns - kHoldWaitNs;
  };
  std::erase_if(long_holds_, [&](const Hold& hold) {
    if (was_seen(hold)) holds.push_back(hold);
    return was_seen(hold) || now_ns - hold.end_ns > kHoldWaitNs;
  });
  if (hold_.tag != 0 && now_ns - hold_.start_ns >= rules_->long_hold_ns && was_seen(hold_)) {
    holds.emplace_back(hold_).end_ns = now_ns;
  }
}

void TagTimeline::forget_previews() {
  user_spans_.clear();
  first_user_span_ = 0;
  previewed_from_ns_ = kNever;
}

void TagTimeline::preview(const Row& row) {
  previewed_from_ns_ = std::min(previewed_from_ns_, row.start_ns);
  previewed_until_ns_ = std::max(previewed_until_ns_, row.end_ns());
  if (!user_spans_.empty() && user_spans_.back().end_ns == kNever) user_spans_.pop_back();
  if (may_change_in(row)) user_spans_.push_back({row.start_ns, row.end_ns()});
  if (!leaves_cpu(row.end_reason)) user_spans_.push_back({row.end_ns(), kNever});
}

// The moment by which that share of the user time in the change's window has passed.
std::int64_t TagTimeline::user_time_point(const TagChange& change, double share) {
  while (first_user_span_ < user_spans_.size() &&
         user_spans_[first_user_span_].end_ns <= change.earliest_ns) {
    ++first_user_span_;
  }
  const auto clipped = [&](std::size_t index) {
    return Span{std::max(user_spans_[index].start_ns, change.earliest_ns),
                std::min(user_spans_[index].end_ns, change.latest_ns)};
  };
  std::size_t end = first_user_span_;
  std::int64_t total_ns = 0;
  for (; end < user_spans_.size() && user_spans_[end].start_ns < change.latest_ns; ++end) {
    total_ns += clipped(end).end_ns - clipped(end).start_ns;
  }
  auto left_ns = static_cast<std::int64_t>(static_cast<double>(total_ns) * share);
  for (std::size_t index = first_user_span_; index < end; ++index) {
    const Span span = clipped(index);
    if (left_ns < span.end_ns - span.start_ns) return span.start_ns + left_ns;
    left_ns -= span.end_ns - span.start_ns;
  }
  // No user time. A store is seen a little after it was made; or it was made on another CPU.
  const bool is_precise = change.latest_ns - change.earliest_ns <= rules_->precise_ns;
  return is_precise ? change.earliest_ns : change.latest_ns;
}

void TagTimeline::place(const TagChange& change, bool was_observed) {
  const std::uint64_t tag_before = boundaries_.empty() ? current_.tag : boundaries_.back().tag;
  const bool imprecise = is_imprecise(change, tag_before);
  if (change.tag == tag_before && !imprecise) return;
  if (change.latest_ns > change.earliest_ns) {
    windows_.push_back({{change.earliest_ns, change.latest_ns}, imprecise});
  }
  // Calls are taken to be evenly spread. The time between the first and the last goes to neither
  // tag, or requests would seem as long as the observer's absence.
  const double first_share = imprecise ? 1 / static_cast<double>(change.calls + 1) : 0.5;
  if (first_share < 0.5) add_boundary({user_time_point(change, first_share)});
  add_boundary({user_time_point(change, 1 - first_share), change.tag, change.name,
                was_observed && change.tag != 0});
}

void TagTimeline::add_boundary(Boundary boundary) {
  boundary.at_ns =
      std::max(boundary.at_ns, boundaries_.empty() ? current_.at_ns : boundaries_.back().at_ns);
  boundaries_.push_back(boundary);
}

std::int64_t TagTimeline::split(const Row& row, std::vector<TagPiece>& pieces) {
  const bool is_user = may_change_in(row);
  std::int64_t unseen = 0;
  std::int64_t start_ns = row.start_ns;
  for (;;) {
    // One at a time, so that a long row with a million changes needs no more room than a short one.
    while (boundaries_.empty() && !changes_.empty() &&
           changes_.front().earliest_ns < row.end_ns()) {
      const bool was_observed = changes_.front().latest_ns >= row.start_ns - rules_->precise_ns ||
                                may_be_lost(changes_.front());
      if (was_observed) unseen += changes_.front().missed;
      place(changes_.front(), was_observed);
      changes_.pop_front();
    }
    if (boundaries_.empty() || boundaries_.front().at_ns >= row.end_ns()) break;
    if (is_user && boundaries_.front().at_ns > start_ns) {
      add_piece({start_ns, boundaries_.front().at_ns}, is_user, pieces);
      start_ns = boundaries_.front().at_ns;
    }
    unseen += current_.needs_showing ? 1 : 0;
    current_ = boundaries_.front();
    boundaries_.pop_front();
  }
  add_piece({start_ns, row.end_ns()}, is_user, pieces);
  return unseen;
}

void TagTimeline::add_piece(Span span, bool is_user, std::vector<TagPiece>& pieces) {
  while (!windows_.empty() && windows_.front().span.end_ns <= span.start_ns) windows_.pop_front();
  const bool is_estimated = std::ranges::any_of(windows_, [&](const Window& window) {
    if (window.is_imprecise) return window.span.start_ns < span.end_ns;
    return !is_user && window.span.start_ns < span.start_ns && span.end_ns < window.span.end_ns;
  });
  pieces.push_back({span.end_ns, current_.tag, current_.name, is_estimated});
  current_.needs_showing = false;
}

std::int64_t TagTimeline::skip_to(std::int64_t time_ns, const TimeSpans& unmatched) {
  time_ns = std::min(time_ns, previewed_from_ns_) - rules_->precise_ns;
  std::int64_t unseen = 0;
  for (; !boundaries_.empty() && boundaries_.front().at_ns < time_ns; boundaries_.pop_front()) {
    unseen += unshown_tags();
    current_ = boundaries_.front();
  }
  if (!boundaries_.empty()) return unseen;
  for (; !changes_.empty() && changes_.front().latest_ns < time_ns; changes_.pop_front()) {
    const TagChange& change = changes_.front();
    const bool is_lost =
        may_be_lost(change) || unmatched.overlaps(change.earliest_ns, change.latest_ns);
    if (is_lost) unseen += change.missed;
    if (change.tag == current_.tag && !is_imprecise(change, current_.tag)) continue;
    unseen += unshown_tags();
    current_ = {change.latest_ns, change.tag, change.name, is_lost && change.tag != 0};
  }
  return unseen;
}

}  // namespace shim
