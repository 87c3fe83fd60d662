#include "library/tag_registry.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "library/tag_sharing.hpp"

namespace shim {
namespace {

tag_abi::Text to_text(std::string_view name) {
  tag_abi::Text text{};
  name.copy(text.data(), text.size() - 1);
  return text;
}

void lock_robust_mutex(pthread_mutex_t& life) {
  pthread_mutexattr_t attributes;
  ::pthread_mutexattr_init(&attributes);
  ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  if (::pthread_mutex_init(&life, &attributes) == 0) (void)::pthread_mutex_trylock(&life);
  ::pthread_mutexattr_destroy(&attributes);
}

}  // namespace

// Holds the lock, and leaves the caller's errno and any pending cancellation as they were.
class TagRegistry::Section {
 public:
  explicit Section(pthread_mutex_t& mutex) noexcept : mutex_(mutex) {
    ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
    ::pthread_mutex_lock(&mutex_);
  }
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;
  ~Section() {
    ::pthread_mutex_unlock(&mutex_);
    ::pthread_setcancelstate(cancel_state_, nullptr);
    errno = errno_;
  }

 private:
  pthread_mutex_t& mutex_;
  int cancel_state_ = 0;
  int errno_ = errno;
};

std::int64_t TagRegistry::kernel_time_ns() const noexcept {
  return monotonic_ns() - clock_offset_ns_;
}

tag_abi::Memory* TagRegistry::make_memory() noexcept {
  const Section section(mutex_);
  if (memory_ != nullptr || has_failed_) return memory_;
  memory_ = share_tag_memory(clock_offset_ns_,
                             [this](tag_abi::Memory& memory) { publish_additions(memory); });
  has_failed_ = memory_ == nullptr;
  return memory_;
}

void TagRegistry::publish_additions(tag_abi::Memory& memory) noexcept {
  for (std::uint32_t index = memory.header.names_used; index < name_count_; ++index) {
    memory.names[index] = names_[index];
  }
  tag_abi::store(memory.header.names_used, name_count_);
  for (std::uint32_t index = memory.header.counters_used; index < counter_count_; ++index) {
    memory.counters[index] = {counters_[index].value, counters_[index].name};
  }
  tag_abi::store(memory.header.counters_used, counter_count_);
}

tag_abi::Slot* TagRegistry::take_slot() noexcept {
  tag_abi::Memory* shared = memory();
  if (shared == nullptr) return nullptr;
  const Section section(mutex_);
  const std::uint32_t used = shared->header.slots_used;
  if (free_count_ == 0 && used >= tag_abi::kSlots) {
    tag_abi::store(shared->header.threads_refused, 1);
    return nullptr;
  }
  const std::uint32_t index = free_count_ > 0 ? free_slots_[--free_count_] : used;
  tag_abi::Slot& slot = shared->slots[index];
  lock_robust_mutex(slot.life);
  tag_abi::store(slot.tid, ::gettid());
  // The first call finds out whether anybody wants stamps.
  tag_abi::store(slot.line.divert, tag_abi::kDiverted);
  tag_abi::store(shared->header.slots_used, std::max(used, index + 1));
  return &slot;
}

void TagRegistry::release_slot(tag_abi::Slot& slot) noexcept {
  ::pthread_mutex_unlock(&slot.life);
  ::pthread_mutex_destroy(&slot.life);
  const Section section(mutex_);
  free_slots_[free_count_++] = static_cast<std::uint16_t>(&slot - memory_.load()->slots.data());
}

void TagRegistry::add_name(std::uint64_t first, std::uint64_t last, std::string_view name) {
  if (first > last || last == 0) {
    throw Error("the range holds no tag", "give a first tag no greater than the last, and not 0");
  }
  if (name.empty() || name.size() >= sizeof(tag_abi::Text)) {
    throw Error("a tag's name has " + std::to_string(name.size()) + " bytes", "use 1 to 47");
  }
  tag_abi::Memory* shared = memory();
  const Section section(mutex_);
  // Each thread of a pool may well give the same names.
  for (std::uint32_t index = name_count_; index-- > 0;) {
    const tag_abi::Name& known = names_[index];
    if (known.first == first && known.last == last && known.text.data() == name) return;
    if (known.first <= last && first <= known.last) break;
  }
  if (name_count_ == tag_abi::kNames) {
    throw Error("there is no room for over 1,024 tag names", "name ranges of tags instead");
  }
  names_[name_count_++] = {first, last, to_text(name)};
  if (shared != nullptr) publish_additions(*shared);
}

shim_app_counter& TagRegistry::counter(std::string_view name) {
  if (!tag_abi::is_counter_name(name)) {
    throw Error("'" + std::string(name) + "' cannot name a counter",
                "use 1 to 47 letters, digits, '_', '.' and '-'");
  }
  shim_app_counter* counter = nullptr;
  {
    const Section section(mutex_);
    counter =
        std::find_if(counters_.data(), counters_.data() + counter_count_,
                     [&](const shim_app_counter& known) { return known.name.data() == name; });
    if (counter == counters_.data() + tag_abi::kCounters) {
      throw Error("there is no room for over 64 counters", "publish fewer");
    }
    if (counter == counters_.data() + counter_count_) counters_[counter_count_++] = {to_text(name)};
    if (memory_ != nullptr) publish_additions(*memory_);
  }
  memory();
  return *counter;
}

std::int64_t& TagRegistry::value_of(shim_app_counter& counter) noexcept {
  tag_abi::Memory* shared = memory();
  return shared != nullptr ? shared->counters[&counter - counters_.data()].value : counter.value;
}

void TagRegistry::before_fork() noexcept {
  ::pthread_mutex_lock(&mutex_);
  const tag_abi::Memory* shared = memory_;
  for (std::uint32_t index = 0; shared != nullptr && index < counter_count_; ++index) {
    counters_[index].value = tag_abi::load(shared->counters[index].value);
  }
}

void TagRegistry::after_fork_in_parent() noexcept { ::pthread_mutex_unlock(&mutex_); }

void TagRegistry::after_fork_in_child() noexcept {
  if (tag_abi::Memory* parents = memory_.exchange(nullptr)) ::munmap(parents, sizeof *parents);
  has_failed_ = false;
  free_count_ = 0;
  ::pthread_mutex_unlock(&mutex_);
}

}  // namespace shim
