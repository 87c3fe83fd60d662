// Times of day, as a log has them, to and from a recording's clock.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/recording_info.hpp"

namespace shim {

// "11:23:01.256", in local time. Empty if the recording has no wall clock.
std::string format_wall_time(const RecordingInfo& info, std::int64_t time_ns);

// "2026-12-25 11:23:01.256 to 11:23:11.256 CET". Empty if the recording has no wall clock.
std::string format_wall_range(const RecordingInfo& info, std::int64_t from_ns, std::int64_t to_ns);

// A time as a log line gives it. The date or the year may be missing, and the zone is local unless
// one is named.
class WallTime {
 public:
  static std::optional<WallTime> parse(std::string_view text);

  // How long a time its last digit stands for: a second in "11:23:01".
  [[nodiscard]] std::int64_t precision_ns() const noexcept { return precision_ns_; }
  // In nanoseconds since 1970. Of the moments that it may mean, these give the first that is not
  // over by `epoch_ns`, and the last that is; if there is no such moment, the nearest.
  [[nodiscard]] std::int64_t first_from(std::int64_t epoch_ns) const;
  [[nodiscard]] std::int64_t last_before(std::int64_t epoch_ns) const;

 private:
  bool parse_zone(std::string_view text);
  [[nodiscard]] std::vector<std::int64_t> moments_around(std::int64_t epoch_ns) const;

  std::tm fields_{};
  bool has_date_ = false;
  bool has_year_ = false;
  std::int64_t fraction_ns_ = 0;
  std::int64_t precision_ns_ = 0;
  std::optional<std::int64_t> zone_offset_s_;  // east of UTC
  std::optional<bool> is_summer_time_;         // if the local zone's abbreviation says
};

}  // namespace shim
