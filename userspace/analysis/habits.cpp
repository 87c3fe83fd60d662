#include "analysis/habits.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace shim {
namespace {

constexpr std::size_t kMostPlaces = 24;
constexpr std::int64_t kFewVisits = 4;
constexpr std::int64_t kEnoughWaits = 20;

constexpr bool mostly(std::int64_t some, std::int64_t all) { return 2 * some >= all && some > 0; }

}  // namespace

const ThreadHabits::PlaceCounts* ThreadHabits::find(Place place) const {
  const auto known = std::ranges::find(places_, place, &PlaceCounts::place);
  return known == places_.end() ? nullptr : &*known;
}

ThreadHabits::PlaceCounts& ThreadHabits::counts_at(Place place) {
  const auto known = std::ranges::find(places_, place, &PlaceCounts::place);
  if (known != places_.end()) return *known;
  if (places_.size() < kMostPlaces) return places_.emplace_back(PlaceCounts{place});
  return *std::ranges::min_element(places_, {}, &PlaceCounts::waits) = {place};
}

void ThreadHabits::learn_wait(const Wait& wait, const WaitEvidence& evidence) {
  PlaceCounts& counts = counts_at(wait.place);
  const bool by_timer = wait.ended_by == EndedBy::timer;
  const bool from_outside = is_from_outside(wait.ended_by) && !evidence.is_obstacle;
  const bool retried = wait.ended_by == EndedBy::fellow && evidence.timeouts != 0;
  if (retried) {
    // Those timeouts were the first parts of this wait.
    const std::int64_t parts = std::min<std::int64_t>(evidence.timeouts, counts.by_timer);
    counts.waits -= parts;
    counts.by_timer -= parts;
    counts.owing = std::max<std::int64_t>(counts.owing - (evidence.owes_reply ? parts : 0), 0);
    timer_waits_ -= parts;
  }
  counts.polls = evidence.polls;
  ++counts.waits;
  counts.from_outside += from_outside ? 1 : 0;
  counts.by_timer += by_timer ? 1 : 0;
  counts.obstacles += evidence.is_obstacle ? 1 : 0;
  counts.owing += evidence.owes_reply ? 1 : 0;
  counts.relayed += evidence.relayed ? 1 : 0;
  counts.contended += retried && evidence.handed_over ? 1 : 0;
  counts.ns += wait.away_ns();
  if (by_timer) {
    counts.log_ns += std::log(static_cast<double>(wait.away_ns()));
    ++counts.timed;
  }
  outside_waits_ += from_outside ? 1 : 0;
  timer_waits_ += by_timer ? 1 : 0;
  waited_ns_ += wait.away_ns();
}

void ThreadHabits::learn_stretch(std::int64_t cpu_ns, bool replied, bool tagged) {
  const auto log = static_cast<std::size_t>(std::bit_width(static_cast<std::uint64_t>(cpu_ns)));
  if (++stretches_by_log_[std::min(log, stretches_by_log_.size() - 1)] == 1U << 31) {
    for (std::uint32_t& count : stretches_by_log_) count /= 2;
  }
  ++stretches_;
  replies_ += replied ? 1 : 0;
  cpu_ns_ += cpu_ns;
  tagged_ |= tagged;
}

void ThreadHabits::learn_wake_of_target(bool on_timer) noexcept {
  ++wakes_of_target_;
  wakes_on_timer_ += on_timer ? 1 : 0;
}

bool ThreadHabits::is_obstacle(const PlaceCounts& counts) {
  // Workers that take turns at accept() wait for work on a lock, whose holder waits for a client.
  const bool takes_turns = counts.waits >= kFewVisits && 5 * counts.relayed >= 4 * counts.waits &&
                           !mostly(counts.owing, counts.waits);
  return (mostly(counts.obstacles, counts.waits) && !takes_turns) ||
         mostly(counts.contended, counts.waits);
}

