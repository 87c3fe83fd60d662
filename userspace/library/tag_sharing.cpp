#include "library/tag_sharing.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/clock.hpp"
#include "base/unique_fd.hpp"
#include "library/c_boundary.hpp"
#include "system/host/host_info.hpp"

namespace shim {
namespace {

// For how long a process stamps its tags if no observer answers its registration.
constexpr std::int64_t kGraceNs = kSecond;
// What a user namespace shows for every user that it cannot name.
constexpr uid_t kOverflowUid = 65'534;

// Makes the syscalls of tag_abi::kCreationSyscalls, all of them even if one fails.
tag_abi::Memory* create_memory(UniqueFd& file) {
  // Growing a file beyond this limit would raise SIGXFSZ.
  rlimit size{};
  const bool fits =
      ::getrlimit(RLIMIT_FSIZE, &size) == 0 && size.rlim_cur >= sizeof(tag_abi::Memory);
  file.reset(::memfd_create(tag_abi::kFileName, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  int fd = fits ? file.get() : -1;
  if (::fchmod(fd, S_IRUSR | S_IWUSR) != 0) fd = -1;
  if (::ftruncate(fd, sizeof(tag_abi::Memory)) != 0) fd = -1;
  if (::fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) fd = -1;
  void* address =
      ::mmap(nullptr, sizeof(tag_abi::Memory), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  const pid_t pid = ::getpid();
  if (address == MAP_FAILED) return nullptr;
  auto* memory = static_cast<tag_abi::Memory*>(address);
  memory->header.magic = tag_abi::kMagic;
  memory->header.version = tag_abi::kVersion;
  memory->header.pid = pid;
  return memory;
}

bool map_marker(int file) {
  for (const std::uintptr_t address : tag_abi::kMarkerAddresses) {
    // Only a hint: the kernel takes it if the place is free.
    void* wanted = reinterpret_cast<void*>(address);
    void* got = ::mmap(wanted, tag_abi::kMarkerBytes, PROT_NONE, MAP_SHARED, file, 0);
    if (got == wanted && ::madvise(got, tag_abi::kMarkerBytes, MADV_DONTFORK) == 0) return true;
    if (got != MAP_FAILED) ::munmap(got, tag_abi::kMarkerBytes);
  }
  return false;
}

// Anybody can listen on an abstract socket.
bool is_trusted_listener(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return false;
  return peer.uid == 0 || (peer.uid == ::geteuid() && peer.uid != kOverflowUid);
}

void send_descriptor(int socket, int file) {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof file)> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  cmsghdr* part = CMSG_FIRSTHDR(&message);
  *part = {.cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(part), &file, sizeof file);
  ::sendmsg(socket, &message, MSG_NOSIGNAL);
}

UniqueFd open_socket() {
  return UniqueFd(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

// To the first of the observer's queues that has room: see tag_abi::kQueues.
bool connect_to_observer(int socket, int observer) {
  const auto connect_to = [&](int queue) {
    const tag_abi::SocketAddress address(observer, queue);
    return ::connect(socket, address.get(), address.size) == 0;
  };
  for (int queue = 1; queue < tag_abi::kQueues; ++queue) {
    if (connect_to(queue)) return true;
    if (errno != EAGAIN) return connect_to(0);
  }
  return false;
}

// Never waits for an observer. Until one has answered, the process stamps its own tags.
void register_with_observers(UniqueFd socket, int file, tag_abi::Header& header) {
  bool has_registered = false;
  for (int observer = 0; observer < tag_abi::kObservers; ++observer) {
    if (!socket) socket = open_socket();
    if (!connect_to_observer(socket.get(), observer)) continue;
    if (is_trusted_listener(socket.get())) {
      if (!std::exchange(has_registered, true)) {
        tag_abi::store(header.grace_until_ns, header.created_ns + kGraceNs);
      }
      send_descriptor(socket.get(), file);
    }
    socket.reset();
  }
}

// Whether the descriptor table has room for one more than `socket`.
bool has_room_beside(const UniqueFd& socket) {
  return socket && UniqueFd(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
}

// Runs `job` on a temporary thread whose descriptor table is its own and empty. False if it cannot.
template <typename Job>
bool run_with_empty_fd_table(Job& job) {
  const auto body = [](void* argument) -> void* {
    if (::close_range(0, ~0U, CLOSE_RANGE_UNSHARE) != 0) return nullptr;
    (*static_cast<Job*>(argument))();
    return argument;
  };
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const bool has_started = ::pthread_create(&thread, nullptr, body, &job) == 0;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  void* result = nullptr;
  if (has_started) ::pthread_join(thread, &result);
  return result != nullptr;
}

}  // namespace

tag_abi::Memory* share_tag_memory(std::int64_t& clock_offset_ns,
                                  const std::function<void(tag_abi::Memory&)>& fill) noexcept {
  tag_abi::Memory* memory = nullptr;
  const auto share = [&](UniqueFd socket) {
    clock_offset_ns = at_c_boundary(std::int64_t{0}, [] { return time_namespace_offset_ns(); });
    UniqueFd file;
    memory = create_memory(file);
    if (memory == nullptr) return;
    memory->header.created_ns = monotonic_ns() - clock_offset_ns;
    fill(*memory);
    tag_abi::store(memory->header.has_marker, map_marker(file.get()) ? 1 : 0);
    register_with_observers(std::move(socket), file.get(), memory->header);
  };
  // This takes two descriptors, which a server at its RLIMIT_NOFILE does not have.
  UniqueFd socket = open_socket();
  if (!has_room_beside(socket) && errno == EMFILE) {
    socket.reset();
    auto job = [&] { share({}); };
    if (run_with_empty_fd_table(job)) return memory;
  }
  share(std::move(socket));
  return memory;
}

}  // namespace shim
