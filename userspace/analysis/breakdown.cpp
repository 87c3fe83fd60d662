#include "analysis/breakdown.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

namespace shim {

std::string cause_label(const Part& part, const NameTable& names) {
  constexpr auto kLabels = std::to_array<const char*>(
      {"user", "running", "kernel", "guest", "syscall:", "irq", "softirq", "fault", "reclaim",
       "compaction", "steal", "preempted", "runq", "throttled", "stopped", "unobserved",
       "unobserved", "lost"});
  static_assert(kLabels.size() == static_cast<std::size_t>(Cause::lost) + 1);
  std::string label = kLabels[static_cast<std::size_t>(part.cause)];
  if (part.cause != Cause::syscall) return label;
  return label + (part.name == kNoName ? "unknown" : names[part.name]);
}

void Breakdown::add(Part part) {
  if (part.ns <= 0) return;
  const auto find = [&] {
    return std::ranges::find_if(parts_, [&](const Part& known) { return known.same_kind(part); });
  };
  auto known = find();
  // A long wait on a crowded CPU can meet any number of tasks. The late ones go unnamed.
  constexpr std::size_t kMostNamed = 64;
  if (known == parts_.end() && parts_.size() >= kMostNamed) {
    part.other = kNoTask;
    known = find();
  }
  if (known == parts_.end()) {
    parts_.push_back(part);
  } else {
    known->ns += part.ns;
  }
}

void Breakdown::add(const Breakdown& other) {
  for (const Part& part : other.parts_) add(part);
}

std::int64_t Breakdown::time_of(const Part& kind) const noexcept {
  for (const Part& part : parts_) {
    if (part.same_kind(kind)) return part.ns;
  }
  return 0;
}

void Breakdown::reassign(bool (*from)(const Part&), Part to) {
  const std::int64_t wanted_ns = std::exchange(to.ns, 0);
  if (wanted_ns <= 0) return;
  std::ranges::stable_sort(parts_, std::greater{}, &Part::ns);
  for (Part& part : parts_) {
    const std::int64_t ns = from(part) ? std::min(part.ns, wanted_ns - to.ns) : 0;
    part.ns -= ns;
    to.ns += ns;
  }
  std::erase_if(parts_, [](const Part& part) { return part.ns == 0; });
  add(to);
}

}  // namespace shim
