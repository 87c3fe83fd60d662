#include "library/harvest/service_requests.hpp"

#include <span>
#include <string>

#include "base/error.hpp"

namespace shim {

ServiceRequests::ServiceRequests(pid_t pid, std::int64_t budget_ns)
    : pid_(pid), budget_ns_(budget_ns), is_in_inner_namespace_(namespace_ids(pid, pid).size() > 1) {
  const Probe probe = probe_marker(pid);
  const std::string process = "process " + std::to_string(pid);
  if (probe.result == Probe::Result::untagged) {
    throw Error(process + " has no tags", "open the gate after its first call of shim_tag");
  }
  if (!probe.memory) {
    throw Error("cannot read the tags of " + process, "open the gate before dropping root");
  }
  memory_ = probe.memory;
}

ServiceRequests::Thread& ServiceRequests::thread(pid_t tid) {
  if (threads_.size() > tag_abi::kSlots) threads_.clear();
  const auto [entry, is_new] = threads_.try_emplace(tid, Thread{tid});
  Thread& thread = entry->second;
  if (is_new && is_in_inner_namespace_) {
    const std::vector<pid_t> ids = namespace_ids(pid_, tid);
    if (!ids.empty()) thread.inner_tid = ids.back();
  }
  if (thread.slot != nullptr && tag_abi::load(thread.slot->tid) == thread.inner_tid) return thread;
  const std::span slots(memory_->contents().slots.data(), memory_->slots_used());
  const auto slot = std::ranges::find_if(slots, [&](const tag_abi::Slot& candidate) {
    return tag_abi::load(candidate.tid) == thread.inner_tid;
  });
  thread.slot = slot == slots.end() ? nullptr : &*slot;
  return thread;
}

std::int64_t* ServiceRequests::budget_of(pid_t tid) {
  Thread& running = thread(tid);
  if (running.slot == nullptr) return nullptr;
  const std::uint32_t clears = tag_abi::clears_of(tag_abi::load(running.slot->line.state));
  const std::uint64_t tag = tag_abi::load(running.slot->line.tag);
  if (tag == 0 || clears != tag_abi::clears_of(tag_abi::load(running.slot->line.state)))
    return nullptr;
  // The same tag after a clear is another request.
  if (tag != running.tag || clears != running.clears) running.left_ns = budget_ns_;
  running.tag = tag;
  running.clears = clears;
  return &running.left_ns;
}

}  // namespace shim
