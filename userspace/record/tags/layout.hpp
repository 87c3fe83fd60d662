#pragma once

// The memory that a tagged process shares with its observers: one sealed memfd a process.
// The process owns every field unless a comment says otherwise, and may write anything anywhere, so
// an observer reads each value once and bounds it. Times are on the kernel's CLOCK_MONOTONIC,
// whatever time namespace either side is in.

#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "shimobserve/tags.h"

namespace shim::tag_abi {

inline constexpr std::uint64_t kMagic = 0x5347'4154'4d49'4853;  // "SHIMTAGS"
inline constexpr std::uint32_t kVersion = 1;
inline constexpr const char* kFileName = "shimobserve-tags";

inline constexpr std::uint32_t kSlots = 16'384;
inline constexpr std::uint32_t kNames = 1'024;
inline constexpr std::uint32_t kCounters = 64;
inline constexpr std::uint32_t kStampLogs = 8;
inline constexpr std::uint32_t kLogStamps = 8'192;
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
  std::uint32_t has_marker;
  // Each grows only after the entry that it newly covers is filled in.
  std::uint32_t slots_used;
  std::uint32_t names_used;
  std::uint32_t counters_used;
  std::uint32_t threads_refused;  // not 0 if a thread found no free slot

  // A diverted call of shim_tag is stamped until the later of these two times. Observers keep
  // moving them ahead, so stamping stops soon after an observer dies.
  // The first is for observers that will not poll. The second covers the time until polling begins:
  // the process sets it when it registers, and an observer clears it when it starts to poll.
  alignas(64) std::int64_t stamp_until_ns;
  std::int64_t grace_until_ns;

  // The latest shim_flight_trigger().
  alignas(64) std::int64_t trigger_ns;
};

// One thread's tag. When the thread exits, another may reuse the slot; `state` is not reset.
struct alignas(128) Slot {
  shim_tag_slot_v1 line;  // observers set `divert`, and the thread clears it
  std::int32_t tid;
  std::uint32_t last_stamp;  // index in its StampLog
  std::uint32_t is_stamped;  // last_stamp has been set
  // A robust mutex that the thread holds, so that the kernel marks it when the thread is killed or
  // the process calls exec.
  alignas(64) pthread_mutex_t life;
};

// A call of shim_tag with its time. A slot's stamps are chained from newest to oldest through a
// circular log that it shares with other slots, so no reader waits for an entry to be finished.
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

struct StampLog {
  alignas(64) std::uint32_t next;
  alignas(64) std::array<Stamp, kLogStamps> stamps;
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
  std::array<StampLog, kStampLogs> stamp_logs;  // slot n uses log n % kStampLogs
};

// An observer gets the memfd in one of two ways.
//
// 1. The process maps it PROT_NONE at a fixed address. One look-up of that marker in
// /proc/PID/map_files tells whether a process tags, and opens its memory. This works from outside a
// container and needs no open descriptor, but only until the process exits or calls exec.
inline constexpr std::array<std::uintptr_t, 2> kMarkerAddresses = {0x3'0000, 0x7ffd'0000};
inline constexpr std::size_t kMarkerBytes = 0x1'0000;

// 2. The process registers: before its first tag it sends the memfd to every observer that listens
// on an abstract socket and runs as root or as the same user. The descriptor waits in the socket's
// accept queue, and so outlives the process.
inline constexpr int kObservers = 8;

// An accept queue holds only net.core.somaxconn connections, so each observer has several sockets.
// Version 0.1 of the library and of the observer know only queue 0. This library tries the others
// in turn, and uses queue 0 only if they do not exist. So a registration can have been refused only
// if queue 0 or the last queue has been full.
inline constexpr int kQueues = 4;

// A process makes these syscalls in a row when it creates its tag memory, even if they fail. From
// them an observer can tell that a process tags although it could not register.
inline constexpr std::array<std::string_view, 6> kCreationSyscalls = {
    "memfd_create", "fchmod", "ftruncate", "fcntl", "mmap", "getpid"};

// @shimobserve/tags/OBSERVER for queue 0, and @shimobserve/tags/OBSERVER.QUEUE for the others.
struct SocketAddress {
  SocketAddress(int observer, int queue) noexcept {
    constexpr std::string_view kPrefix{"\0shimobserve/tags/", 18};
    char* end = std::copy(kPrefix.begin(), kPrefix.end(), address.sun_path);
    *end++ = static_cast<char>('0' + observer);
    if (queue != 0) {
      *end++ = '.';
      *end++ = static_cast<char>('0' + queue);
    }
    size = offsetof(sockaddr_un, sun_path) + (end - address.sun_path);
  }
  [[nodiscard]] const sockaddr* get() const noexcept {
    return reinterpret_cast<const sockaddr*>(&address);
  }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size = 0;
};

}  // namespace shim::tag_abi
