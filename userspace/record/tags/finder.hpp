#pragma once

#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "base/unique_fd.hpp"
#include "record/tags/tag_memory.hpp"

namespace shim {

// News of one process. The pid is the kernel's word, in our PID namespace.
struct Finding {
  pid_t pid = 0;
  std::int64_t asked_ns = 0;  // the probe describes the process at some time after this
  Probe probe;
  bool has_rung = false;
};

struct TagCandidate {
  pid_t pid = 0;
  pid_t tid = 0;  // a thread of it that has just run
};

// Finds tagged processes: those that ring our doorbell, those that run when it is made, and those
// that it is told to look at. Whatever a process could make slow is left to a thread of its own.
class Finder {
 public:
  Finder();
  Finder(const Finder&) = delete;
  Finder& operator=(const Finder&) = delete;
  ~Finder();

  // Keeps its thread on the CPUs of the calling one.
  void follow_this_thread();
  [[nodiscard]] std::int64_t born_ns() const { return born_ns_; }

  void look_at(const std::vector<TagCandidate>& candidates);
  // What has been learnt since the last call, with every process that has rung by now.
  std::vector<Finding> take();

  // Readable when a process is about to tag.
  [[nodiscard]] int doorbell() const noexcept { return doorbell_.get(); }
  [[nodiscard]] bool has_callers() const noexcept { return !callers_.empty(); }

 private:
  struct Desk;
  struct Caller {
    UniqueFd socket;
    std::int64_t accepted_ns = 0;
  };

  static void work(const std::shared_ptr<Desk>& desk);
  void accept_callers();
  bool hear(Caller& caller, std::vector<Finding>& findings);
  void discard(UniqueFd fd);

  std::int64_t born_ns_;
  std::shared_ptr<Desk> desk_;
  std::thread worker_;
  UniqueFd doorbell_;
  std::vector<Caller> callers_;  // connected, and yet to send
};

}  // namespace shim
