#pragma once

#include <memory>
#include <string>

#include "model/row_sink.hpp"

namespace shim {

// A sink that writes Perfetto's TrackEvent protobuf. Each row is a slice on its CPU's track and on
// its thread's, with the state as its category. Tags, counters and wake-ups get tracks and flows.
std::unique_ptr<RowSink> open_perfetto_writer(const std::string& path);

}  // namespace shim
