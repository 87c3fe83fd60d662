#include "system/host/service_manager.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <string_view>

#include "base/text.hpp"
#include "base/unique_fd.hpp"

namespace shim {

// One datagram, as sd_notify(3) describes it, which is too little to link libsystemd for.
void announce_readiness() noexcept {
  const char* socket_name = std::getenv("NOTIFY_SOCKET");
  // Another service's child inherits both variables, and must not speak for it.
  const char* service = std::getenv("SYSTEMD_EXEC_PID");
  if (socket_name == nullptr) return;
  if (service != nullptr && parse_integer<pid_t>(service) != ::getpid()) return;

  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length =
      std::string_view(socket_name).copy(address.sun_path, sizeof address.sun_path);
  if (address.sun_path[0] == '@') address.sun_path[0] = '\0';
  constexpr std::string_view kReady = "READY=1";
  const UniqueFd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ::sendto(socket.get(), kReady.data(), kReady.size(), MSG_NOSIGNAL,
           reinterpret_cast<const sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + length);
}

}  // namespace shim
