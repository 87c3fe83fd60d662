#include "system/pmu/pinned_counter.hpp"

#include <cerrno>

#include "system/pmu/perf_event.hpp"

namespace shim {

PinnedCounter::PinnedCounter(perf_event_attr attr, bool on_core, pid_t pid, int cpu) noexcept {
  attr.pinned = 1;
  attr.read_format = kReadTimes;
  if (on_core && pid == 0) request_direct_reads(attr);
  fd_ = open_perf_event(attr, pid, cpu);
  if (!fd_) return;
  if (on_core) page_ = map_counter_page(fd_.get());
  if (page_ && !offers_direct_reads(*page_of(page_))) page_ = {};
  const Reading first = read_counter(fd_.get());
  if (first.kind == Reading::Kind::failed) {
    page_ = {};
    fd_.reset();
    errno = EBUSY;
    return;
  }
  missed_at_open_ns_ = first.missed_ns();
}

std::int64_t PinnedCounter::read_through_kernel() const noexcept {
  if (!fd_) return kNotCounted;
  const Reading reading = read_counter(fd_.get());
  return reading.kind == Reading::Kind::failed ? kNotCounted : whole_value(reading);
}

}  // namespace shim
