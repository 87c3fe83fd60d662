#include "counters/meter/group_reader.hpp"

#include <unistd.h>

namespace shim {
namespace {

// A group's read(2) gives these words, and then one value for each member.
enum GroupWord : std::uint8_t { kMemberCount, kEnabledWord, kRunningWord, kFirstValueWord };

}  // namespace

GroupReader::GroupReader(std::span<const CounterPlan::Slot> slots, std::span<const UniqueFd> fds)
    : leader_fd_(fds[0].get()), members_(slots.size()), buffer_(kFirstValueWord + slots.size()) {
  for (std::size_t i = 0; i < slots.size() && direct_; ++i) {
    const perf_event_attr& attr = slots[i].attr;
    Member& member = members_[i];
    member.is_task_clock =
        attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_TASK_CLOCK;
    if (slots[i].on_core || member.is_task_clock) member.page = map_counter_page(fds[i].get());
    const CounterPage* page = page_of(member.page);
    if (i == 0) timed_ = page != nullptr && page->cap_user_time;
    direct_ = page != nullptr && (member.is_task_clock ? timed_ : offers_direct_reads(*page));
  }
  if (!direct_) members_ = std::vector<Member>(slots.size());
}

void GroupReader::read_through_kernel(Reading* readings) noexcept {
  const std::size_t bytes = buffer_.size() * sizeof buffer_[0];
  const bool good = ::read(leader_fd_, buffer_.data(), bytes) == static_cast<ssize_t>(bytes);
  for (std::size_t i = 0; i < members_.size(); ++i) {
    // The same clock as a direct read, since a region may begin with one and end with the other.
    const std::size_t word = members_[i].is_task_clock ? kRunningWord + 0U : kFirstValueWord + i;
    readings[i] = {buffer_[word], buffer_[kEnabledWord], buffer_[kRunningWord],
                   good ? Reading::Kind::current : Reading::Kind::failed};
  }
}

void GroupReader::forget_pages() noexcept {
  for (Member& member : members_) member.page.release();
}

}  // namespace shim
