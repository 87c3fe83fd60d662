#include "shimobserve/tags.h"

#include <algorithm>

#include "library/c_boundary.hpp"
#include "library/tag_registry.hpp"

namespace shim {
namespace {

// shim_tag_self_v1 of a thread that has no slot yet. Every call is diverted, so none writes here.
constinit shim_tag_slot_v1 no_slot_yet{.divert = tag_abi::kDiverted};
// shim_tag_self_v1 of a thread that could not get a slot. No observer reads it.
constinit thread_local shim_tag_slot_v1 private_slot{};

constinit TagRegistry tag_registry;
pthread_key_t slot_key;

void stamp_call(tag_abi::Memory& memory, tag_abi::Slot& slot, std::uint64_t tag,
                std::int64_t now_ns) {
  const auto index = static_cast<std::uint32_t>(&slot - memory.slots.data());
  tag_abi::StampLog& log = memory.stamp_logs[index % tag_abi::kStampLogs];
  const std::uint32_t at = __atomic_fetch_add(&log.next, 1, __ATOMIC_RELAXED);
  tag_abi::Stamp stamp{tag, now_ns, tag_abi::calls_of(slot.line.state + 1), slot.tid,
                       slot.last_stamp};
  stamp.check = tag_abi::check_of(stamp, index);
  log.stamps[at % tag_abi::kLogStamps] = stamp;
  tag_abi::store(slot.last_stamp, at);
  tag_abi::store(slot.is_stamped, 1);
}

void leave_slot(void* slot) {
  if (shim_tag_self_v1->tag != 0) shim_tag(0);
  shim_tag_self_v1 = &no_slot_yet;
  tag_registry.release_slot(*static_cast<tag_abi::Slot*>(slot));
}

void enter_slot() {
  tag_abi::Slot* slot = tag_registry.take_slot();
  shim_tag_self_v1 = slot != nullptr ? &slot->line : &private_slot;
  ::pthread_setspecific(slot_key, slot);
}

__attribute__((constructor)) void install_tag_handlers() {
  ::pthread_key_create(&slot_key, leave_slot);
  ::pthread_atfork([] { tag_registry.before_fork(); }, [] { tag_registry.after_fork_in_parent(); },
                   [] {
                     shim_tag_self_v1 = &no_slot_yet;
                     ::pthread_setspecific(slot_key, nullptr);
                     tag_registry.after_fork_in_child();
                   });
}

// exit() runs no thread destructor for the thread that calls it.
__attribute__((destructor)) void end_last_request() {
  if (shim_tag_self_v1->tag != 0) shim_tag(0);
}

std::string_view text_or_empty(const char* text) { return text != nullptr ? text : ""; }

}  // namespace
}  // namespace shim

__thread shim_tag_slot_v1* shim_tag_self_v1 = &shim::no_slot_yet;

void shim_tag_diverted_v1(std::uint64_t tag) {
  using namespace shim;
  if (shim_tag_self_v1 == &no_slot_yet) enter_slot();
  if (shim_tag_self_v1 == &private_slot) return;
  tag_abi::Memory& memory = *tag_registry.memory();
  auto& slot = *reinterpret_cast<tag_abi::Slot*>(shim_tag_self_v1);
  const std::int64_t now_ns = tag_registry.kernel_time_ns();
  if (now_ns < std::max(tag_abi::load(memory.header.stamp_until_ns),
                        tag_abi::load(memory.header.grace_until_ns))) {
    stamp_call(memory, slot, tag, now_ns);
  } else {
    tag_abi::store(slot.line.divert, 0);
  }
  // Whoever sees the new state can find the stamp: the stores below are ordered after it.
  std::atomic_signal_fence(std::memory_order_release);
  shim_tag_store_v1(&slot.line, tag);
}

void(shim_tag)(std::uint64_t tag) { shim_tag(tag); }

int shim_tag_name(std::uint64_t tag, const char* name) {
  return shim_tag_name_range(tag, tag, name);
}

int shim_tag_name_range(std::uint64_t first, std::uint64_t last, const char* name) {
  return shim::at_c_boundary(-1, [&] {
    shim::tag_registry.add_name(first, last, shim::text_or_empty(name));
    return 0;
  });
}

shim_app_counter* shim_app_counter_get(const char* name) {
  return shim::at_c_boundary<shim_app_counter*>(
      nullptr, [&] { return &shim::tag_registry.counter(shim::text_or_empty(name)); });
}

void shim_app_counter_set(shim_app_counter* counter, std::int64_t value) {
  if (counter == nullptr) return;
  __atomic_store_n(&shim::tag_registry.value_of(*counter), value, __ATOMIC_RELAXED);
}

void shim_app_counter_add(shim_app_counter* counter, std::int64_t amount) {
  if (counter == nullptr) return;
  __atomic_fetch_add(&shim::tag_registry.value_of(*counter), amount, __ATOMIC_RELAXED);
}

void shim_flight_trigger() {
  if (shim::tag_abi::Memory* memory = shim::tag_registry.memory()) {
    shim::tag_abi::store(memory->header.trigger_ns, shim::tag_registry.kernel_time_ns());
  }
}
