#pragma once

#include <memory>
#include <vector>

#include "record/session/session.hpp"
#include "record/session/stage.hpp"
#include "tools/shimobserve/request.hpp"

namespace shim {

// The stages that a request asks for, in the order in which rows pass through them. Make it before
// the session: some stages take a while to set up, and the rings would fill meanwhile.
class Stages {
 public:
  // `lifetime` starts the target, and says when the recording ends.
  Stages(const RecordRequest& request, Stage& lifetime);

  // With --trigger, the output in place of a file. Otherwise null.
  [[nodiscard]] RowSink* flight_recorder() const { return flight_recorder_; }
  [[nodiscard]] const std::vector<Stage*>& in_order() const { return in_order_; }

 private:
  template <typename Kind, typename... Arguments>
  Kind& append(Arguments&&... arguments);

  std::vector<std::unique_ptr<Stage>> owned_;
  std::vector<Stage*> in_order_;
  RowSink* flight_recorder_ = nullptr;
};

}  // namespace shim
