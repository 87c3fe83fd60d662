#include "tools/shimreport/window.hpp"

#include <algorithm>
#include <vector>

#include "base/cli/flag_values.hpp"
#include "base/clock.hpp"
#include "base/text.hpp"

namespace shim {

std::optional<WindowRequest::TimeOfDay> WindowRequest::parse(const CommandLine& line,
                                                             const std::string& flag,
                                                             std::int64_t& offset_ns) {
  const auto text = line.value(flag);
  if (!text || text->find(':') == std::string::npos) {
    offset_ns = time_flag(line, flag).value_or(offset_ns);
    return std::nullopt;
  }
  const auto time = WallTime::parse(*text);
  if (!time) {
    throw bad_value(
        flag, *text, "is not a time of day",
        "give one like 11:23:01.256, '2026-12-25 11:23:01' or 2026-12-25T11:23:01+01:00");
  }
  return TimeOfDay{"--" + flag + " " + *text, *time};
}

WindowRequest::WindowRequest(const CommandLine& line)
    : from_(parse(line, "from", offsets_.from_ns)), to_(parse(line, "to", offsets_.to_ns)) {
  if (offsets_.to_ns <= offsets_.from_ns) {
    throw usage_error("--to is not after --from", "both count from the start of the recording");
  }
}

TimeWindow WindowRequest::edges(const RecordingInfo& info) const {
  TimeWindow window = offsets_;
  if (!from_ && !to_) return window;
  std::int64_t start_ns = 0;  // since 1970
  if (info.wall_offset_ns == kUnknown ||
      __builtin_add_overflow(info.start_ns, info.wall_offset_ns, &start_ns) || start_ns < 0) {
    throw Error(
        (from_ ? from_ : to_)->flag + " is a time of day, and the recording has no wall clock",
        "give a time from its start, such as 1.5s, or keep a CSV file's .json next to it");
  }
  if (to_) window.to_ns = to_->time.first_from(start_ns) - start_ns;
  if (from_) window.from_ns = from_->time.first_from(start_ns) - start_ns;
  // A time without a date that is just before the start means today, not tomorrow.
  constexpr std::int64_t kHalfDayNs = kSecond * 12 * 3600;
  if (from_ && window.from_ns >= window.to_ns) {
    const std::int64_t earlier_ns = from_->time.last_before(start_ns) - start_ns;
    if (-earlier_ns < kHalfDayNs) window.from_ns = earlier_ns;
  }
  if (window.from_ns >= window.to_ns && window.to_ns > 0) {
    throw usage_error("--to is not after --from", "give a later --to");
  }
  return window;
}

TimeWindow WindowRequest::resolve(const RecordingInfo& info) const {
  const TimeWindow window = edges(info);
  return {std::max<std::int64_t>(window.from_ns, 0), std::max<std::int64_t>(window.to_ns, 0)};
}

void WindowRequest::check_within(const RecordingInfo& info, std::int64_t end_ns) const {
  const TimeWindow window = edges(info);
  const std::int64_t length_ns = end_ns - info.start_ns;
  std::vector<std::string> outside;
  if (from_ && (window.from_ns + from_->time.precision_ns() <= 0 || window.from_ns >= length_ns)) {
    outside.push_back(from_->flag);
  }
  if (to_ && (window.to_ns <= 0 || window.to_ns - to_->time.precision_ns() >= length_ns)) {
    outside.push_back(to_->flag);
  }
  if (outside.empty()) return;
  const std::string cause = join(outside, " and ") + (outside.size() == 1 ? " is" : " are") +
                            " outside the recording, which runs from " +
                            format_wall_range(info, info.start_ns, end_ns);
  const bool other_is_inside = from_ && to_ && outside.size() == 1;
  if (!other_is_inside)
    throw OutsideRecording(cause, "give a time within that, or name the log's time zone");
  warn(cause);
}

}  // namespace shim
