#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "model/row_sink.hpp"
#include "record/flight/history.hpp"

namespace shim {

// Copies one stretch of time from the history to a file, a little at a time. Rows are cut to fit.
class Capture {
 public:
  // `info` has the stretch in start_ns and end_ns.
  Capture(std::unique_ptr<RowSink> file, RecordingInfo info, const NameTable& names,
          const History& history);

  // Copies the rows numbered below `end`.
  void copy_until(std::uint64_t end);
  void flush(std::int64_t now_ns) { file_->advance(now_ns); }
  // Ends the file, at `now_ns` if that is early.
  void finish(std::int64_t now_ns);

  [[nodiscard]] RecordingInfo& info() { return info_; }
  [[nodiscard]] std::uint64_t next_row() const { return next_row_; }
  [[nodiscard]] std::int64_t end_ns() const { return info_.end_ns; }
  [[nodiscard]] bool has_every_row() const { return open_cpus_.empty(); }

 private:
  std::unique_ptr<RowSink> file_;
  RecordingInfo info_;
  const History& history_;
  std::uint64_t next_row_;
  CpuList open_cpus_;  // those whose rows have not reached the end
  std::vector<std::int64_t> values_;
};

}  // namespace shim
