#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "formats/csv/csv_source.hpp"
#include "formats/unknown_parts.hpp"
#include "model/row_sink.hpp"

namespace shim {

// The side tables of a CSV recording, each in a file beside it.
class SideFiles {
 public:
  // Reads each file through once. One that is missing, unreadable or another recording's is noted
  // and left out.
  SideFiles(const std::string& path, const CsvRows& rows, NameTable& names);
  ~SideFiles();

  [[nodiscard]] bool empty() const noexcept { return tables_.empty(); }
  [[nodiscard]] bool has_tasks() const noexcept { return has_tasks_; }
  void describe(ReadReport& report) const;

  // One pass is rewind(), send_before() for each row, and send_rest().
  void rewind();
  // Sends the entries that RowSink::add() promises before this row.
  void send_before(const Row& row, RowSink& sink) {
    if (row.end_ns() > next_due_ns_ || row.task_id != latest_task_id_) send_due(row, sink);
  }
  void send_rest(RowSink& sink);

  class Table;

 private:
  void send_due(const Row& row, RowSink& sink);

  std::vector<std::unique_ptr<Table>> tables_;
  bool has_tasks_ = false;
  std::vector<std::string> assumptions_;
  std::vector<std::string> missing_;
  UnknownParts unknown_;

  std::int64_t next_due_ns_ = 0;
  std::int64_t latest_task_id_ = kUnknown;
};

}  // namespace shim
