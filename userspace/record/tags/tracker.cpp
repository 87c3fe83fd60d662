#include "record/tags/tracker.hpp"

#include <fmt/core.h>

#include <csignal>

#include "base/clock.hpp"
#include "system/host/host_info.hpp"

namespace shim {
namespace {

constexpr std::int64_t kAskPeriodNs = 20 * kMillisecond;
constexpr std::int64_t kRelookPeriodNs = 100 * kMillisecond;
// Rows of a process that has ended may still be on their way for this long.
constexpr std::int64_t kAfterlifeNs = kSecond;
constexpr std::size_t kMostProcesses = 4'096;
constexpr std::size_t kMostWatches = 32;
// The first watches can take a burst of 50 ms at full speed, which costs 12 MiB each.
constexpr std::size_t kLargeQueue = 1 << 18;
constexpr std::size_t kSmallQueue = 1 << 14;
constexpr std::size_t kMostWarnings = 20;

}  // namespace

Tracker::Tracker(Finder& finder, bool can_poll, const TimelineRules& rules, NameTable& names,
                 Warn warn)
    : finder_(finder),
      can_poll_(can_poll),
      rules_(rules),
      names_(names),
      warn_(std::move(warn)),
      clock_offset_ns_(time_namespace_offset_ns()) {
  finder_.follow_this_thread();
  admit();
}

void Tracker::warn_once(const std::string& message) {
  if (warned_.size() > kMostWarnings || !warned_.insert(message).second) return;
  warn_(warned_.size() > kMostWarnings ? "there are more warnings about tags, which are not shown"
                                       : message);
}

void Tracker::admit() {
  std::vector<Finding> findings = finder_.take();
  if (findings.empty()) return;
  for (Finding& finding : findings) consider(std::move(finding));
  share_out_polling();
}

void Tracker::consider(Finding finding) {
  const auto known = processes_.find(finding.pid);
  const MemoryReader* reader = known == processes_.end() ? nullptr : known->second.reader();
  const bool is_outdated = known != processes_.end() && finding.asked_ns < known->second.since_ns();
  switch (finding.probe.result) {
    case Probe::Result::found:
      if (reader != nullptr && reader->memory().identity() == finding.probe.memory->identity()) {
        return;
      }
      if (known == processes_.end() && processes_.size() >= kMostProcesses) {
        return warn_once(
            fmt::format("over {} processes tag; the rest have no tags here", kMostProcesses));
      }
      if (is_outdated && !finding.has_rung) return;
      return processes_.try_emplace(finding.pid, finding.pid, rules_, names_)
          .first->second.attach(std::move(finding.probe.memory), clock_offset_ns_,
                                finder_.born_ns());
    case Probe::Result::untagged:  // it has called exec
      if (reader != nullptr && !is_outdated &&
          tag_abi::load(reader->memory().header().has_beacon) != 0) {
        known->second.detach();
      }
      return;
    case Probe::Result::forbidden:
      if (reader != nullptr) return;
      return warn_once(fmt::format(
          "process {} has tags that we may not open; run as root, or start it after shimobserve",
          finding.pid));
    case Probe::Result::unusable:
      return warn_once(fmt::format(
          "process {} has tags that we cannot read; use the same version of libshimobserve in it",
          finding.pid));
    case Probe::Result::gone:
      return;
  }
}

// A sweep of many slots is too slow to time any of them, so beyond a limit processes stamp.
void Tracker::share_out_polling() {
  Poller::Watches watches;
  std::uint32_t slots = 0;
  for (auto& [pid, process] : processes_) {
    MemoryReader* reader = process.reader();
    if (reader == nullptr || reader->is_stamping()) continue;
    const std::uint32_t its_slots = reader->memory().slots_used();
    if (!can_poll_ || watches.size() == kMostWatches || slots + its_slots > Watch::kMostSlots) {
      process.read();
      reader->start_stamping();
      continue;
    }
    if (!reader->watch()) reader->start_polling(watches.size() < 2 ? kLargeQueue : kSmallQueue);
    slots += its_slots;
    watches.push_back(reader->watch());
  }
  if (watches == watches_) return;
  watches_ = watches;
  poller_.watch(std::move(watches));
}

void Tracker::look_around(std::int64_t now_ns) {
  if (now_ns - asked_ns_ < kAskPeriodNs) return;
  asked_ns_ = now_ns;
  finder_.look_at(candidates_);
  candidates_.clear();
  if (now_ns - swept_ns_ < kRelookPeriodNs) return;
  swept_ns_ = now_ns;
  // Once more: a process may have registered since we looked, and then gone to sleep.
  for (pid_t& pid : noted_) {
    if (pid != 0) candidates_.push_back({pid, pid});
    pid = 0;
  }
  for (auto entry = processes_.begin(); entry != processes_.end();) {
    auto& [pid, process] = *entry;
    const MemoryReader* reader = process.reader();
    if (reader != nullptr && tag_abi::load(reader->memory().header().threads_refused) != 0) {
      warn_once(fmt::format("process {} has over {} tagged threads; the rest have no tags", pid,
                            tag_abi::kSlots));
    }
    if (reader != nullptr && ::kill(pid, 0) != 0 && errno == ESRCH) process.detach();
    const bool is_over = process.reader() == nullptr && now_ns - process.since_ns() > kAfterlifeNs;
    entry = is_over ? processes_.erase(entry) : std::next(entry);
  }
}

std::int64_t Tracker::read() {
  std::int64_t known_until_ns = monotonic_ns();
  admit();
  share_out_polling();
  for (auto& [pid, process] : processes_) {
    process.read();
    if (const MemoryReader* reader = process.reader()) {
      known_until_ns = std::min(known_until_ns, reader->known_until_ns());
    }
  }
  return known_until_ns;
}

}  // namespace shim
