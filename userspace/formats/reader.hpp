#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "model/row_sink.hpp"

namespace shim {

// Time on a CPU that no row of the file covers: rows were filtered out, cut off or damaged.
// Gaps do not reach the sink; what the recorder itself could not see does, as `lost` rows.
struct Gap {
  std::int32_t cpu = 0;
  std::int64_t start_ns = 0;
  std::int64_t duration_ns = 0;
};

// What a reading found out about the file.
struct ReadReport {
  static constexpr std::size_t kListedGaps = 1000;

  RecordingInfo info;  // as given to finish()
  std::int64_t rows = 0;

  // Printable single lines for the user. `missing` puts every figure below into words, and says
  // so if the recording did not end in order.
  std::vector<std::string> assumptions;
  std::vector<std::string> missing;

  std::int64_t gap_count = 0;
  std::int64_t gap_ns = 0;
  std::vector<Gap> gaps;  // the first kListedGaps
  std::int64_t damaged_chunks = 0;
  bool cut = false;  // the file ends inside a line or a chunk
};

// A CSV or .shim recording, told apart by content, to be read any number of times. Sinks get the
// rows in the order that RowSink promises, whatever their order in the file. Within a CPU rows
// never overlap. A file that cannot be read without guessing throws Error.
//
// A CSV file may lack columns: its rows then have the default there. In particular, without
// end_reason no row says `returned`, and a call's end has to be taken from the task's next row.
class Reader {
 public:
  // "-" is standard input. A pipe is first copied to a temporary file.
  explicit Reader(const std::string& path);
  ~Reader();

  // Calls begin() and finish() once. The first reading of a CSV file costs an extra pass, which
  // checks the whole file and, if there is no sidecar, finds the CPUs, the mode and the signals.
  ReadReport read(RowSink& sink);

  // Takes one pass over a file as we wrote it. If the rows turn out to need sorting or repair, the
  // sink is dropped unfinished and `fresh_sink` is called for another. Without a sidecar, the CPUs
  // and signals that begin() gets are a guess; those that finish() gets are from the rows.
  ReadReport read_restarting(const std::function<RowSink&()>& fresh_sink);

  // From now on, tells which pass over the file this is, from 1, and how far it is, from 0 to 1.
  void watch(const std::function<void(int pass, double share)>& on_progress);

  // The table that the sinks get. Ids stay the same from one reading to the next.
  [[nodiscard]] const NameTable& names() const;

 private:
  class Passes;
  std::unique_ptr<Passes> passes_;
};

}  // namespace shim
