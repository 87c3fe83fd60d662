// Which thread's counters a thread has inherited. The kernel will not say, so it follows from who
// started the thread, and when.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/clock.hpp"

namespace shim {

struct KnownThread {
  pid_t parent = 0;          // 0 if its birth was not seen
  std::int64_t born_ns = 0;  // or when it was first seen
  std::string name;
  bool counted = false;  // it lived while we were counting
};

using KnownThreads = std::unordered_map<pid_t, KnownThread>;

// When the counters on a thread were being opened.
struct Opening {
  std::int64_t began_ns = 0;
  std::int64_t ended_ns = 0;
};

// A new thread copies its parent's counters early in clone(2), and is announced at the end of it.
inline constexpr std::int64_t kLongestCloneNs = 500 * kMicrosecond;

struct Inheritance {
  pid_t root = 0;         // whose counters, or 0 for nobody's
  bool doubtful = false;  // it or an ancestor was born as they were opened, and may lack some
};

// `opening_of` tells of the threads that have counters of their own.
Inheritance find_inheritance(pid_t tid, const KnownThreads& threads,
                             const std::function<std::optional<Opening>(pid_t)>& opening_of);

}  // namespace shim
