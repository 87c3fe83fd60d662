#pragma once

// The memory that a tagged process shares with its observers: one sealed memfd a process.
// The process owns every field unless a comment says otherwise, and may write anything anywhere, so
// an observer reads each value once and bounds it. Times are on the kernel's CLOCK_MONOTONIC,
// whatever time namespace either side is in.

#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "shimobserve/tags.h"

namespace shim::tag_abi {

inline constexpr std::uint64_t kMagic = 0x5347'4154'4d49'4853;  // "SHIMTAGS"
inline constexpr std::uint32_t kVersion = 1;
inline constexpr const char* kFileName = "shimobserve-tags";

inline constexpr std::uint32_t kSlots = 16'384;
inline constexpr std::uint32_t kNames = 1'024;
inline constexpr std::uint32_t kCounters = 64;
inline constexpr std::uint32_t kRings = 8;
inline constexpr std::uint32_t kRingStamps = 8'192;
inline constexpr std::uint64_t kDiverted = ~std::uint64_t{0};

template <typename T>
T load(const T& field) noexcept {
  return __atomic_load_n(&field, __ATOMIC_ACQUIRE);
}
template <typename T>
void store(T& field, std::type_identity_t<T> value) noexcept {
  __atomic_store_n(&field, value, __ATOMIC_RELEASE);
}

// The halves of shim_tag_slot_v1::state, or of the difference of two.
constexpr std::uint32_t calls_of(std::uint64_t state) { return static_cast<std::uint32_t>(state); }
constexpr std::uint32_t clears_of(std::uint64_t state) { return calls_of(state >> 32); }

using Text = std::array<char, 48>;  // ends at the first NUL

constexpr bool is_counter_name(std::string_view name) {
  constexpr std::string_view kAllowed =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-";
  return !name.empty() && name.size() < sizeof(Text) &&
         name.find_first_not_of(kAllowed) == std::string_view::npos;
}

struct alignas(64) Header {
  std::uint64_t magic;
  std::uint32_t version;
  std::int32_t pid;  // in the process's own PID namespace, like every tid here
  std::int64_t created_ns;
  std::uint32_t has_beacon;
  // Each grows only after the entry that it newly covers is filled in.
  std::uint32_t slots_used;
  std::uint32_t names_used;
  std::uint32_t counters_used;
  std::uint32_t threads_refused;  // for want of a slot

  // Diverted calls are stamped until the later of these two. An observer that cannot poll keeps
  // raising the first, so its death ends the cost. The process sets the second when it has rung a
  // doorbell, to bridge the time until it is found, and an observer that polls clears it.
  alignas(64) std::int64_t stamp_until_ns;
  std::int64_t grace_until_ns;

  // The latest shim_flight_trigger().
  alignas(64) std::int64_t trigger_ns;
};

// One thread's. When the thread ends the slot goes to another, and its state carries on.
struct alignas(128) Slot {
  shim_tag_slot_v1 line;  // observers set `divert`, and the thread clears it
  std::int32_t tid;
  std::uint32_t last_stamp;  // index in its ring
  std::uint32_t is_stamped;  // last_stamp has been set
  // A robust mutex that the thread holds, so that the kernel marks it when the thread is killed or
  // the process calls exec.
  alignas(64) pthread_mutex_t life;
};

// A call of shim_tag with its time. A slot's stamps are chained from newest to oldest through a
// ring that it shares with other slots, so no reader ever waits for an entry to be finished.
struct Stamp {
  std::uint64_t tag;
  std::int64_t time_ns;
  std::uint32_t call;  // calls_of(state) after it
  std::int32_t tid;
  std::uint32_t previous;
  std::uint32_t check;  // tells a whole stamp of this slot from a torn or overwritten one
};

constexpr std::uint32_t check_of(const Stamp& stamp, std::uint32_t slot) {
  std::uint64_t hash = slot + 1;
  for (const std::uint64_t word :
       {stamp.tag, static_cast<std::uint64_t>(stamp.time_ns),
        std::uint64_t{stamp.call} << 32 | static_cast<std::uint32_t>(stamp.tid),
        std::uint64_t{stamp.previous}}) {
    hash = (hash * 0x9e37'79b9'7f4a'7c15 ^ hash >> 32) + word;
  }
  return clears_of(hash * 0x9e37'79b9'7f4a'7c15);
}

struct Ring {
  alignas(64) std::uint32_t next;
  alignas(64) std::array<Stamp, kRingStamps> stamps;
};

struct Name {
  std::uint64_t first;
  std::uint64_t last;
  Text text;
};

struct alignas(64) Counter {
  std::int64_t value;
  Text name;
};

// About 4 MiB, of which only the pages in use exist.
struct Memory {
  Header header;
  std::array<Counter, kCounters> counters;
  std::array<Name, kNames> names;
  std::array<Slot, kSlots> slots;
  std::array<Ring, kRings> rings;  // slot n uses ring n % kRings
};

// The two ways in which an observer comes by the memory.
//
// The beacon is an inaccessible mapping of the memfd at a known address, so that one look-up in
// /proc/PID/map_files tells whether a process tags and opens its memory. It works from outside any
// container, needs no descriptor kept open, and vanishes with exec or exit.
inline constexpr std::array<std::uintptr_t, 2> kBeaconAddresses = {0x3'0000, 0x7ffd'0000};
inline constexpr std::size_t kBeaconBytes = 0x1'0000;

// A doorbell is an abstract socket on which an observer listens. A process that starts to tag sends
// the memfd to each that is root's or its own user's, and so is found at once, however short-lived.
inline constexpr int kDoorbells = 8;

struct DoorbellAddress {
  explicit DoorbellAddress(int index) noexcept {
    constexpr std::string_view kPrefix{"\0shimobserve/tags/", 18};
    std::memcpy(address.sun_path, kPrefix.data(), kPrefix.size());
    address.sun_path[kPrefix.size()] = static_cast<char>('0' + index);
    size = offsetof(sockaddr_un, sun_path) + kPrefix.size() + 1;
  }
  [[nodiscard]] const sockaddr* get() const noexcept {
    return reinterpret_cast<const sockaddr*>(&address);
  }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size = 0;
};

}  // namespace shim::tag_abi
