#include "analysis/sibling_overlap.hpp"

#include <algorithm>

namespace shim {

void SiblingOverlap::begin(const RecordingInfo& info) {
  for (CpuList core : info.siblings) {
    std::erase_if(core, [&](int cpu) { return !contains(info.cpus, cpu); });
    // No real core has more threads, and the number of pairs grows as their square.
    constexpr std::size_t kMostThreads = 8;
    if (core.size() > kMostThreads) continue;
    for (std::size_t first = 0; first < core.size(); ++first) {
      for (std::size_t second = first + 1; second < core.size(); ++second) {
        pairs_of_[core[first]].push_back(pairs_.size());
        pairs_of_[core[second]].push_back(pairs_.size());
        pairs_.emplace_back();
      }
    }
  }
}

void SiblingOverlap::step(const Row& row, TaskId task, bool selected) {
  const bool reported = selected && task != kNoTask && is_task_time(row.state);
  for (const std::size_t pair : pairs_of_[row.cpu]) {
    match(pairs_[pair], row.cpu,
          {row.start_ns, row.end_ns(), task, reported, row.state == State::lost});
  }
}

void SiblingOverlap::match(Pair& pair, std::int32_t cpu, Stretch stretch) {
  while (pair.ahead != cpu && !pair.waiting.empty()) {
    const Stretch& other = pair.waiting.front();
    const std::int64_t shared_ns =
        std::min(stretch.end_ns, other.end_ns) - std::max(stretch.start_ns, other.start_ns);
    if (shared_ns > 0 && !stretch.lost && !other.lost) {
      if (stretch.reported) times_[{stretch.task, other.task}] += shared_ns;
      if (other.reported) times_[{other.task, stretch.task}] += shared_ns;
    }
    if (other.end_ns > stretch.end_ns) return;
    pair.waiting.pop_front();
  }
  enqueue(pair, cpu, stretch);
}

void SiblingOverlap::enqueue(Pair& pair, std::int32_t cpu, const Stretch& stretch) {
  pair.ahead = cpu;
  if (!pair.waiting.empty()) {
    Stretch& last = pair.waiting.back();
    if (last.end_ns == stretch.start_ns && last.task == stretch.task &&
        last.reported == stretch.reported && last.lost == stretch.lost) {
      last.end_ns = stretch.end_ns;
      return;
    }
  }
  constexpr std::size_t kMostWaiting = 1 << 20;
  if (pair.waiting.size() == kMostWaiting) {
    const Stretch& oldest = pair.waiting.front();
    unmatched_ns_ += oldest.end_ns - oldest.start_ns;
    pair.waiting.pop_front();
  }
  pair.waiting.push_back(stretch);
}

}  // namespace shim
