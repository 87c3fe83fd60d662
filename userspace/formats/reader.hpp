#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "model/row_sink.hpp"

namespace shim {

// What a reading found out about the file.
struct ReadReport {
  static constexpr std::size_t kListedGaps = 1000;

  RecordingInfo info;  // as given to finish()
  std::int64_t rows = 0;

  // Printable single lines for the user. `missing` puts every figure below into words, and says
  // so if the recording did not end in order.
  std::vector<std::string> assumptions;
  std::vector<std::string> missing;

  // These include what was missing from the file that this one was converted from.
  std::int64_t gap_count = 0;
  std::int64_t gap_ns = 0;
  std::vector<Gap> gaps;  // the first kListedGaps
  std::int64_t damaged_chunks = 0;
  bool truncated = false;  // the file ends inside a line or a chunk
};

// A CSV or .shim recording, told apart by content, to be read any number of times. Sinks get the
// rows in the order that RowSink promises, whatever their order in the file. Within a CPU rows
// never overlap. A file that cannot be read without guessing throws Error.
//
// Where a file lacks resumed, call_start_ns or end_reason, they are inferred from the rows around.
// A call that ends at a gap or a lost row has not `returned`. Any other column that a file lacks is
// empty. A task_id may have no entry, if the file is damaged.
class Reader {
 public:
  // "-" is standard input. A pipe is first copied to a temporary file.
  explicit Reader(const std::string& path);
  ~Reader();

  // Calls begin() and finish() once. The first reading of a CSV file costs an extra pass, unless
  // the checksum in its sidecar shows that it is as it was written.
  ReadReport read(RowSink& sink);

  // From now on, tells which pass over the file this is, from 1, and how far it is, from 0 to 1.
  void watch(const std::function<void(int pass, double share)>& on_progress);

  // The table that the sinks get. Ids stay the same from one reading to the next.
  [[nodiscard]] const NameTable& names() const;

 private:
  class Passes;
  std::unique_ptr<Passes> passes_;
};

}  // namespace shim
