#pragma once

#include <cstddef>
#include <memory>

#include "formats/row_source.hpp"

namespace shim {

inline constexpr std::size_t kSortMemoryBytes = std::size_t{24} << 20;

// The rows of `source` in the order in which they end. What does not fit into `memory_bytes` waits
// in a temporary file.
std::unique_ptr<RowSource> sort_rows(std::unique_ptr<RowSource> source,
                                     std::size_t memory_bytes = kSortMemoryBytes);

}  // namespace shim
