#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "analysis/summary.hpp"
#include "report/text/table.hpp"

namespace shim {

// Fills a Table row by row, with each field's description beside its value, and the groups of
// fields that several of the summary's tables share.
class TableBuilder {
 public:
  TableBuilder(std::string key, std::string title, const Health& health);

  // Calls `fill` for each entry, largest `weight` first. A blank entry supplies the fields, so that
  // a table without rows has them too.
  template <typename Entry, typename Weight, typename Fill>
  Table build(const std::vector<Entry>& entries, const Entry& blank, Weight weight, Fill fill) {
    fill(blank);
    std::vector<std::int64_t> weights;
    for (const Entry& entry : entries) {
      weights.push_back(weight(entry));
      table_.rows.emplace_back();
      fill(entry);
    }
    return sorted(weights);
  }

  void add(const Field& field, Cell cell);
  void text(const char* key, const char* heading, const std::string& text);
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
  // The "counters" object and "ipc". With no rows behind them, counted events are 0.
  void counters(const Counts& counts, bool has_rows);
  void idle_counters(const Counts& counts, bool has_rows);

 private:
  void counter_group(const std::string& group, const Counts& counts, bool has_rows, bool shown);
  Table sorted(const std::vector<std::int64_t>& weights);

  const Health& health_;
  Table table_;
};

}  // namespace shim
