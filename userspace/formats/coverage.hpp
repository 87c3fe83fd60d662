#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "formats/reader.hpp"
#include "model/row.hpp"

namespace shim {

// Follows how a file's rows cover each CPU's time.
class Coverage {
 public:
  // False, and nothing changes, if the row begins before its CPU's previous one has ended.
  bool add(const Row& row) {
    const auto cpu = static_cast<std::size_t>(row.cpu);
    if (cpu >= cpus_.size() || row.start_ns != cpus_[cpu].end_ns) return add_apart(row);
    cpus_[cpu].end_ns = row.end_ns();
    return true;
  }

  [[nodiscard]] std::int64_t gap_count() const noexcept { return gap_count_; }

  // Adds the gaps to the report, and the CPUs and end to its info if that lacks them. Time before a
  // CPU's first row or after its last is a gap only if rows are known to be missing, or if the
  // info's omissions say so.
  void conclude(ReadReport& report, bool rows_are_missing);

 private:
  struct Span {
    std::int64_t start_ns = kUnknown;
    std::int64_t end_ns = kUnknown;
  };

  bool add_apart(const Row& row);
  void add_gap(std::int32_t cpu, std::int64_t start_ns, std::int64_t end_ns);
  [[nodiscard]] std::vector<Gap> outer_gaps(const RecordingInfo& info, bool rows_are_missing) const;

  std::vector<Span> cpus_;
  std::vector<Gap> gaps_;
  std::int64_t gap_count_ = 0;
  std::int64_t gap_ns_ = 0;
};

// Notices rows of different CPUs that are not in the order that RowSink promises.
class OrderAcrossCpus {
 public:
  bool holds_for(const Row& row);

 private:
  std::int64_t latest_end_ns_ = 0;
  std::unordered_map<std::int32_t, std::int64_t> task_start_ns_;
  // Saves the look-up while one task's rows follow each other.
  std::int32_t latest_tid_ = kNoId;
  std::int64_t* latest_task_start_ns_ = nullptr;
};

}  // namespace shim
