#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "record/tags/layout.hpp"

struct shim_app_counter {
  shim::tag_abi::Text name;
  std::int64_t value;  // while the process has no tag memory
};

namespace shim {

// The process's tag memory, and the names and counters that a fork child's memory starts with.
// It has no destructor, since threads may tag while the process exits.
class TagRegistry {
 public:
  // Made at the first call, and again after a fork. Null if it cannot be.
  tag_abi::Memory* memory() noexcept {
    tag_abi::Memory* memory = memory_.load(std::memory_order_acquire);
    return memory != nullptr || has_failed_ ? memory : make_memory();
  }
  [[nodiscard]] std::int64_t kernel_time_ns() const noexcept;

  // For the calling thread. Null if there is no room.
  tag_abi::Slot* take_slot() noexcept;
  void release_slot(tag_abi::Slot& slot) noexcept;

  // These two throw Error.
  void add_name(std::uint64_t first, std::uint64_t last, std::string_view name);
  shim_app_counter& counter(std::string_view name);
  std::int64_t& value_of(shim_app_counter& counter) noexcept;

  void before_fork() noexcept;
  void after_fork_in_parent() noexcept;
  void after_fork_in_child() noexcept;

 private:
  class Section;

  tag_abi::Memory* make_memory() noexcept;
  void publish_additions(tag_abi::Memory& memory) noexcept;

  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  std::atomic<tag_abi::Memory*> memory_ = nullptr;
  std::atomic<bool> has_failed_ = false;
  std::int64_t clock_offset_ns_ = 0;
  std::array<std::uint16_t, tag_abi::kSlots> free_slots_{};
  std::uint32_t free_count_ = 0;
  std::array<tag_abi::Name, tag_abi::kNames> names_{};
  std::uint32_t name_count_ = 0;
  std::array<shim_app_counter, tag_abi::kCounters> counters_{};
  std::uint32_t counter_count_ = 0;
};

}  // namespace shim
