#include "counters/stat/lineage.hpp"

#include <limits>

namespace shim {

Inheritance find_inheritance(pid_t tid, const KnownThreads& threads,
                             const std::function<std::optional<Opening>(pid_t)>& opening_of) {
  std::int64_t child_born_ns = std::numeric_limits<std::int64_t>::max();
  for (auto found = threads.find(tid); found != threads.end();) {
    const KnownThread& thread = found->second;
    // An ancestor that is younger than its child is another thread with a reused id.
    if (thread.parent == 0 || thread.born_ns >= child_born_ns) break;
    const std::optional<Opening> opening = opening_of(thread.parent);
    if (opening && thread.born_ns >= opening->began_ns) {
      return {thread.parent, thread.born_ns <= opening->ended_ns + kLongestCloneNs};
    }
    child_born_ns = thread.born_ns;
    found = threads.find(thread.parent);
  }
  return {};
}

}  // namespace shim
