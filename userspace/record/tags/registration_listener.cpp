#include "record/tags/registration_listener.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/clock.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "system/host/host_info.hpp"

namespace shim {
namespace {

constexpr std::size_t kMostPending = 64;
constexpr std::int64_t kSendTimeoutNs = kSecond;

// What listen() grants when asked for SOMAXCONN. Without the sysctl, the oldest kernels' default.
std::int64_t granted_backlog() {
  const std::string text = read_file("/proc/sys/net/core/somaxconn").value_or("");
  const auto limit = parse_integer<std::int64_t>(text.substr(0, text.find('\n')));
  return std::min<std::int64_t>(limit.value_or(128), SOMAXCONN);
}

UniqueFd listen_on(int observer, int queue) {
  UniqueFd socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const tag_abi::SocketAddress address(observer, queue);
  if (::bind(socket.get(), address.get(), address.size) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    return {};
  }
  return socket;
}

bool has_connection(const UniqueFd& listener) {
  pollfd wanted{listener.get(), POLLIN};
  return ::poll(&wanted, 1, 0) > 0;
}

struct Message {
  bool is_waiting = false;      // nothing has come, and the peer is still connected
  bool has_descriptor = false;  // exactly one, as far as we can tell
  UniqueFd descriptor;          // the first; empty if our table had no room for it
};

// The message stays queued, so its descriptor is not lost if we have no room, and the kernel drops
// no last reference on this thread.
Message peek(int socket) {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = CMSG_LEN(sizeof(int))};
  if (::recvmsg(socket, &header, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0) {
    return {.is_waiting = errno == EAGAIN};
  }
  const bool is_truncated = (header.msg_flags & MSG_CTRUNC) != 0;
  const cmsghdr* part = CMSG_FIRSTHDR(&header);
  if (part == nullptr || part->cmsg_type != SCM_RIGHTS) return {.has_descriptor = is_truncated};
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(part), sizeof fd);
  return {.has_descriptor = !is_truncated, .descriptor = UniqueFd(fd)};
}

// With SO_PASSCRED every message has ancillary data, even an empty one, and end of file has none.
bool has_message(int socket) {
  const int on = 1;
  ::setsockopt(socket, SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
  msghdr header{};
  return ::recvmsg(socket, &header, MSG_PEEK | MSG_DONTWAIT) >= 0 &&
         (header.msg_flags & (MSG_CTRUNC | MSG_TRUNC)) != 0;
}

}  // namespace

RegistrationListener::RegistrationListener(CloseLater close_later)
    : close_later_(std::move(close_later)),
      backlog_(granted_backlog()),
      epoll_(::epoll_create1(EPOLL_CLOEXEC)),
      clock_offset_ns_(time_namespace_offset_ns()),
      caught_up_ns_(monotonic_ns()) {
  for (int observer = 0; observer < tag_abi::kObservers && !queues_[0].socket; ++observer) {
    for (int index = 0; index < tag_abi::kQueues; ++index) {
      UniqueFd& socket = queues_[index].socket = listen_on(observer, index);
      if (!socket) break;
      epoll_event event{.events = EPOLLIN, .data = {.fd = index}};
      ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket.get(), &event);
    }
  }
}

RegistrationListener::~RegistrationListener() {
  for (Queue& queue : queues_) close_later_(std::move(queue.socket));
  for (Connection& connection : pending_) close_later_(std::move(connection.socket));
}

std::optional<std::int64_t> RegistrationListener::take_overflow() {
  return std::exchange(overflow_ns_, std::nullopt);
}

void RegistrationListener::receive(const Handler& handle) {
  began_ns_ = monotonic_ns();
  is_behind_ = false;
  if (!can_close_) can_close_ = close_later_({});
  std::erase_if(pending_, [&](Connection& pending) { return try_to_receive(pending, handle); });
  std::array<epoll_event, tag_abi::kQueues> events{};
  const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  bool has_caught_up = true;
  for (int at = 0; at < count; ++at) has_caught_up &= accept_all(events[at].data.fd, handle);
  if (has_caught_up) caught_up_ns_ = began_ns_;
}

// True if it took every connection that was made before receive() began.
bool RegistrationListener::accept_all(int index, const Handler& handle) {
  Queue& queue = queues_[index];
  const bool is_last_resort =
      index == 0 || index + 1 == tag_abi::kQueues || !queues_[index + 1].socket;
  for (std::int64_t count = 1; count <= backlog_ + 2; ++count) {
    if (pending_.size() >= kMostPending || !can_close_) {
      is_behind_ = true;
      return false;
    }
    Connection connection{
        UniqueFd(::accept4(queue.socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC))};
    if (!connection.socket) {
      const bool is_empty = errno == EAGAIN;
      if (is_empty) queue.accepted = 0;
      is_behind_ = is_behind_ || !is_empty;
      return is_empty;
    }
    // A queue that has been full yields this many before we catch up with it.
    if (++queue.accepted > backlog_ && is_last_resort && !overflow_ns_)
      overflow_ns_ = caught_up_ns_;
    connection.accepted_ns = monotonic_ns();
    created_ns_ = 0;
    if (!try_to_receive(connection, handle)) pending_.push_back(std::move(connection));
    // The rest came later still. Under a steady stream, waiting for an empty queue would keep the
    // caller from its rings.
    if (created_ns_ > began_ns_ - clock_offset_ns_) {
      queue.accepted = has_connection(queue.socket) ? count : 0;
      return true;
    }
  }
  return false;
}

// True if we are done with the connection.
bool RegistrationListener::try_to_receive(Connection& connection, const Handler& handle) {
  Message message = peek(connection.socket.get());
  const bool has_no_room = message.has_descriptor && !message.descriptor;
  if ((message.is_waiting || has_no_room) &&
      monotonic_ns() - connection.accepted_ns < kSendTimeoutNs) {
    is_behind_ = is_behind_ || has_no_room;
    return false;
  }
  ucred peer{};
  socklen_t size = sizeof peer;
  ::getsockopt(connection.socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  Probe probe;
  if (message.descriptor) {
    if (message.has_descriptor) probe.memory = TagMemory::map(message.descriptor.get());
    probe.result = probe.memory ? Probe::Result::found : Probe::Result::unusable;
  }
  if (probe.memory) {
    created_ns_ = tag_abi::load(probe.memory->header().created_ns);
    ::recv(connection.socket.get(), nullptr, 0, MSG_DONTWAIT);
    message.descriptor.reset();
  } else if (message.descriptor) {
    can_close_ = close_later_(std::move(message.descriptor));
  }
  close_connection(std::move(connection.socket));
  // A process outside our PID namespace has pid 0, and its rows have no ids to match.
  if (peer.pid > 0) handle(peer.pid, std::move(probe));
  return true;
}

// An empty socket is closed here and now, so that a burst needs only two free descriptors. Closing
// any other would also close the descriptors in its messages.
void RegistrationListener::close_connection(UniqueFd socket) {
  ::shutdown(socket.get(), SHUT_RD);
  if (has_message(socket.get())) can_close_ = close_later_(std::move(socket));
}

}  // namespace shim
