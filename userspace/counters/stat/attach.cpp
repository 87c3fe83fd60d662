#include "counters/stat/attach.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <set>

#include "system/host/topology.hpp"

namespace shim {
namespace {

// Most doubts end by themselves, when the thread in question exits.
constexpr std::int64_t kDoubtPatienceNs = 50 * kMillisecond;
constexpr std::int64_t kSettleLimitNs = 2 * kSecond;

// A thread that is born while we attach has counters already if, and only if, its parent had. So
// we go round until every thread that we see is accounted for by its lineage.
class Attacher {
 public:
  Attacher(const CounterPlan& plan, ThreadTracker& tracker) : plan_(plan), tracker_(tracker) {}

  Attachment run(std::size_t spare_fds) {
    const std::vector<pid_t> first_seen = tracker_.look();
    listen_if_affordable(first_seen.size(), plan_.slots.size() + spare_fds);
    for (const pid_t tid : first_seen) adopt(tid);
    const bool settled = tracker_.is_listening() ? settle() : saw_no_birth();
    return {std::move(families_), settled};
  }

 private:
  void listen_if_affordable(std::size_t threads, std::size_t counters_each) {
    constexpr std::size_t kMostWatchers = 200'000;  // a few seconds' work to open
    const std::size_t cpus = online_cpus().size();
    const std::size_t wanted = (threads + threads / 8 + 16) * (cpus + counters_each) + 64;
    if (raise_descriptor_limit(2 * wanted) >= wanted && threads * cpus <= kMostWatchers) {
      tracker_.listen();
    }
  }

  void adopt(pid_t tid) {
    if (auto family = open_family(tid, plan_, {.follow = Follow::threads}, tracker_)) {
      families_.emplace(tid, std::move(*family));
    } else {
      gone_.insert(tid);
    }
    if (families_.size() % 64 == 0) tracker_.read_records();
  }

  [[nodiscard]] Inheritance inheritance_of(pid_t tid) const {
    return find_inheritance(tid, tracker_.threads(), [&](pid_t root) {
      const auto family = families_.find(root);
      return family == families_.end() ? std::nullopt : std::optional(family->second.opening);
    });
  }

  // Whether all is in order. Closing a family takes its counters from every member.
  bool review() {
    const std::vector<pid_t> live = tracker_.look();
    tracker_.read_records();
    bool in_order = true;
    for (const pid_t tid : live) {
      if (gone_.contains(tid)) continue;
      const Inheritance inherited = inheritance_of(tid);
      const bool has_own = families_.contains(tid);
      if (!inherited.doubtful && has_own == (inherited.root == 0)) continue;
      in_order = false;
      if (inherited.doubtful) {
        const std::int64_t opened_ns = families_.at(inherited.root).opening.ended_ns;
        if (may_reopen_ && monotonic_ns() > opened_ns + kDoubtPatienceNs)
          families_.erase(inherited.root);
      } else if (!has_own) {
        adopt(tid);
      }
      // Its birth was announced only after we had seen it and given it counters.
      if (has_own) families_.erase(tid);
    }
    return in_order;
  }

  bool settle() {
    constexpr int kCleanReviews = 2;  // /proc may skip a thread while others exit
    const timespec pause = to_timespec(kMillisecond);
    const std::int64_t deadline_ns = monotonic_ns() + kSettleLimitNs;
    int clean = 0;
    while (clean < kCleanReviews && monotonic_ns() < deadline_ns) {
      ::nanosleep(&pause, nullptr);
      clean = review() ? clean + 1 : 0;
    }
    if (clean == kCleanReviews) return tracker_.has_missed_nothing();
    // Leave nobody without counters for the sake of a doubt.
    may_reopen_ = false;
    review();
    return false;
  }

  // Without records a newcomer is left alone: it may be missed, but is never counted twice.
  bool saw_no_birth() {
    const std::vector<pid_t> live = tracker_.look();
    return std::all_of(live.begin(), live.end(),
                       [&](pid_t tid) { return families_.contains(tid) || gone_.contains(tid); });
  }

  const CounterPlan& plan_;
  ThreadTracker& tracker_;
  Families families_;
  std::set<pid_t> gone_;  // a first thread that has exited stays in /proc
  bool may_reopen_ = true;
};

}  // namespace

Attachment attach_to_process(const CounterPlan& plan, ThreadTracker& tracker,
                             std::size_t spare_fds) {
  return Attacher(plan, tracker).run(spare_fds);
}

std::size_t raise_descriptor_limit(std::size_t wanted) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit beyond{wanted, wanted};
  if (wanted > limit.rlim_max && ::setrlimit(RLIMIT_NOFILE, &beyond) == 0) return wanted;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_max;
}

}  // namespace shim
