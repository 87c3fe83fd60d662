#pragma once

#include <cstdint>
#include <vector>

#include "model/row.hpp"

namespace shim {

// What a live recording knows beyond the rows that it has written. For the thread that writes them.
class LiveView {
 public:
  virtual ~LiveView() = default;

  // Each CPU's unfinished row as if it ended now, without values. Disturbs nothing.
  virtual std::vector<Row> open_rows(std::int64_t now_ns) = 0;
  // Asks that the next drain end every CPU's open row, at the cost of an IPI each.
  virtual void flush() = 0;
  // RecordingInfo::unplaced_lost_events so far. It may fall a little, when a row is found for some.
  [[nodiscard]] virtual std::int64_t unplaced_lost_events() const = 0;
};

}  // namespace shim
