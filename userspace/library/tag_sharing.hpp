// Creates a process's tag memory, and hands it to observers in the two ways of tags/layout.hpp.
#pragma once

#include <functional>

#include "record/tags/layout.hpp"

namespace shim {

// Makes this process's tag memory, has `fill` add to it, and then lets observers find it. It stays
// mapped for good. Null if the process may not make one. `clock_offset_ns` is set to how far
// our CLOCK_MONOTONIC is ahead of the kernel's.
tag_abi::Memory* share_tag_memory(std::int64_t& clock_offset_ns,
                                  const std::function<void(tag_abi::Memory&)>& fill) noexcept;

}  // namespace shim
