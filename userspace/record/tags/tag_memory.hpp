#pragma once

#include <sys/types.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "base/mapping.hpp"
#include "record/tags/layout.hpp"

namespace shim {

// Another process's tag memory. No access to it can fault, whatever that process does.
class TagMemory {
 public:
  // Null unless `fd` is tag memory of our version that cannot shrink. Never blocks.
  static std::shared_ptr<TagMemory> map(int fd);

  TagMemory(Mapping mapping, ino_t identity) : mapping_(std::move(mapping)), identity_(identity) {}

  [[nodiscard]] tag_abi::Memory& contents() const noexcept {
    return *reinterpret_cast<tag_abi::Memory*>(mapping_.data());
  }
  [[nodiscard]] tag_abi::Header& header() const noexcept { return contents().header; }
  [[nodiscard]] std::uint32_t slots_used() const noexcept {
    return std::min(tag_abi::load(header().slots_used), tag_abi::kSlots);
  }
  [[nodiscard]] std::uint32_t names_used() const noexcept {
    return std::min(tag_abi::load(header().names_used), tag_abi::kNames);
  }
  [[nodiscard]] std::uint32_t counters_used() const noexcept {
    return std::min(tag_abi::load(header().counters_used), tag_abi::kCounters);
  }
  // The same for two mappings of one memfd.
  [[nodiscard]] ino_t identity() const noexcept { return identity_; }

 private:
  Mapping mapping_;
  ino_t identity_;
};

std::string copy_text(const tag_abi::Text& text);

// The result of looking up a process's marker mapping in /proc.
struct Probe {
  enum class Result : std::uint8_t {
    found,
    untagged,
    gone,       // or hidden from us, or we have no free descriptor
    forbidden,  // it tags, but we may not open its memory
    unusable,   // it tags, but with another version of the library, or not through it
  };

  Result result = Result::gone;
  std::shared_ptr<TagMemory> memory;
};

// `tid` is any living thread of the process. Blocks while the process holds its mmap_lock.
Probe probe_marker(pid_t tid);

// A thread's id in each PID namespace from ours inwards. Empty if it is gone.
std::vector<pid_t> namespace_ids(pid_t pid, pid_t tid);

}  // namespace shim
