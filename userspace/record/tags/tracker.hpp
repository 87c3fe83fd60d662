#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "model/row.hpp"
#include "record/tags/finder.hpp"
#include "record/tags/poller.hpp"
#include "record/tags/tagged_process.hpp"

namespace shim {

// Keeps the set of tagged processes up to date, and decides which are polled and which stamp.
class Tracker {
 public:
  using Warn = std::function<void(const std::string&)>;

  Tracker(Finder& finder, bool can_poll, const TimelineRules& rules, NameTable& names, Warn warn);

  // A process that runs on an observed CPU is looked at now and then, in case it has begun to tag.
  void note(const Row& row) {
    pid_t& noted = noted_[static_cast<std::uint32_t>(row.pid) % noted_.size()];
    if (row.pid <= 0 || noted == row.pid || row.state == State::kernel) return;
    noted = row.pid;
    candidates_.push_back({row.pid, row.tid});
  }

  // Takes in the processes that have begun to tag. One syscall if there are none.
  void admit();
  // Has the noted processes looked at, and lets go of those that have ended.
  void look_around(std::int64_t now_ns);
  // Reads every process, and gives the time before which all their changes are known.
  std::int64_t read();

  [[nodiscard]] std::map<pid_t, TaggedProcess>& processes() { return processes_; }
  [[nodiscard]] Poller& poller() { return poller_; }
  [[nodiscard]] const Poller::Watches& watches() const { return watches_; }
  // Says each thing once, and only so many things.
  void warn_once(const std::string& message);

 private:
  void consider(Finding finding);
  void share_out_polling();

  Finder& finder_;
  bool can_poll_;
  const TimelineRules& rules_;
  NameTable& names_;
  Warn warn_;
  std::set<std::string> warned_;
  std::int64_t clock_offset_ns_;
  Poller poller_;
  Poller::Watches watches_;
  std::map<pid_t, TaggedProcess> processes_;
  std::array<pid_t, 1'024> noted_{};
  std::vector<TagCandidate> candidates_;
  std::int64_t asked_ns_ = 0;
  std::int64_t swept_ns_ = 0;
};

}  // namespace shim
