#pragma once

#include <cstdint>
#include <vector>

#include "model/recording_info.hpp"
#include "record/tags/tag_timeline.hpp"

namespace shim {

struct LongRequest {
  std::int32_t pid = kNoId;
  std::int32_t tid = kNoId;
  NameId comm = kNoName;
  Hold hold;
};

// A call of shim_flight_trigger.
struct TriggerCall {
  std::int32_t pid = kNoId;
  std::int64_t time_ns = 0;
};

// What the flight recorder needs from tags and cannot get from rows: a request goes on while its
// thread is off the CPU.
class ApplicationView {
 public:
  virtual ~ApplicationView() = default;

  // From now on, requests that last at least this long are reported.
  virtual void watch_requests(std::int64_t least_ns) = 0;
  // Those that have ended since the last call, and those that are still going on.
  virtual std::vector<LongRequest> take_long_requests() = 0;
  virtual std::vector<TriggerCall> take_trigger_calls() = 0;

  // For a file of one recent stretch: fills in the tags that were missed from info.start_ns to
  // info.end_ns, to within a millisecond at each end, and adds the warnings about tags so far.
  virtual void describe_loss(RecordingInfo& info) const = 0;
};

}  // namespace shim
