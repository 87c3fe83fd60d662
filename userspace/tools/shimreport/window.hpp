// --from and --to, as times into the recording or as times of day.
#pragma once

#include <optional>
#include <string>

#include "analysis/filter.hpp"
#include "base/cli/command_line.hpp"
#include "base/error.hpp"
#include "report/text/wall_time.hpp"

namespace shim {

// A recording does not hold the times of day that were asked for.
class OutsideRecording : public Error {
 public:
  using Error::Error;
};

class WindowRequest {
 public:
  WindowRequest() = default;
  explicit WindowRequest(const CommandLine& line);

  [[nodiscard]] bool whole() const noexcept { return offsets_.whole() && !from_ && !to_; }
  // Throws if a time of day is given, and the recording has no wall clock.
  [[nodiscard]] TimeWindow resolve(const RecordingInfo& info) const;
  // Once the recording's end is known: throws OutsideRecording if the times of day lie outside it,
  // and warns if one of the two does.
  void check_within(const RecordingInfo& info, std::int64_t end_ns) const;

 private:
  struct TimeOfDay {
    std::string flag;  // as typed: "--from 11:23:01"
    WallTime time;
  };

  static std::optional<TimeOfDay> parse(const CommandLine& line, const std::string& flag,
                                        std::int64_t& offset_ns);
  // As resolve(), but an edge may lie before the recording's start.
  [[nodiscard]] TimeWindow edges(const RecordingInfo& info) const;

  TimeWindow offsets_;
  std::optional<TimeOfDay> from_;
  std::optional<TimeOfDay> to_;
};

}  // namespace shim
