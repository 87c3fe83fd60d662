// Counts events over regions of the calling thread's code, with rdpmc where the kernel allows it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>
#include "base/clock.hpp"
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

  // For a forked child: fork does not copy the events' mapped pages, and the child may have mapped
  // something else at their addresses.
  void forget_pages() noexcept;

 private:
  struct Member {
    Mapping page;
    bool is_task_clock = false;  // task-clock is the group's running time, and needs no register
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

// Counts events over nested regions of the thread that made it.
class RegionMeter {
 public:
  static constexpr std::size_t kMaxDepth = 64;

  explicit RegionMeter(std::vector<Event> events);
  RegionMeter(const RegionMeter&) = delete;
  RegionMeter& operator=(const RegionMeter&) = delete;
  ~RegionMeter();

  // These two return what is wrong with the call, or null. They neither allocate nor fault.
  [[nodiscard]] const char* begin() noexcept {
    if (*owner_ != calling_thread_) return wrong_caller();
    if (depth_ == kMaxDepth) return "regions are nested 64 deep; end each one that you begin";
    read_all(frame(depth_++));
    return nullptr;
  }
  [[nodiscard]] const char* end() noexcept {
    if (*owner_ != calling_thread_) return wrong_caller();
    if (depth_ == 0) return "no region has begun; call begin before end";
    read_all(frame(depth_--));
    return nullptr;
  }

  // The count of the region that has just ended.
  [[nodiscard]] Count count(std::size_t event) const noexcept {
    const Reading* begun = readings_.data() + depth_ * slots_;
    const Reading* ended = begun + slots_;
    const std::size_t slot = only_slot_[event];
    if (slot < slots_) return Count::between(begun[slot], ended[slot]);
    return plan_.count(event, {begun, slots_}, {ended, slots_});
  }

  [[nodiscard]] const std::vector<Event>& events() const noexcept { return plan_.events; }
  [[nodiscard]] bool is_direct(std::size_t event) const noexcept;

 private:
  Reading* frame(std::size_t depth) noexcept { return readings_.data() + depth * slots_; }

  void read_all(Reading* readings) noexcept {
    instruction_fence();
    for (GroupReader& group : groups_) {
      group.read(readings);
      readings += group.size();
    }
    instruction_fence();
  }

  void claim_for_this_thread();
  [[nodiscard]] const char* wrong_caller() const noexcept;

  // Each thread that makes a meter gets a serial number, since tids and pthread_t values are
  // reused. Any other thread has kNoThread, which owns no meter.
  static constexpr std::uint64_t kNoThread = ~std::uint64_t{0};
  static inline thread_local std::uint64_t calling_thread_ = kNoThread;

  CounterPlan plan_;
  std::size_t slots_;
  std::vector<std::size_t> only_slot_;  // of each event, or slots_ if it has none or several
  std::vector<UniqueFd> fds_;
  std::vector<GroupReader> groups_;
  std::vector<Reading> readings_;  // a stack of frames: one for each open region, and one to end in
  std::size_t depth_ = 0;
  Mapping owner_page_;  // MADV_WIPEONFORK, so that a forked child does not own the meter
  const std::uint64_t* owner_ = nullptr;
};

}  // namespace shim
