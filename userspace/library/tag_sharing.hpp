// The process's side of tags/layout.hpp.
#pragma once

#include <functional>

#include "record/tags/layout.hpp"

namespace shim {

// Makes this process's tag memory, has `fill` add to it, and then lets observers find it. It stays
// mapped for good. Null if the process may not make one. `clock_offset_ns` is how far our clock is
// ahead of the kernel's.
tag_abi::Memory* share_tag_memory(std::int64_t clock_offset_ns,
                                  const std::function<void(tag_abi::Memory&)>& fill) noexcept;

}  // namespace shim
