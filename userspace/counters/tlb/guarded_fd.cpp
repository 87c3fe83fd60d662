#include "counters/tlb/guarded_fd.hpp"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace shim {
namespace {

// A descriptor numbered above the soft RLIMIT_NOFILE takes none of the program's own, and loops
// that close every number stop short of it. Under a large limit a lower number is used, since fork
// would have to copy a large descriptor table.
int copy_out_of_the_way(int fd) noexcept {
  constexpr rlim_t kUsualLimit = 1024;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  int copy = -1;
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  if (limit.rlim_cur <= 4 * kUsualLimit && limit.rlim_cur < limit.rlim_max &&
      ::setrlimit(RLIMIT_NOFILE, &raised) == 0) {
    copy = ::fcntl(fd, F_DUPFD_CLOEXEC, static_cast<int>(limit.rlim_cur));
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }
  if (copy >= 0) return copy;
  return ::fcntl(fd, F_DUPFD_CLOEXEC,
                 static_cast<int>(std::min(limit.rlim_cur, kUsualLimit) * 3 / 4));
}

}  // namespace

bool FileIdentity::matches(int fd) const noexcept {
  struct stat status {};
  if (::fstat(fd, &status) != 0 || status.st_dev != device || status.st_ino != inode) return false;
  std::uint64_t id = 0;
  return perf_id == 0 || (::ioctl(fd, PERF_EVENT_IOC_ID, &id) == 0 && id == perf_id);
}

bool GuardedFd::keep_copy(int fd, bool is_perf_event) noexcept {
  close();
  struct stat status {};
  if (::fstat(fd, &status) != 0) return false;
  identity_ = {status.st_dev, status.st_ino};
  if (is_perf_event && ::ioctl(fd, PERF_EVENT_IOC_ID, &identity_.perf_id) != 0) return false;
  fd_ = copy_out_of_the_way(fd);
  return fd_ >= 0;
}

void GuardedFd::close() noexcept {
  if (get() >= 0) ::close(fd_);
  fd_ = -1;
}

}  // namespace shim
