#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/row_analysis.hpp"

namespace shim {

// Finds out whether a filter matches anything in a recording, and if not, what may have been meant.
class FilterCheck final : public RowAnalysis {
 public:
  explicit FilterCheck(Filter filter) : RowAnalysis(std::move(filter)) {}

  // Throws if the filter needs a task table, and the recording has none.
  void begin(const RecordingInfo& info, const NameTable& names) override;
  void write(const Row& row) override;
  void add(const SideEntry& entry) override;
  void finish(const RecordingInfo& /*info*/) override {}

  // A line for each value that matched nothing, or one if each did, but no row passed them all.
  [[nodiscard]] std::vector<std::string> complaints() const;

 private:
  void note_task(const Task& task);
  void note_name(NameId name);
  [[nodiscard]] std::string about_id(std::int32_t id, bool as_pid) const;
  [[nodiscard]] std::string about_comm(const std::string& comm) const;
  [[nodiscard]] std::string about_name(const std::string& name) const;
  [[nodiscard]] std::string about_cgroup(const std::string& cgroup) const;

  Filter unmatched_ = filter_;  // the values that nothing has matched yet
  bool has_passed_row_ = false;
  bool is_settled_ = false;  // later rows can change nothing
  std::int64_t without_cgroup_ns_ = 0;
  // By NameId.
  std::vector<std::uint8_t> is_comm_;
  std::vector<std::uint8_t> is_call_or_tag_;
};

// Throws unless the recording has the task table that `flag` needs.
void require_task_table(const RecordingInfo& info, std::string_view flag);

}  // namespace shim
