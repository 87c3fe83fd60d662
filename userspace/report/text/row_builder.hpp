#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/summary.hpp"
#include "report/text/table.hpp"

namespace shim {

// Makes one row of a summary table. Each call gives a field's description with its value, so the
// two cannot get out of step.
class RowBuilder {
 public:
  // The fields are described in `head`, if one is given.
  explicit RowBuilder(const Health& health, Table* head = nullptr) : health_(health), head_(head) {}

  [[nodiscard]] std::vector<Cell> take() { return std::move(cells_); }

  void add(const Field& field, Cell cell);
  void text(const char* key, const char* heading, std::string_view text);
  void id(const char* key, const char* heading, std::int32_t id);
  void count(const char* key, const char* heading, std::int64_t count);
  void duration(const std::string& key, const std::string& heading, std::int64_t ns);

  // "user_ns" and so on; nothing for a state that the recording's signals could not show.
  void times(const StateTimes& time, std::initializer_list<State> states);
  void syscall_count(std::int64_t calls);
  // "p50_ns", "p99_ns", "p999_ns" and "max_ns" after `prefix`. People see them under `heading`
  // (which may be empty); with `brief`, only p99.
  void percentiles(const Distribution& values, const std::string& prefix = "",
                   const std::string& heading = "", bool brief = false);
  // The "counters" object and "ipc". Without `has_rows`, an event that was counted is 0.
  void counters(const Counts& counts, bool has_rows);
  void idle_counters(const Counts& counts, bool has_rows);

 private:
  void counter_group(const std::string& group, const Counts& counts, bool has_rows, bool shown);

  const Health& health_;
  Table* head_;
  std::vector<Cell> cells_;
};

}  // namespace shim
