#include "analysis/episodes.hpp"

#include <algorithm>

namespace shim {

const Episodes::Thread& Episodes::thread_of(TaskId task) const {
  static constexpr Thread kUnseen{};
  return task < threads_.size() ? threads_[task] : kUnseen;
}

const Absence* Episodes::absence(const LastSeen& left, const Row& back) {
  const auto queued = runq_wait_before(back);
  absence_ = {left, queued ? std::max(queued->start_ns, left.end_ns) : back.start_ns,
              back.start_ns};
  return &absence_;
}

const Request* Episodes::step_request(Thread& thread, const Row& row, bool selected,
                                      std::int64_t loss_end_ns) {
  // Only the thread can change its tag, so an interrupt's row without one ends nothing.
  if (row.tag == 0 && is_interrupt(row.state)) return nullptr;
  const LastSeen& last = thread.last;
  Request& held = thread.request;
  const Request* ended = nullptr;
  const bool exited = last.reason == EndReason::exited;
  if (row.tag != held.tag || exited) {
    // A tag that changed while the thread was away, or during a loss, changed at an unknown time.
    const bool seen =
        last.end_ns != kUnknown && loss_end_ns <= last.end_ns && !leaves_cpu(last.reason);
    if (held.tag != 0) {
      request_ = held;
      request_.complete &= seen || exited;
      ended = &request_;
    }
    held = {.tag = row.tag, .start_ns = row.start_ns, .complete = seen};
  }
  if (row.tag_name != kNoName) held.name = row.tag_name;
  held.end_ns = row.end_ns();
  held.selected |= selected;
  return ended;
}

}  // namespace shim
