#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/recording_info.hpp"

namespace shim {

// No recording has more CPUs or value columns than this, and readers refuse a file that does.
inline constexpr std::int32_t kMaxRecordedCpus = 65'536;
inline constexpr std::size_t kMaxValueColumns = 4096;
// Times and durations lie below this (73 years), so that adding a few of them cannot overflow.
inline constexpr std::int64_t kMaxTimeNs = std::int64_t{1} << 61;

// What a CSV file's sidecar and every .shim chunk say about the recording.
struct Description {
  RecordingInfo info;
  // Known only at the end; the size only of a CSV file.
  std::int64_t rows = kUnknown;
  std::int64_t bytes = kUnknown;
};

// JSON; docs/csv.md lists the keys.
std::string format_description(const Description& description);

// Nothing if the text is not a description in a version that we know.
std::optional<Description> parse_description(std::string_view text);

// `info` without what is known only at the end, for a file that is still being written.
Description unfinished_description(const RecordingInfo& info);

}  // namespace shim
