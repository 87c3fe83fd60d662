// Event names, and what the kernel calls them. See docs/events.md.
#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/cpu_list.hpp"

namespace shim {

inline constexpr const char* kPmuDirectory = "/sys/bus/event_source/devices";

// The privilege levels at which an event counts.
enum class Levels : std::uint8_t { user, kernel, both };

// "user", "kernel" or "user+kernel".
std::string_view name_of(Levels levels);

// An event as one PMU knows it.
struct Encoding {
  std::uint32_t type = 0;
  std::uint64_t config = 0;
  std::uint64_t config1 = 0;
  std::uint64_t config2 = 0;
  bool on_core = false;  // takes one of the core's hardware counters
  CpuList cpus;          // on a hybrid machine, the CPUs of its kind of core; else empty
};

struct Event {
  std::string name;  // as typed
  Levels levels = Levels::both;
  std::vector<Encoding> encodings;  // one for each kind of core that has the event
  std::string why_not;              // set if there are none
};

// A comma-separated list. Throws a usage error, with near names, for a name that no machine knows;
// one that only this machine lacks gets `why_not`. Names without ":u" or ":k" count at `levels`,
// if the event can tell levels apart.
std::vector<Event> parse_events(std::string_view list, Levels levels = Levels::both,
                                const std::string& pmu_directory = kPmuDirectory);

// A counting, enabled, unpinned attr with no read format.
perf_event_attr make_attr(const Encoding& encoding, Levels levels);

// The encoding that serves `cpu`, or null.
const Encoding* encoding_on(const Event& event, int cpu);

// The text of --list-events: every name, and whether this machine counts it.
std::string list_events();

}  // namespace shim
