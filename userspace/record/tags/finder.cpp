#include "record/tags/finder.hpp"

#include <poll.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>

#include "base/clock.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace shim {
namespace {

constexpr std::size_t kMostCallers = 64;
constexpr std::size_t kMostCandidates = 4'096;
constexpr std::size_t kMostDiscards = 256;
constexpr std::size_t kMostPassedFds = 253;  // the kernel's SCM_MAX_FD
constexpr std::int64_t kCallerPatienceNs = kSecond;

UniqueFd open_doorbell() {
  for (int index = 0; index < tag_abi::kDoorbells; ++index) {
    UniqueFd socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    const tag_abi::DoorbellAddress address(index);
    if (::bind(socket.get(), address.get(), address.size) == 0 &&
        ::listen(socket.get(), SOMAXCONN) == 0) {
      return socket;
    }
  }
  return {};  // beacons still work
}

// False if nothing has come yet. There is room for every descriptor, since the kernel would close
// the rest on this thread.
bool receive_fds(int socket, std::vector<UniqueFd>& fds) {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostPassedFds * sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  if (::recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0) return errno != EAGAIN;
  const cmsghdr* part = CMSG_FIRSTHDR(&message);
  if (part == nullptr || part->cmsg_type != SCM_RIGHTS) return true;
  for (std::size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
    fds.emplace_back(fd);
  }
  return true;
}

// Not so after `unshare --pid` alone, and then its numbers would name other processes.
bool proc_is_ours() {
  std::array<char, 16> target{};
  return ::readlink("/proc/self", target.data(), target.size() - 1) > 0 &&
         target.data() == std::to_string(::getpid());
}

Finding examine(const TagCandidate& candidate) {
  Finding finding{candidate.pid, monotonic_ns()};
  finding.probe = probe_beacon(candidate.tid);
  return finding;
}

}  // namespace

// Shared with the worker, which may outlive the Finder.
struct Finder::Desk {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<TagCandidate> candidates;
  std::vector<UniqueFd> discards;  // closing a stranger's descriptor can block
  std::vector<Finding> findings;
  bool is_busy = true;
  bool is_closed = false;

  bool await_idle(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex);
    return changed.wait_for(lock, patience, [this] { return !is_busy; });
  }
};

Finder::Finder()
    : born_ns_(monotonic_ns()), desk_(std::make_shared<Desk>()), doorbell_(open_doorbell()) {
  // The doorbell opens before the scan, so that no process falls between the two.
  for (const std::string& entry : list_directory("/proc")) {
    if (const auto pid = parse_integer<pid_t>(entry)) desk_->candidates.push_back({*pid, *pid});
  }
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  worker_ = std::thread(work, desk_);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  desk_->await_idle(std::chrono::seconds(2));
}

Finder::~Finder() {
  {
    const std::lock_guard lock(desk_->mutex);
    desk_->is_closed = true;
    desk_->is_busy = true;
    desk_->discards.push_back(std::move(doorbell_));
    for (Caller& caller : callers_) desk_->discards.push_back(std::move(caller.socket));
  }
  desk_->changed.notify_all();
  if (desk_->await_idle(std::chrono::seconds(1))) {
    worker_.join();
  } else {
    worker_.detach();
  }
}

void Finder::work(const std::shared_ptr<Desk>& desk) {
  const bool can_probe = proc_is_ours();
  std::unique_lock lock(desk->mutex);
  for (;;) {
    while (!desk->candidates.empty() || !desk->discards.empty()) {
      desk->is_busy = true;
      const std::vector<TagCandidate> candidates = std::exchange(desk->candidates, {});
      std::vector<UniqueFd> discards = std::exchange(desk->discards, {});
      lock.unlock();
      discards.clear();
      for (const TagCandidate& candidate : candidates) {
        if (!can_probe) break;
        Finding finding = examine(candidate);
        const std::lock_guard report(desk->mutex);
        desk->findings.push_back(std::move(finding));
      }
      lock.lock();
    }
    desk->is_busy = false;
    desk->changed.notify_all();
    if (desk->is_closed) return;
    desk->changed.wait(lock);
  }
}

void Finder::follow_this_thread() {
  std::array<cpu_set_t, 8> cpus{};  // room for the kernel's most
  if (::sched_getaffinity(0, sizeof cpus, cpus.data()) != 0) return;
  ::pthread_setaffinity_np(worker_.native_handle(), sizeof cpus, cpus.data());
}

void Finder::look_at(const std::vector<TagCandidate>& candidates) {
  if (candidates.empty()) return;
  {
    const std::lock_guard lock(desk_->mutex);
    if (desk_->candidates.size() > kMostCandidates) return;
    desk_->candidates.insert(desk_->candidates.end(), candidates.begin(), candidates.end());
  }
  desk_->changed.notify_all();
}

std::vector<Finding> Finder::take() {
  std::vector<Finding> findings;
  bool has_room = false;
  {
    const std::lock_guard lock(desk_->mutex);
    findings.swap(desk_->findings);
    has_room = desk_->discards.size() < kMostDiscards;
  }
  if (!has_room) return findings;
  accept_callers();
  std::erase_if(callers_, [&](Caller& caller) { return hear(caller, findings); });
  return findings;
}

void Finder::accept_callers() {
  pollfd bell{doorbell_.get(), POLLIN};
  while (callers_.size() < kMostCallers && ::poll(&bell, 1, 0) > 0) {
    UniqueFd socket(::accept4(doorbell_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) return;
    callers_.push_back({std::move(socket), monotonic_ns()});
  }
}

// True once we are done with the caller.
bool Finder::hear(Caller& caller, std::vector<Finding>& findings) {
  std::vector<UniqueFd> fds;
  if (!receive_fds(caller.socket.get(), fds) &&
      monotonic_ns() - caller.accepted_ns < kCallerPatienceNs) {
    return false;
  }
  ucred peer{};
  socklen_t size = sizeof peer;
  ::getsockopt(caller.socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  // A process outside our PID namespace has pid 0, and its rows have no ids to match.
  if (fds.size() == 1 && peer.pid > 0) {
    auto memory = TagMemory::map(fds.front().get());
    const auto result = memory ? Probe::Result::found : Probe::Result::unusable;
    findings.push_back({peer.pid, monotonic_ns(), {result, std::move(memory)}, true});
  }
  for (UniqueFd& fd : fds) discard(std::move(fd));
  discard(std::move(caller.socket));
  return true;
}

void Finder::discard(UniqueFd fd) {
  {
    const std::lock_guard lock(desk_->mutex);
    desk_->discards.push_back(std::move(fd));
  }
  desk_->changed.notify_all();
}

}  // namespace shim
