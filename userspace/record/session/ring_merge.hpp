#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "record/attribution/timeline.hpp"
#include "record/publisher/publisher.hpp"
#include "record/publisher/ring_reader.hpp"

namespace shim {

// Hands out several rings' records in time order, which keeps a migrating task's rows in order.
class RingMerge {
 public:
  static constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

  RingMerge(const Publisher& publisher, const CpuList& cpus, std::size_t counter_count)
      : limits_(cpus.size()) {
    rings_.reserve(cpus.size());
    for (const int cpu : cpus) {
      rings_.emplace_back(publisher.words(cpu), publisher.ring(rings_.size()),
                          publisher.ring_bytes(), counter_count);
    }
  }

  // Starts `timeline` at a ring's first record, which its publisher wrote when it was opened.
  void start(std::size_t index, Timeline& timeline) {
    RingReader& ring = rings_[index];
    const Transition* first = ring.peek(ring.head());
    if (first == nullptr) throw Error("the publisher's ring is empty", "try another --source");
    timeline.start(*first);
    ring.pop();
  }

  // Adds a ring, up to position `limit`, to the next run().
  void include(std::size_t index, std::uint64_t limit) {
    limits_[index] = limit;
    queue_next(index);
  }
  void include_all() {
    // Every head first: peeking copies, and takes a while.
    for (std::size_t i = 0; i < rings_.size(); ++i) limits_[i] = rings_[i].head();
    for (std::size_t i = 0; i < rings_.size(); ++i) queue_next(i);
  }

  // Calls take(index, transition) for at most `budget` records that are stamped by `until_ns`.
  // Gives the time up to which none is left.
  template <typename Take>
  std::int64_t run(std::int64_t until_ns, std::int64_t budget, Take take) {
    while (!earliest_.empty() && earliest_.front().first <= until_ns && budget > 0) {
      const std::size_t index = earliest_.front().second;
      std::ranges::pop_heap(earliest_, std::greater{});
      earliest_.pop_back();
      const std::int64_t turn_ends_ns =
          earliest_.empty() ? until_ns : std::min(until_ns, earliest_.front().first);
      RingReader& ring = rings_[index];
      for (const Transition* next = ring.peek(limits_[index]);
           next != nullptr && next->time_ns() <= turn_ends_ns && budget > 0;
           next = ring.peek(limits_[index]), --budget) {
        take(index, *next);
        ring.pop();
      }
      queue_next(index);
    }
    const std::int64_t left_ns = earliest_.empty() ? kNoLimit : earliest_.front().first - 1;
    earliest_.clear();
    return std::min(until_ns, left_ns);
  }

 private:
  void queue_next(std::size_t index) {
    if (const Transition* next = rings_[index].peek(limits_[index])) {
      earliest_.emplace_back(next->time_ns(), index);
      std::ranges::push_heap(earliest_, std::greater{});
    }
  }

  std::vector<RingReader> rings_;
  std::vector<std::uint64_t> limits_;
  std::vector<std::pair<std::int64_t, std::size_t>> earliest_;  // a heap of each ring's next time
};

}  // namespace shim
