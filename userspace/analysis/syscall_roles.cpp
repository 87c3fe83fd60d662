#include "analysis/syscall_roles.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

namespace shim {

void SyscallRoles::look_up(NameId name, const NameTable& names) {
  using Names = std::pair<SyscallRole, std::string_view>;
  constexpr std::array kNames = {
      Names{SyscallRole::polls,
            " _newselect accept accept4 epoll_pwait epoll_pwait2 epoll_wait io_getevents "
            "io_pgetevents io_uring_enter poll ppoll pselect6 select "},
      Names{SyscallRole::receives,
            " mq_timedreceive msgrcv read readv recv recvfrom recvmmsg recvmsg "},
      Names{SyscallRole::sends,
            " mq_timedsend msgsnd send sendfile sendfile64 sendmmsg sendmsg sendto splice write "
            "writev "},
      Names{SyscallRole::sleeps, " clock_nanosleep nanosleep "},
      Names{SyscallRole::futex, " futex futex_wait futex_waitv "},
      Names{SyscallRole::obstacle,
            " connect fcntl fcntl64 fdatasync flock fsync msync sync sync_file_range syncfs "}};
  std::string_view text = names[name];
  if (text.ends_with("_time64")) text.remove_suffix(std::string_view("_time64").size());
  const std::string word = " " + std::string(text) + " ";
  const auto* known = std::ranges::find_if(
      kNames, [&](const Names& role) { return role.second.find(word) != std::string_view::npos; });
  roles_.resize(std::max<std::size_t>(roles_.size(), name + 1), kNotLookedUp);
  roles_[name] = known == kNames.end() ? SyscallRole::other : known->first;
}

}  // namespace shim
