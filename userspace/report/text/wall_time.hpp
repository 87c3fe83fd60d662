// Times of day, as a log has them, to and from a recording's clock.
#pragma once

#include <cstdint>
#include <string>

#include "model/recording_info.hpp"

namespace shim {

// "11:23:01.256", in local time. Empty if the recording has no wall clock.
std::string format_wall_time(const RecordingInfo& info, std::int64_t time_ns);

}  // namespace shim
