#pragma once

#include <linux/types.h>

namespace shim {

// Gives the core to the SMT sibling as fully as this CPU allows, until `word` is no longer `seen`
// or a short while has passed. It may return early. If `is_brief`, that while is two microseconds
// at most.
void wait_lightly(const __u64& word, __u64 seen, bool is_brief) noexcept;

}  // namespace shim
