#include "record/tags/poller.hpp"

#include "base/clock.hpp"
#include "base/error.hpp"

namespace shim {
namespace {

// Each reading of a counter that has changed costs its writer a cache miss.
constexpr std::int64_t kCounterPeriodNs = 20 * kMicrosecond;

}  // namespace

bool read_slot(const tag_abi::Slot& slot, Observation& observation) noexcept {
  for (int attempt = 0; attempt < 4; ++attempt) {
    // Pairs with shim_tag_store_v1. The tag is that of this state, or rarely of the next.
    observation.state = tag_abi::load(slot.line.state);
    observation.value = tag_abi::load(slot.line.tag);
    observation.tid = tag_abi::load(slot.tid);
    if (tag_abi::load(slot.line.state) == observation.state) return true;
  }
  return false;
}

PolledMemory::PolledMemory(std::shared_ptr<const TagMemory> memory, std::int64_t known_until_ns,
                           std::size_t capacity)
    : memory_(std::move(memory)),
      capacity_(capacity),
      queue_(-1, capacity_ * sizeof(Observation), 0, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE),
      last_poll_ns_(known_until_ns),
      counters_read_ns_(known_until_ns),
      polled_until_ns_(known_until_ns) {
  if (!queue_) throw os_error("cannot allocate a queue for tags", "free some memory");
}

void PolledMemory::poll(std::int64_t& now_ns) noexcept {
  const std::int64_t began_ns = now_ns;
  std::int64_t complete_ns = began_ns;
  const std::uint32_t used = std::min(memory_->slots_used(), kMostSlots);
  for (std::uint32_t index = 0; index < used; ++index) {
    const tag_abi::Slot& slot = memory_->contents().slots[index];
    if (tag_abi::load(slot.line.state) == states_[index]) continue;
    std::int64_t& behind_ns = behind_since_ns_[index];
    Observation observation{.earliest_ns = behind_ns != 0 ? behind_ns : last_poll_ns_,
                            .index = index};
    const bool is_whole = read_slot(slot, observation);
    now_ns = observation.latest_ns = monotonic_ns();
    if (is_whole && push(observation)) {
      states_[index] = observation.state;
      behind_ns = 0;
    } else {
      behind_ns = observation.earliest_ns;
      complete_ns = std::min(complete_ns, behind_ns);
    }
  }
  if (began_ns - counters_read_ns_ >= kCounterPeriodNs) poll_counters(began_ns);
  last_poll_ns_ = began_ns;
  polled_until_ns_.store(std::min(complete_ns, counters_read_ns_), std::memory_order_release);
}

void PolledMemory::poll_counters(std::int64_t now_ns) noexcept {
  const std::uint32_t used = memory_->counters_used();
  for (std::uint32_t index = 0; index < used; ++index) {
    const std::int64_t value = tag_abi::load(memory_->contents().counters[index].value);
    if (value == counters_[index]) continue;
    if (!push({counters_read_ns_, now_ns, 0, static_cast<std::uint64_t>(value), 0, index, true})) {
      return;
    }
    counters_[index] = value;
  }
  counters_read_ns_ = now_ns;
}

bool PolledMemory::push(const Observation& observation) noexcept {
  const std::size_t head = head_.load(std::memory_order_relaxed);
  if (head - tail_.load(std::memory_order_acquire) == capacity_) return false;
  reinterpret_cast<Observation*>(queue_.data())[head & (capacity_ - 1)] = observation;
  head_.store(head + 1, std::memory_order_release);
  return true;
}

Observation PolledMemory::take() noexcept {
  const std::size_t tail = tail_.load(std::memory_order_relaxed);
  const Observation observation =
      reinterpret_cast<const Observation*>(queue_.data())[tail & (capacity_ - 1)];
  tail_.store(tail + 1, std::memory_order_release);
  return observation;
}

void Poller::poll() noexcept {
  if (cpu_clock_.load(std::memory_order_relaxed) == CLOCK_REALTIME) [[unlikely]] {
    clockid_t clock = CLOCK_REALTIME;
    ::pthread_getcpuclockid(::pthread_self(), &clock);  // computed from the tid, with no syscall
    cpu_clock_.store(clock, std::memory_order_relaxed);
  }
  // A hazard pointer: a set is used only if it was still wanted after we had claimed it.
  const Memories* memories = in_use_.load(std::memory_order_relaxed);
  while (memories != wanted_.load()) in_use_.store(memories = wanted_.load());
  if (memories == nullptr || memories->empty()) return;
  std::int64_t now_ns = monotonic_ns();
  for (const auto& memory : *memories) memory->poll(now_ns);
}

std::optional<std::int64_t> Poller::cpu_time_ns() const {
  const clockid_t clock = cpu_clock_.load(std::memory_order_relaxed);
  timespec time{};
  if (clock == CLOCK_REALTIME || ::clock_gettime(clock, &time) != 0) return std::nullopt;
  return time.tv_sec * kSecond + time.tv_nsec;
}

void Poller::set_memories(Memories memories) {
  const Memories* wanted =
      kept_.emplace_back(std::make_unique<Memories>(std::move(memories))).get();
  wanted_.store(wanted);
  const Memories* in_use = in_use_.load();
  std::erase_if(kept_, [&](const auto& set) { return set.get() != wanted && set.get() != in_use; });
}

}  // namespace shim
