#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/unique_fd.hpp"
#include "record/tags/tag_memory.hpp"

namespace shim {

// Accepts the memfds that processes send when they start to tag: see layout.hpp.
class RegistrationListener {
 public:
  // Gets the sender's pid, from the kernel and in our PID namespace. The result is `gone` if the
  // process connected but no descriptor arrived.
  using Handler = std::function<void(pid_t, Probe)>;
  // Closes a descriptor on another thread, since closing one that a stranger sent can block.
  // Returns false once too many are waiting.
  using CloseLater = std::function<bool(UniqueFd)>;

  // Listens on nothing if tag_abi::kObservers others already do.
  explicit RegistrationListener(CloseLater close_later);
  RegistrationListener(const RegistrationListener&) = delete;
  RegistrationListener& operator=(const RegistrationListener&) = delete;
  ~RegistrationListener();

  // Handles every registration made so far. One syscall if there is none.
  void receive(const Handler& handle);

  // If the kernel may have refused a registration since the last call, the earliest time of that.
  std::optional<std::int64_t> take_overflow();
  // Whether the last receive() had to leave registrations behind, for lack of descriptors.
  [[nodiscard]] bool is_behind() const noexcept { return is_behind_; }
  // Whether a process has connected and is yet to send.
  [[nodiscard]] bool has_pending() const noexcept { return !pending_.empty(); }
  // Readable when a process connects.
  [[nodiscard]] int wake_fd() const noexcept { return epoll_.get(); }

 private:
  struct Queue {
    UniqueFd socket;
    // Since the start of the last receive() that caught up with it, or 0 if that left it empty.
    std::int64_t accepted = 0;
  };
  struct Connection {
    UniqueFd socket;
    std::int64_t accepted_ns = 0;
  };

  bool accept_all(int index, const Handler& handle);
  bool try_to_receive(Connection& connection, const Handler& handle);
  void close_connection(UniqueFd socket);

  CloseLater close_later_;
  std::int64_t backlog_;  // a queue is full with one more than this
  UniqueFd epoll_;
  std::array<Queue, tag_abi::kQueues> queues_;
  std::vector<Connection> pending_;
  std::int64_t clock_offset_ns_;
  std::int64_t began_ns_ = 0;    // of the present receive()
  std::int64_t created_ns_ = 0;  // of the memory last received, by the kernel's clock
  std::int64_t caught_up_ns_;    // every registration from before this time has been accepted
  std::optional<std::int64_t> overflow_ns_;
  bool is_behind_ = false;
  bool can_close_ = true;
};

}  // namespace shim
