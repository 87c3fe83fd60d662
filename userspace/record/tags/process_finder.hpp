#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "record/tags/registration_listener.hpp"
#include "record/tags/tag_memory.hpp"

namespace shim {

// A process to look up in /proc.
struct TagCandidate {
  pid_t pid = 0;
  pid_t tid = 0;  // a thread of it that was alive a moment ago
  bool ran_on_observed_cpu = true;
};

// What was learnt about one process. The pid comes from the kernel, and is in our PID namespace.
struct Discovery {
  pid_t pid = 0;
  std::int64_t asked_ns = 0;  // the probe describes the process at some time after this
  Probe probe;
  bool is_registration = false;  // it came through a socket, and not from /proc
  bool ran_on_observed_cpu = false;
};

// Finds tagged processes: those that register, those that exist when it is made, and those that it
// is asked to probe. A thread of its own does whatever another process could make slow.
class ProcessFinder {
 public:
  ProcessFinder();
  ProcessFinder(const ProcessFinder&) = delete;
  ProcessFinder& operator=(const ProcessFinder&) = delete;
  ~ProcessFinder();

  // Gives its thread the affinity of the calling one.
  void follow_this_thread();
  [[nodiscard]] std::int64_t listening_since_ns() const { return listening_since_ns_; }
  [[nodiscard]] RegistrationListener& listener() { return *listener_; }

  void probe(const std::vector<TagCandidate>& candidates);
  // False if the probes are still not done after that long.
  bool await_probes(std::chrono::milliseconds timeout);
  // Hands over the finished probes, and every registration made by now.
  void take(const std::function<void(Discovery)>& handle);

 private:
  struct Shared;

  static void work(const std::shared_ptr<Shared>& shared);
  bool close_later(UniqueFd fd);

  std::int64_t listening_since_ns_;
  std::shared_ptr<Shared> shared_;
  std::optional<RegistrationListener> listener_;
  std::thread worker_;
};

}  // namespace shim
