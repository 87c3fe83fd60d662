#include "counters/tlb/host_counters.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "system/pmu/open_counters.hpp"

namespace shim {

HostCounters::HostCounters(CounterPlan plan)
    : plan_(std::move(plan)), unparked_(plan_.slots.size()) {
  // Other libraries are initialised before a preloaded one, and some start threads.
  std::vector<pid_t> tids;
  for (const std::string& name : list_directory("/proc/self/task")) {
    tids.push_back(parse_integer<pid_t>(name).value_or(0));
  }
  // No /proc, or that of another PID namespace.
  if (std::find(tids.begin(), tids.end(), ::gettid()) == tids.end()) tids = {0};
  for (const pid_t tid : tids) {
    if (open_family(families_.emplace_back(plan_.slots.size()), tid)) continue;
    if (errno == ESRCH) {
      families_.pop_back();
    } else {
      open_error_ = errno;
    }
  }
  families_in_use_ = families_.size();
}

bool HostCounters::open_family(Family& family, pid_t tid) noexcept {
  bool opened = open_counters(plan_, tid, {.follow = Follow::threads}, unparked_);
  for (std::size_t i = 0; i < unparked_.size(); ++i) {
    opened = opened && family.fds[i].park(unparked_[i].get(), true);
    family.zero[i] = {};
    unparked_[i].reset();
  }
  return opened;
}

void HostCounters::restart_in_child() noexcept {
  for (Family& family : families_) {
    for (ParkedFd& fd : family.fds) fd.close();
  }
  families_in_use_ = 1;
  open_error_ = open_family(families_.front(), 0) ? 0 : errno;
}

void HostCounters::start_from_zero() noexcept {
  for (Family& family : families_) {
    for (std::size_t i = 0; i < family.fds.size(); ++i) {
      family.zero[i] = read_counter(family.fds[i].get());
    }
  }
}

std::vector<Count> HostCounters::counts() const {
  std::vector<Count> totals(plan_.events.size());
  std::vector<Reading> now(plan_.slots.size());
  for (std::size_t f = 0; f < families_in_use_; ++f) {
    const Family& family = families_[f];
    for (std::size_t i = 0; i < now.size(); ++i) now[i] = read_counter(family.fds[i].get());
    for (std::size_t e = 0; e < totals.size(); ++e) totals[e] += plan_.count(e, family.zero, now);
  }
  return totals;
}

std::string HostCounters::problem() const {
  if (open_error_ != 0) {
    return os_error("cannot open the counters", "check ulimit -n", open_error_).what();
  }
  for (std::size_t f = 0; f < families_in_use_; ++f) {
    for (const ParkedFd& fd : families_[f].fds) {
      if (fd.get() < 0) return "the program closed our descriptors; count it with shimstat instead";
    }
  }
  return {};
}

}  // namespace shim
