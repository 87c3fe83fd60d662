#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "analysis/tasks.hpp"
#include "model/recording_info.hpp"

// The two encodings of one CPU's rows on the HTML page. page/recording.js decodes both.

namespace shim {

// What both need to know.
struct TimelineFrame {
  const NameTable* names = nullptr;
  std::int64_t origin_ns = 0;        // times on the page count from here
  std::vector<std::size_t> columns;  // the values that get a track
  std::vector<bool> is_level;        // of each of those
};

// Deflated, then in base64.
std::string pack(const std::string& json);

// Consecutive rows, every one kept.
class DetailChunk {
 public:
  static constexpr std::int64_t kMostRows = 4096;

  void add(const Row& row, const TimelineFrame& frame);
  [[nodiscard]] std::string json() const;

  [[nodiscard]] std::int64_t rows() const noexcept { return rows_; }
  [[nodiscard]] std::int64_t start_ns() const noexcept { return start_ns_; }
  [[nodiscard]] std::int64_t end_ns() const noexcept { return end_ns_; }

 private:
  // What many rows have in common, and is therefore written once.
  using Kind = std::tuple<State, NameId, std::int32_t, std::int32_t, NameId, Quality, bool,
                          EndReason, std::int32_t, std::uint64_t, NameId>;

  std::size_t kind_of(const Row& row, const NameTable& names);

  std::int64_t rows_ = 0;
  std::int64_t start_ns_ = 0;
  std::int64_t end_ns_ = 0;
  std::map<Kind, std::size_t> kind_numbers_;
  // The insides of JSON arrays.
  std::string kinds_;
  std::string kind_column_;
  std::string durations_;
  std::string extras_;
  std::vector<std::string> values_;
};

// The whole recording in bins of equal length, for views that hold too many rows to draw.
class Overview {
 public:
  void begin(std::int64_t start_ns, std::int64_t bin_ns, std::int64_t bins,
             const TimelineFrame& frame);
  [[nodiscard]] bool begun() const noexcept { return frame_ != nullptr; }
  void add(const Row& row);
  // After the last row.
  [[nodiscard]] std::string json();

 private:
  void close_bin();

  const TimelineFrame* frame_ = nullptr;
  std::int64_t bin_ns_ = 1;
  std::int64_t bins_left_ = 0;

  std::int64_t bin_end_ns_ = 0;
  std::array<std::int64_t, kStateNames.size()> state_ns_{};
  std::map<std::pair<std::int32_t, NameId>, std::int64_t> task_ns_;
  std::vector<double> values_;  // NaN until counted

  std::map<std::pair<std::int32_t, NameId>, std::size_t> task_numbers_;
  // The insides of JSON arrays.
  std::string tasks_;
  std::string task_column_;
  std::array<std::string, kStateNames.size()> share_columns_;
  std::vector<std::string> value_columns_;
};

}  // namespace shim