// Whether work comes to the thread there from a client or a timer, and not through a fellow.
bool ThreadHabits::is_fed(const PlaceCounts& counts) const {
  if (is_obstacle(counts)) return false;
  if (4 * counts.from_outside >= counts.waits && counts.from_outside > 0) return true;
  // A paced client sleeps after every reply, where a server would owe one.
  const bool is_routine = counts.waits >= kFewVisits && kFewVisits * counts.waits >= outside_waits_;
  return mostly(counts.by_timer, counts.waits) &&
         (is_routine || !mostly(counts.owing, counts.waits));
}

Habit ThreadHabits::at(Place place) const {
  const PlaceCounts* here = find(place);
  if (here == nullptr) return Habit::unsure;
  if (is_obstacle(*here)) return Habit::waits_within_work;
  // A thread that polls all the time gets its work from there.
  if (!here->polls && polls_ >= kEnoughWaits * here->waits) return Habit::waits_within_work;
  if (is_fed(*here)) return Habit::waits_for_work;
  if (mostly(here->owing, here->waits)) return Habit::unsure;
  // As a thread that joins the others: a few waits that fill its life.
  if (here->waits <= kFewVisits && mostly(here->ns, waited_ns_ + cpu_ns_)) {
    return Habit::waits_for_work;
  }
  // A thread that only fellows feed gets its work where it waits most often.
  const bool has_better_place = std::ranges::any_of(places_, [&](const PlaceCounts& other) {
    return (is_fed(other) && kFewVisits * other.waits > here->waits) ||
           (!is_obstacle(other) && other.waits > here->waits);
  });
  return has_better_place ? Habit::unsure : Habit::waits_for_work;
}

bool ThreadHabits::is_contended(Place place) const {
  const PlaceCounts* here = find(place);
  return here != nullptr && mostly(here->contended, here->waits);
}

bool ThreadHabits::is_rare(Place place, Place other) const {
  const PlaceCounts* here = find(place);
  const PlaceCounts* there = find(other);
  return here != nullptr && there != nullptr && kFewVisits * here->waits <= there->waits;
}

bool ThreadHabits::replies_before_waiting() const {
  const auto busiest = std::ranges::max_element(places_, {}, &PlaceCounts::from_outside);
  return busiest != places_.end() && busiest->from_outside >= kEnoughWaits &&
         100 * (busiest->waits - std::min(replies_, busiest->waits)) <= 5 * busiest->waits;
}

std::int64_t ThreadHabits::usual_wait_ns(Place place) const {
  const PlaceCounts* here = find(place);
  if (here == nullptr || here->timed == 0 || kFewVisits * here->timed < stretches_) return 0;
  return std::llround(std::exp(here->log_ns / static_cast<double>(here->timed)));
}

std::int64_t ThreadHabits::usual_cpu_ns() const {
  std::int64_t rank = 0;
  for (const std::uint32_t count : stretches_by_log_) rank += count;
  if (rank <= kFewVisits) return kUnknown;
  std::size_t log = 0;
  for (rank = (rank + 1) / 2; (rank -= stretches_by_log_[log]) > 0;) ++log;
  // The middle of the values that have this many bits.
  return (std::int64_t{3} << log) / 4;
}

bool ThreadHabits::is_fed_from_outside() const noexcept {
  return tagged_ || outside_waits_ >= 2 || (outside_waits_ == 1 && replies_ != 0);
}

bool ThreadHabits::serves() const noexcept {
  return is_fed_from_outside() || (replies_ != 0 && kFewVisits * replies_ >= stretches_ &&
                                   !mostly(timer_waits_, stretches_));
}

bool ThreadHabits::always_computes() const noexcept {
  return !is_fed_from_outside() && cpu_ns_ >= waited_ns_;
}

bool ThreadHabits::is_backend() const noexcept {
  return wakes_by_target_ >= kFewVisits && wakes_of_target_ >= kFewVisits &&
         5 * wakes_on_timer_ < wakes_of_target_;
}

}  // namespace shim
