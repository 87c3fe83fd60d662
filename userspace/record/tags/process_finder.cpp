#include "record/tags/process_finder.hpp"

#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <utility>

#include "base/clock.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace shim {
namespace {

constexpr std::size_t kMostCandidates = 4'096;
constexpr std::size_t kMostUnclosed = 256;

// False after `unshare --pid` without a new /proc, whose pids then name other processes.
bool proc_matches_pid_namespace() {
  std::array<char, 16> target{};
  return ::readlink("/proc/self", target.data(), target.size() - 1) > 0 &&
         target.data() == std::to_string(::getpid());
}

}  // namespace

// Shared with the worker thread, which may outlive the ProcessFinder.
struct ProcessFinder::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<TagCandidate> candidates;
  std::vector<UniqueFd> to_close;
  std::vector<Discovery> discoveries;
  bool is_busy = true;
  bool should_exit = false;
};

ProcessFinder::ProcessFinder()
    : listening_since_ns_(monotonic_ns()), shared_(std::make_shared<Shared>()) {
  // Listening begins before the scan, so that a process that starts meanwhile is not missed.
  listener_.emplace([this](UniqueFd fd) { return close_later(std::move(fd)); });
  for (const std::string& entry : list_directory("/proc")) {
    if (const auto pid = parse_integer<pid_t>(entry)) {
      shared_->candidates.push_back({*pid, *pid, false});
    }
  }
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  worker_ = std::thread(work, shared_);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  await_probes(std::chrono::seconds(2));
}

ProcessFinder::~ProcessFinder() {
  listener_.reset();
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->should_exit = true;
    shared_->is_busy = true;
  }
  shared_->changed.notify_all();
  if (await_probes(std::chrono::seconds(1))) {
    worker_.join();
  } else {
    worker_.detach();
  }
}

void ProcessFinder::work(const std::shared_ptr<Shared>& shared) {
  const bool can_probe = proc_matches_pid_namespace();
  std::unique_lock lock(shared->mutex);
  for (;;) {
    while (!shared->candidates.empty() || !shared->to_close.empty()) {
      const std::vector<TagCandidate> candidates = std::exchange(shared->candidates, {});
      std::vector<UniqueFd> to_close = std::exchange(shared->to_close, {});
      lock.unlock();
      to_close.clear();
      for (const TagCandidate& candidate : candidates) {
        if (!can_probe) break;
        Discovery discovery{candidate.pid, monotonic_ns(), probe_marker(candidate.tid), false,
                            candidate.ran_on_observed_cpu};
        const std::lock_guard report(shared->mutex);
        shared->discoveries.push_back(std::move(discovery));
      }
      lock.lock();
    }
    shared->is_busy = false;
    shared->changed.notify_all();
    if (shared->should_exit) return;
    shared->changed.wait(lock);
  }
}

void ProcessFinder::follow_this_thread() {
  std::array<cpu_set_t, 8> cpus{};  // room for the largest NR_CPUS
  if (::sched_getaffinity(0, sizeof cpus, cpus.data()) != 0) return;
  ::pthread_setaffinity_np(worker_.native_handle(), sizeof cpus, cpus.data());
}

void ProcessFinder::probe(const std::vector<TagCandidate>& candidates) {
  if (candidates.empty()) return;
  {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->candidates.size() > kMostCandidates) return;
    shared_->candidates.insert(shared_->candidates.end(), candidates.begin(), candidates.end());
    shared_->is_busy = true;
  }
  shared_->changed.notify_all();
}

bool ProcessFinder::await_probes(std::chrono::milliseconds timeout) {
  std::unique_lock lock(shared_->mutex);
  return shared_->changed.wait_for(lock, timeout, [this] { return !shared_->is_busy; });
}

void ProcessFinder::take(const std::function<void(Discovery)>& handle) {
  std::vector<Discovery> discoveries;
  {
    const std::lock_guard lock(shared_->mutex);
    discoveries.swap(shared_->discoveries);
  }
  for (Discovery& discovery : discoveries) handle(std::move(discovery));
  listener_->receive([&](pid_t pid, Probe probe) {
    handle({pid, monotonic_ns(), std::move(probe), true});
  });
}

bool ProcessFinder::close_later(UniqueFd fd) {
  const std::lock_guard lock(shared_->mutex);
  if (fd) shared_->to_close.push_back(std::move(fd));
  shared_->changed.notify_all();
  return shared_->to_close.size() < kMostUnclosed;
}

}  // namespace shim
