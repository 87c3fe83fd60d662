#pragma once

#include <memory>
#include <string>

#include "formats/input_file.hpp"
#include "formats/row_source.hpp"

namespace shim {

// Thrown at the first timestamp that was rounded, if a pass with `repair_times` can restore it.
struct RoundedTimes {
  std::string assumption;  // names the line and the cause
};

// With `repair_times`, start_ns comes from offset_ns, and a resumed row's call_start_ns is this
// mark: the call's first row has it, and that may be anywhere in a sorted file.
inline constexpr std::int64_t kRoundedCallStart = -1;

// The rows of UTF-8 text. `sidecar_path` may be empty, or name no file or another recording's.
std::unique_ptr<RowSource> open_csv_source(const InputFile& file, const std::string& sidecar_path,
                                           NameTable& names, bool repair_times);

}  // namespace shim
