#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/field.hpp"
#include "model/recording_info.hpp"

namespace shim {

// No recording has more value columns than this, and readers refuse a file that does.
inline constexpr std::size_t kMaxValueColumns = 4096;

inline constexpr std::string_view kSidecarSuffix = ".json";
inline std::string side_table_suffix(std::string_view table) {
  return "." + std::string(table) + ".csv";
}

struct DescribedTable {
  std::string name;
  // Known only at the end; the size only of a CSV file.
  std::int64_t entries = kUnknown;
  std::int64_t bytes = kUnknown;
};

// What a CSV file's sidecar and every .shim chunk say about the recording.
struct Description {
  RecordingInfo info;
  // Known only at the end; the size and the checksum only of a CSV file.
  std::int64_t rows = kUnknown;
  std::int64_t bytes = kUnknown;
  std::string checksum;
  std::vector<DescribedTable> tables;  // the side tables that have entries

  // Null if the table is not listed.
  [[nodiscard]] const DescribedTable* table(std::string_view name) const;
};

// JSON; docs/csv.md lists the keys.
std::string format_description(const Description& description);

// Nothing if the text is not a description in a version that we know.
std::optional<Description> parse_description(std::string_view text);

// `info` without what is known only at the end, for a file that is still being written.
Description unfinished_description(const RecordingInfo& info);

}  // namespace shim
