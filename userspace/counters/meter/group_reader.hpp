#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/mapping.hpp"
#include "base/unique_fd.hpp"
#include "system/pmu/counter_plan.hpp"
#include "system/pmu/direct_read.hpp"

namespace shim {

// Reads one group of the calling thread's counters: directly if every member allows it, and
// otherwise with a single read(2).
class GroupReader {
 public:
  // The leader first. The descriptors are borrowed.
  GroupReader(std::span<const CounterPlan::Slot> slots, std::span<const UniqueFd> fds);

  [[nodiscard]] std::size_t size() const noexcept { return members_.size(); }
  [[nodiscard]] bool is_direct() const noexcept { return direct_; }

  void read(Reading* readings) noexcept {
    if (!direct_ || !read_directly(readings)) read_through_kernel(readings);
  }

  // A forked child has none of the pages, and may have something else at their addresses.
  void forget_pages() noexcept;

 private:
  struct Member {
    Mapping page;
    bool is_task_clock = false;  // which is the group's running time, and so needs no register
  };

  bool read_directly(Reading* readings) const noexcept {
    Reading times{.kind = Reading::Kind::stale_times};
    if (timed_ && !read_times_direct(*page_of(members_[0].page), times)) return false;
    for (const Member& member : members_) {
      Reading& reading = *readings++;
      if (member.is_task_clock) {
        reading = {times.running_ns, times.enabled_ns, times.running_ns};
        continue;
      }
      if (!read_direct(*page_of(member.page), reading)) return false;
      // A group that has been multiplexed needs true times from then on, to scale by.
      if (reading.missed_ns() != times.missed_ns()) return false;
      if (timed_) reading = {reading.value, times.enabled_ns, times.running_ns};
    }
    return true;
  }

  void read_through_kernel(Reading* readings) noexcept;

  int leader_fd_;
  std::vector<Member> members_;
  std::vector<std::uint64_t> buffer_;
  bool direct_ = true;
  bool timed_ = false;  // the page gives the time as well
};

}  // namespace shim
