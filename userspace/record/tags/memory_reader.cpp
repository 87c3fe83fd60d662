#include "record/tags/memory_reader.hpp"

#include <linux/futex.h>

#include "base/clock.hpp"

namespace shim {
namespace {

using tag_abi::calls_of;
using tag_abi::load;

constexpr std::int64_t kStampLeaseNs = kSecond;
// A watch that is this far behind is not being swept.
constexpr std::int64_t kWatchPatienceNs = 50 * kMillisecond;
// The two stores of one call become visible within this of each other.
constexpr std::int64_t kStoreLagNs = kMicrosecond;

// Call numbers wrap.
bool is_after(std::uint32_t call, std::uint32_t other) {
  return static_cast<std::int32_t>(call - other) > 0;
}

bool has_died(const tag_abi::Slot& slot) {
  return (load(slot.life.__data.__lock) & FUTEX_OWNER_DIED) != 0;
}

tag_abi::Stamp copy_stamp(const tag_abi::Stamp& shared) {
  return {load(shared.tag), load(shared.time_ns),  load(shared.call),
          load(shared.tid), load(shared.previous), load(shared.check)};
}

}  // namespace

MemoryReader::MemoryReader(std::shared_ptr<TagMemory> memory, std::int64_t clock_offset_ns)
    : memory_(std::move(memory)),
      clock_offset_ns_(clock_offset_ns),
      counters_(tag_abi::kCounters),
      known_until_ns_(our_time(load(memory_->header().created_ns), monotonic_ns())) {}

std::int64_t MemoryReader::our_time(std::int64_t kernel_ns, std::int64_t latest_ns) const {
  return std::clamp(kernel_ns, -clock_offset_ns_, latest_ns - clock_offset_ns_) + clock_offset_ns_;
}

void MemoryReader::start_polling(std::size_t capacity) {
  watch_ = std::make_shared<Watch>(memory_, known_until_ns_, capacity);
  tag_abi::store(memory_->header().grace_until_ns, 0);
}

void MemoryReader::start_stamping() {
  watch_.reset();
  is_stamping_ = true;
  renew_stamping();
}

void MemoryReader::renew_stamping() {
  tag_abi::store(memory_->header().stamp_until_ns,
                 monotonic_ns() - clock_offset_ns_ + kStampLeaseNs);
  const std::uint32_t used = memory_->slots_used();
  for (std::uint32_t index = 0; index < used; ++index) {
    std::uint64_t& divert = memory_->contents().slots[index].line.divert;
    if (load(divert) == 0) tag_abi::store(divert, tag_abi::kDiverted);
  }
}

void MemoryReader::read_all(bool must_look, Changes& changes) {
  const std::int64_t since_ns = known_until_ns_;
  stamp_budget_ = std::size_t{tag_abi::kRings} * tag_abi::kRingStamps;
  if (watch_) read_watch(changes);
  if (must_look || monotonic_ns() - known_until_ns_ > kWatchPatienceNs) read_directly(changes);
  end_the_dead(since_ns, changes);
  const std::int64_t trigger_ns = load(memory_->header().trigger_ns);
  if (std::exchange(trigger_ns_, trigger_ns) != trigger_ns) {
    changes.trigger_ns = our_time(trigger_ns, monotonic_ns());
  }
}

void MemoryReader::read(Changes& changes) {
  read_all(!watch_, changes);
  if (is_stamping_) renew_stamping();
}

void MemoryReader::close(Changes& changes) {
  read_all(true, changes);
  for (Thread& thread : threads_) {
    if (thread.tag != 0) emit(thread, {looked_ns_, looked_ns_, 0, kNoName, thread.tid}, changes);
  }
}

void MemoryReader::read_watch(Changes& changes) {
  ++round_;
  const std::int64_t swept_ns = watch_->swept_ns();
  for (std::size_t left = watch_->waiting(); left > 0; --left) {
    Sighting sighting = watch_->take();
    // A direct look has overtaken it.
    if (sighting.latest_ns <= known_until_ns_ && sighting.latest_ns <= looked_ns_) continue;
    if (sighting.earliest_ns < looked_ns_) {
      sighting.earliest_ns = std::max(sighting.earliest_ns, known_until_ns_);
    }
    absorb(sighting, changes);
  }
  known_until_ns_ = std::max(known_until_ns_, swept_ns);
}

void MemoryReader::read_directly(Changes& changes) {
  ++round_;
  const std::int64_t began_ns = monotonic_ns();
  const std::uint32_t used = memory_->slots_used();
  threads_.resize(std::max<std::size_t>(threads_.size(), used));
  for (std::uint32_t index = 0; index < used; ++index) {
    std::int64_t& behind_ns = threads_[index].behind_since_ns;
    Sighting sighting{.earliest_ns = behind_ns != 0 ? behind_ns : known_until_ns_, .index = index};
    behind_ns = read_slot(memory_->contents().slots[index], sighting) ? 0 : sighting.earliest_ns;
    if (behind_ns != 0 || sighting.state == threads_[index].state) continue;
    sighting.latest_ns = monotonic_ns();
    absorb(sighting, changes);
  }
  const std::uint32_t counters = memory_->counters_used();
  for (std::uint32_t index = 0; index < counters; ++index) {
    const auto value = static_cast<std::uint64_t>(load(memory_->contents().counters[index].value));
    absorb({known_until_ns_, began_ns, 0, value, 0, index, true}, changes);
  }
  known_until_ns_ = began_ns;
  looked_ns_ = monotonic_ns();
}

void MemoryReader::absorb(Sighting sighting, Changes& changes) {
  if (sighting.is_counter) {
    const auto value = static_cast<std::int64_t>(sighting.value);
    if (std::exchange(counters_[sighting.index], value) == value) return;
    changes.counters.push_back({sighting.earliest_ns, value, sighting.index});
    return;
  }
  if (sighting.index >= threads_.size()) threads_.resize(sighting.index + 1);
  Thread& thread = threads_[sighting.index];
  const std::uint32_t last_call = calls_of(sighting.state);
  const bool is_stale = sighting.earliest_ns < looked_ns_ && thread.changed_ns != 0 &&
                        !is_after(last_call, calls_of(thread.state));
  if (sighting.state == thread.state || is_stale) return;

  fetch_stamps(sighting.index);
  std::uint32_t call = calls_of(thread.state);
  const std::uint64_t advance = sighting.state - std::exchange(thread.state, sighting.state);
  thread.tags_owed += calls_of(advance) - std::min(calls_of(advance), tag_abi::clears_of(advance));

  const std::size_t first = changes.tags.size();
  std::size_t last_with_gap = first;
  const auto add = [&](TagChange change, std::uint32_t its_call) {
    change.calls = its_call - std::exchange(call, its_call);
    if (change.calls > 1) change.earliest_ns = sighting.earliest_ns;
    thread.tags_owed -= change.tag != 0 ? 1 : 0;
    emit(thread, change, changes);
    if (change.calls > 1 || changes.tags.size() == first + 1) {
      last_with_gap = changes.tags.size() - 1;
    }
  };
  for (; !thread.stamps.empty(); thread.stamps.pop_back()) {
    const tag_abi::Stamp& stamp = thread.stamps.back();
    if (is_after(stamp.call, last_call)) break;
    if (!is_after(stamp.call, call)) continue;
    const std::int64_t time_ns = our_time(stamp.time_ns, sighting.latest_ns);
    add({time_ns, time_ns, stamp.tag, kNoName, stamp.tid}, stamp.call);
  }
  if (call != last_call) {
    // The same tag again, at once, is the state of a tag that we have already counted as seen.
    const bool is_echo =
        last_call - call == 1 && sighting.value == thread.tag && thread.tag != 0 &&
        (thread.tags_owed <= 0 || sighting.earliest_ns - thread.changed_ns < kStoreLagNs);
    thread.tags_owed += is_echo ? 1 : 0;
    add({sighting.earliest_ns, sighting.latest_ns, sighting.value, kNoName, sighting.tid},
        last_call);
  }
  if (thread.tags_owed > 0 && last_with_gap < changes.tags.size()) {
    changes.tags[last_with_gap].missed = std::exchange(thread.tags_owed, 0);
  }
}

void MemoryReader::fetch_stamps(std::uint32_t index) {
  Thread& thread = threads_[index];
  if (std::exchange(thread.round, round_) == round_) return;
  thread.stamps.clear();
  const tag_abi::Slot& slot = memory_->contents().slots[index];
  if (load(slot.is_stamped) == 0) return;
  const tag_abi::Ring& ring = memory_->contents().rings[index % tag_abi::kRings];
  for (std::uint32_t at = load(slot.last_stamp); stamp_budget_ > 0; --stamp_budget_) {
    const tag_abi::Stamp stamp = copy_stamp(ring.stamps[at % tag_abi::kRingStamps]);
    const bool is_older = thread.stamps.empty() || is_after(thread.stamps.back().call, stamp.call);
    if (stamp.check != tag_abi::check_of(stamp, index) || !is_older ||
        !is_after(stamp.call, calls_of(thread.state))) {
      return;
    }
    thread.stamps.push_back(stamp);
    at = stamp.previous;
  }
}

// Only a thread that ends in good order clears its own tag.
void MemoryReader::end_the_dead(std::int64_t since_ns, Changes& changes) {
  for (std::uint32_t index = 0; index < threads_.size(); ++index) {
    Thread& thread = threads_[index];
    const tag_abi::Slot& slot = memory_->contents().slots[index];
    // Its last calls may still be in the watch's queue.
    if (thread.tag == 0 || !has_died(slot) || load(slot.line.state) != thread.state) continue;
    emit(thread, {since_ns, monotonic_ns(), 0, kNoName, thread.tid}, changes);
  }
}

void MemoryReader::emit(Thread& thread, TagChange change, Changes& changes) {
  // A process can stamp any time it likes.
  change.latest_ns = std::max(change.latest_ns, thread.changed_ns);
  change.earliest_ns = std::min(change.earliest_ns, change.latest_ns);
  if (change.tid != thread.tid && thread.tag != 0) {
    changes.tags.push_back({change.earliest_ns, change.latest_ns, 0, kNoName, thread.tid, 2});
  }
  changes.tags.push_back(change);
  thread.tag = change.tag;
  thread.tid = change.tid;
  thread.changed_ns = change.latest_ns;
}

}  // namespace shim
