#include "record/tags/poller.hpp"

#include "base/clock.hpp"
#include "base/error.hpp"

namespace shim {
namespace {

// Each reading of a counter that has changed costs its writer a cache miss.
constexpr std::int64_t kCounterPeriodNs = 20 * kMicrosecond;

}  // namespace

bool read_slot(const tag_abi::Slot& slot, Sighting& sighting) noexcept {
  for (int attempt = 0; attempt < 4; ++attempt) {
    // Pairs with shim_tag_store_v1. The tag is that of this state, or rarely of the next.
    sighting.state = tag_abi::load(slot.line.state);
    sighting.value = tag_abi::load(slot.line.tag);
    sighting.tid = tag_abi::load(slot.tid);
    if (tag_abi::load(slot.line.state) == sighting.state) return true;
  }
  return false;
}

Watch::Watch(std::shared_ptr<const TagMemory> memory, std::int64_t known_until_ns,
             std::size_t capacity)
    : memory_(std::move(memory)),
      capacity_(capacity),
      queue_(-1, capacity_ * sizeof(Sighting), 0, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE),
      last_sweep_ns_(known_until_ns),
      counters_read_ns_(known_until_ns),
      swept_ns_(known_until_ns) {
  if (!queue_) throw os_error("cannot allocate a queue for tags", "free some memory");
}

void Watch::sweep(std::int64_t& now_ns) noexcept {
  const std::int64_t began_ns = now_ns;
  std::int64_t complete_ns = began_ns;
  const std::uint32_t used = std::min(memory_->slots_used(), kMostSlots);
  for (std::uint32_t index = 0; index < used; ++index) {
    const tag_abi::Slot& slot = memory_->contents().slots[index];
    if (tag_abi::load(slot.line.state) == states_[index]) continue;
    std::int64_t& behind_ns = behind_since_ns_[index];
    Sighting sighting{.earliest_ns = behind_ns != 0 ? behind_ns : last_sweep_ns_, .index = index};
    const bool is_whole = read_slot(slot, sighting);
    now_ns = sighting.latest_ns = monotonic_ns();
    if (is_whole && push(sighting)) {
      states_[index] = sighting.state;
      behind_ns = 0;
    } else {
      behind_ns = sighting.earliest_ns;
      complete_ns = std::min(complete_ns, behind_ns);
    }
  }
  if (began_ns - counters_read_ns_ >= kCounterPeriodNs) sweep_counters(began_ns);
  last_sweep_ns_ = began_ns;
  swept_ns_.store(std::min(complete_ns, counters_read_ns_), std::memory_order_release);
}

void Watch::sweep_counters(std::int64_t now_ns) noexcept {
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

bool Watch::push(const Sighting& sighting) noexcept {
  const std::size_t head = head_.load(std::memory_order_relaxed);
  if (head - tail_.load(std::memory_order_acquire) == capacity_) return false;
  reinterpret_cast<Sighting*>(queue_.data())[head & (capacity_ - 1)] = sighting;
  head_.store(head + 1, std::memory_order_release);
  return true;
}

Sighting Watch::take() noexcept {
  const std::size_t tail = tail_.load(std::memory_order_relaxed);
  const Sighting sighting =
      reinterpret_cast<const Sighting*>(queue_.data())[tail & (capacity_ - 1)];
  tail_.store(tail + 1, std::memory_order_release);
  return sighting;
}

void Poller::poll() noexcept {
  // A hazard pointer: a set is used only if it was still wanted after we had claimed it.
  const Watches* watches = in_use_.load(std::memory_order_relaxed);
  while (watches != wanted_.load()) in_use_.store(watches = wanted_.load());
  if (watches == nullptr || watches->empty()) return;
  std::int64_t now_ns = monotonic_ns();
  for (const auto& watch : *watches) watch->sweep(now_ns);
}

void Poller::watch(Watches watches) {
  const Watches* wanted = kept_.emplace_back(std::make_unique<Watches>(std::move(watches))).get();
  wanted_.store(wanted);
  const Watches* in_use = in_use_.load();
  std::erase_if(kept_, [&](const auto& set) { return set.get() != wanted && set.get() != in_use; });
}

}  // namespace shim
