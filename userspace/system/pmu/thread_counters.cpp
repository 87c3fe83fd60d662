#include "system/pmu/thread_counters.hpp"

#include <sched.h>

#include "system/pmu/perf_event.hpp"

namespace shim {

ThreadCounters::ThreadCounters(std::span<const Event> events)
    : counters_(events.size()), why_not_(events.size()) {
  for (std::size_t i = 0; i < events.size(); ++i) {
    const Encoding* encoding = encoding_on(events[i], ::sched_getcpu());
    if (encoding == nullptr) {
      why_not_[i] = events[i].encodings.empty() ? events[i].why_not : "this kind of core lacks it";
      continue;
    }
    const perf_event_attr attr = make_attr(*encoding, events[i].levels);
    why_not_[i] = why_not_countable(attr, encoding->on_core, 0, -1);
    if (!why_not_[i].empty()) continue;
    counters_[i] = PinnedCounter(attr, encoding->on_core, 0, -1);
    if (!counters_[i]) why_not_[i] = "no hardware counter is free for it";
  }
}

std::string_view ThreadCounters::origin(std::size_t event) const noexcept {
  if (!counters_[event]) return "";
  return counters_[event].is_direct() ? "rdpmc" : "read";
}

}  // namespace shim
