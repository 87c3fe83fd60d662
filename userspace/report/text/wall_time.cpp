#include "report/text/wall_time.hpp"

#include <fmt/core.h>

#include <ctime>

#include "base/clock.hpp"

namespace shim {

std::string format_wall_time(const RecordingInfo& info, std::int64_t time_ns) {
  std::int64_t epoch_ns = 0;
  if (info.wall_offset_ns == kUnknown || time_ns == kUnknown ||
      __builtin_add_overflow(time_ns, info.wall_offset_ns, &epoch_ns) || epoch_ns < 0) {
    return "";
  }
  const std::time_t seconds = epoch_ns / kSecond;
  std::tm local{};
  ::localtime_r(&seconds, &local);
  return fmt::format("{:02}:{:02}:{:02}.{:03}", local.tm_hour, local.tm_min, local.tm_sec,
                     epoch_ns % kSecond / kMillisecond);
}

}  // namespace shim
