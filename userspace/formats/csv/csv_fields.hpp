#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace shim {

// The fixed CSV columns, in the order in which we write them. The last two are sample mode's.
enum class CsvField : std::uint8_t {
  start_ns,
  duration_ns,
  offset_ns,
  cpu,
  pid,
  tid,
  comm,
  state,
  detail,
  resumed,
  call_start_ns,
  charged_tid,
  tag,
  tag_name,
  lost_events,
  quality,
  end_reason,
  runq_ns,
  waker_tid,
  waker_cpu,
  samples,
  cpc,
};

inline constexpr std::array<std::string_view, 22> kCsvFieldNames = {
    "start_ns",  "duration_ns", "offset_ns",   "cpu",     "pid",           "tid",
    "comm",      "state",       "detail",      "resumed", "call_start_ns", "charged_tid",
    "tag",       "tag_name",    "lost_events", "quality", "end_reason",    "runq_ns",
    "waker_tid", "waker_cpu",   "samples",     "cpc"};

constexpr std::size_t index_of(CsvField field) { return static_cast<std::size_t>(field); }

inline constexpr std::string_view kSidecarSuffix = ".json";

}  // namespace shim
