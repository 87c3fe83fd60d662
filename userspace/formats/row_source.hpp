#pragma once

#include <cstdint>

#include "formats/reader.hpp"
#include "model/recording_info.hpp"
#include "model/row.hpp"

namespace shim {

// One pass over a file's rows. Their times, CPUs and enumerations are within range.
class RowSource {
 public:
  virtual ~RowSource() = default;

  // As much as is known before the first row.
  [[nodiscard]] virtual const RecordingInfo& info() const = 0;
  // From now on next() gives the sink the side entries that the file holds among its rows.
  virtual void send_entries_to(RowSink& /*sink*/) {}
  // Valid until the next call. Null at the end.
  virtual const Row* next() = 0;
  // Where the latest row is, for messages: its line, or its number in a file without lines.
  [[nodiscard]] virtual std::int64_t place() const = 0;
  // After the last row. Sets the report's info, adds what the source assumed and found missing,
  // and returns whether it knows of rows that it could not deliver.
  virtual bool conclude(ReadReport& report) = 0;
};

}  // namespace shim
