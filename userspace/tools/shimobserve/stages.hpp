#pragma once

#include <optional>

#include "record/flight/flight_recorder.hpp"
#include "record/session/session.hpp"
#include "record/tags/finder.hpp"
#include "record/tags/tag_stage.hpp"
#include "tools/shimobserve/request.hpp"

namespace shim {

// What rows pass through between a session and their output: tags, and the flight recorder.
// Make it before the session, whose rings would fill during the first search for tags.
class Stages {
 public:
  explicit Stages(const RecordRequest& request,
                  std::function<void(std::string_view)> warn = shim::warn);

  // With --trigger, the output in place of a file. Otherwise null.
  RowSink* flight_recorder() { return flight_ ? &*flight_ : nullptr; }

  // Session::run, with the rows tagged on their way to `output`.
  void run(Session& session, RowSink& output, Session::Control control);

 private:
  const RecordRequest& request_;
  std::function<void(std::string_view)> warn_;
  std::optional<FlightRecorder> flight_;
  std::optional<Finder> finder_;
  std::optional<TagStage> tags_;
};

}  // namespace shim
