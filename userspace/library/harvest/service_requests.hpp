#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "record/tags/tag_memory.hpp"

namespace shim {

// Keeps a budget for the request that each thread of one service is in.
class ServiceRequests {
 public:
  // Throws unless the process tags and we may read its tags.
  ServiceRequests(pid_t pid, std::int64_t budget_ns);

  // What is left for the thread's present request, to be spent by the caller. Null outside one.
  std::int64_t* budget_of(pid_t tid);

 private:
  struct Thread {
    pid_t inner_tid = 0;
    const tag_abi::Slot* slot = nullptr;
    std::uint64_t tag = 0;
    std::uint32_t clears = 0;
    std::int64_t left_ns = 0;
  };

  Thread& thread(pid_t tid);

  pid_t pid_;
  std::int64_t budget_ns_;
  std::shared_ptr<TagMemory> memory_;
  bool is_in_inner_namespace_;
  std::unordered_map<pid_t, Thread> threads_;
};

}  // namespace shim
