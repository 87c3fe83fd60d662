#include "counters/tlb/own_counters.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "system/pmu/counter_plan.hpp"

namespace shim {

OwnCounters::OwnCounters(CounterPlan plan)
    : plan_(std::move(plan)), just_opened_(plan_.slots.size()) {
  // Other libraries are initialised before a preloaded one, and some start threads.
  std::vector<pid_t> tids;
  for (const std::string& name : list_directory("/proc/self/task")) {
    tids.push_back(parse_integer<pid_t>(name).value_or(0));
  }
  // No /proc, or that of another PID namespace.
  if (std::find(tids.begin(), tids.end(), ::gettid()) == tids.end()) tids = {0};
  for (const pid_t tid : tids) {
    if (open_on(roots_.emplace_back(plan_.slots.size()), tid)) continue;
    if (errno == ESRCH) {
      roots_.pop_back();
    } else {
      open_error_ = errno;
    }
  }
  roots_in_use_ = roots_.size();
}

bool OwnCounters::open_on(RootCounters& root, pid_t tid) noexcept {
  bool opened = open_counters(plan_, tid, {.follow = Follow::threads}, just_opened_);
  for (std::size_t i = 0; i < just_opened_.size(); ++i) {
    opened = opened && root.fds[i].keep_copy(just_opened_[i].get(), true);
    root.zero[i] = {};
    just_opened_[i].reset();
  }
  return opened;
}

void OwnCounters::restart_in_child() noexcept {
  for (RootCounters& root : roots_) {
    for (GuardedFd& fd : root.fds) fd.close();
  }
  roots_in_use_ = 1;
  open_error_ = open_on(roots_.front(), 0) ? 0 : errno;
}

void OwnCounters::start_from_zero() noexcept {
  for (RootCounters& root : roots_) {
    for (std::size_t i = 0; i < root.fds.size(); ++i) {
      root.zero[i] = read_counter(root.fds[i].get());
    }
  }
}

std::vector<Count> OwnCounters::counts() const {
  std::vector<Count> totals(plan_.events.size());
  std::vector<Reading> now(plan_.slots.size());
  for (std::size_t f = 0; f < roots_in_use_; ++f) {
    const RootCounters& root = roots_[f];
    for (std::size_t i = 0; i < now.size(); ++i) now[i] = read_counter(root.fds[i].get());
    for (std::size_t e = 0; e < totals.size(); ++e) totals[e] += plan_.count(e, root.zero, now);
  }
  return totals;
}

std::string OwnCounters::problem() const {
  if (open_error_ != 0) {
    return os_error("cannot open the counters", "check ulimit -n", open_error_).what();
  }
  for (std::size_t f = 0; f < roots_in_use_; ++f) {
    for (const GuardedFd& fd : roots_[f].fds) {
      if (fd.get() < 0) return "the program closed our descriptors; count it with shimstat instead";
    }
  }
  return {};
}

}  // namespace shim
