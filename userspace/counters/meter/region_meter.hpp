#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/clock.hpp"
#include "base/mapping.hpp"
#include "base/unique_fd.hpp"
#include "counters/meter/group_reader.hpp"
#include "system/pmu/counter_plan.hpp"

namespace shim {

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

  // Of the region that has just ended.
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

  // Thread ids and pthread_t values are reused, and these numbers are not. No meter has the first.
  static constexpr std::uint64_t kNoThread = ~std::uint64_t{0};
  static inline thread_local std::uint64_t calling_thread_ = kNoThread;

  CounterPlan plan_;
  std::size_t slots_;
  std::vector<std::size_t> only_slot_;  // of each event, or slots_ if it has none or several
  std::vector<UniqueFd> fds_;
  std::vector<GroupReader> groups_;
  std::vector<Reading> readings_;  // a stack of frames: one for each open region, and one to end in
  std::size_t depth_ = 0;
  Mapping owner_page_;  // the kernel zeroes it in a child, however that was forked
  const std::uint64_t* owner_ = nullptr;
};

}  // namespace shim
