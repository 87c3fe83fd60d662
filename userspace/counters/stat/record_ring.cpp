#include "counters/stat/record_ring.hpp"

#include <sys/ioctl.h>

#include <ctime>
#include <string>

#include "system/pmu/counter_plan.hpp"
#include "system/pmu/perf_event.hpp"

namespace shim {

RecordRing::RecordRing(int cpu, bool wakes) {
  perf_event_attr attr = dummy_attr();
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  attr.watermark = wakes;
  attr.wakeup_watermark = wakes ? 1 : 0;
  owner_ = open_perf_event(attr, 0, cpu);
  // Half of what an ordinary user may lock for each CPU. A smaller ring is better than none.
  for (std::size_t data_pages = 64; owner_ && !pages_ && data_pages > 0; data_pages /= 2) {
    pages_ = Mapping(owner_.get(), (1 + data_pages) * ::getpagesize(), 0, PROT_READ | PROT_WRITE);
  }
}

bool RecordRing::receive_from(int event_fd) const noexcept {
  return ::ioctl(event_fd, PERF_EVENT_IOC_SET_OUTPUT, owner_.get()) == 0;
}

bool RecordRing::drain(const std::function<void(std::uint32_t, std::string_view)>& visit) {
  auto* control = reinterpret_cast<perf_event_mmap_page*>(pages_.data());
  // Pairs with the kernel's barrier before it publishes data_head.
  const std::uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
  const std::size_t size = head - control->data_tail;
  if (size == 0) return true;
  const std::string_view ring(reinterpret_cast<const char*>(pages_.data()) + control->data_offset,
                              control->data_size);
  std::string bytes(ring.substr(control->data_tail % ring.size(), size));
  bytes += ring.substr(0, size - bytes.size());
  // The kernel may overwrite what lies before data_tail as soon as it sees this.
  __atomic_store_n(&control->data_tail, head, __ATOMIC_RELEASE);

  for (std::string_view rest = bytes; !rest.empty();) {
    const auto header = record_fields<perf_event_header>(rest);
    if (header.size < sizeof header || header.size > rest.size()) return false;
    visit(header.type, rest.substr(sizeof header, header.size - sizeof header));
    rest.remove_prefix(header.size);
  }
  constexpr std::size_t kLargestRecord = 64;
  return size + kLargestRecord < ring.size();
}

}  // namespace shim
