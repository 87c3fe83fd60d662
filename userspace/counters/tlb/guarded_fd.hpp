#pragma once

#include <sys/types.h>

#include <cstdint>

namespace shim {

// What a descriptor refers to. Every perf event has the same inode, but an id of its own.
struct FileIdentity {
  dev_t device = 0;
  ino_t inode = 0;
  std::uint64_t perf_id = 0;

  // Whether `fd` is open and refers to this.
  [[nodiscard]] bool matches(int fd) const noexcept;
};

// A descriptor of ours in a program that knows nothing of it. It is kept at a number that the
// program is unlikely to want, and is checked before each use, since the program may close or reuse
// any number.
class GuardedFd {
 public:
  GuardedFd() = default;
  GuardedFd(const GuardedFd&) = delete;
  GuardedFd& operator=(const GuardedFd&) = delete;
  ~GuardedFd() { close(); }

  // Keeps a close-on-exec copy of `fd`. False, with errno set, if it cannot.
  bool keep_copy(int fd, bool is_perf_event) noexcept;
  // -1 unless it is still ours.
  [[nodiscard]] int get() const noexcept { return identity_.matches(fd_) ? fd_ : -1; }
  void close() noexcept;

 private:
  int fd_ = -1;
  FileIdentity identity_;
};

}  // namespace shim
