// The user-space side of task_events.bpf.h.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/unique_fd.hpp"

struct ring_buffer;
struct shim_bpf;

namespace shim {

class BpfTaskQueue {
 public:
  // Before `object` is loaded. Only a recording wants task events.
  static void prepare(shim_bpf& object, bool is_wanted);

  explicit BpfTaskQueue(const shim_bpf& object);
  BpfTaskQueue(const BpfTaskQueue&) = delete;
  BpfTaskQueue& operator=(const BpfTaskQueue&) = delete;

  void attach(std::vector<UniqueFd>& links) const;
  // As Publisher::read_task_events().
  std::int64_t read(std::string& events);

 private:
  [[nodiscard]] std::int64_t skipped_hooks() const;

  const shim_bpf& object_;
  std::string* events_ = nullptr;  // during read()
  std::size_t limit_bytes_ = 0;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_;
};

}  // namespace shim
