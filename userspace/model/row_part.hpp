#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/recording_info.hpp"
#include "model/row.hpp"

namespace shim {

// The stretch of `whole` between two times within it. Each fixed column follows its OnSplit rule in
// schema.hpp. The part's values are put in `values`. Counts are shared out by time, so that the
// parts add up to the whole, and the part is then `estimated`.
// `columns` tells which values are levels instead; it may be left out if there are none.
Row row_part(const Row& whole, std::int64_t start_ns, std::int64_t end_ns,
             std::vector<std::int64_t>& values, std::span<const Column> columns = {});

// Leaves alone the qualities that already say that a row is not to be trusted, and why.
constexpr void mark_estimated(Row& row) {
  if (row.quality == Quality::exact || row.quality == Quality::sampled) {
    row.quality = Quality::estimated;
  }
}

}  // namespace shim
