#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <memory_resource>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "model/names.hpp"
#include "model/row.hpp"
#include "model/side_tables.hpp"

namespace shim {

// Counts up from 0, so that it can index a vector.
using TaskId = std::uint32_t;
inline constexpr TaskId kNoTask = std::numeric_limits<TaskId>::max();

// One life of a thread in one program.
struct Task {
  std::int32_t pid = kNoId;
  std::int32_t tid = kNoId;
  NameId comm = kNoName;             // on its latest row; comm_of() also knows tasks without rows
  std::int64_t birth_ns = kUnknown;  // its fork or exec

  // From the task table, and empty without one. The text lives as long as the TaskIndex.
  std::int64_t task_id = kUnknown;
  std::int32_t parent_pid = kNoId;
  bool in_target = false;
  std::string_view entry_comm;
  std::string_view title;
  std::string_view command_line;
  std::string_view cgroup;
};

// Empty if neither a row nor the task table names the task.
std::string_view comm_of(const Task& task, const NameTable& names);

// "redis-server[812]".
std::string describe(const Task& task, const NameTable& names);

// The id of the innermost container in a cgroup's path, 64 hexadecimal digits, or empty.
std::string_view container_id(std::string_view cgroup);

// The tasks of a recording, as its task table and Row::task_id give them.
//
// Without that table, a task ends with its `exited` row, with an execve that changes its name, or
// when its tid appears in another process. Tasks outside the recorder's PID namespace then have no
// ids at all, so those of one name count as one.
class TaskIndex {
 public:
  // One more is refused with an Error.
  static constexpr std::size_t kMostTasks = 2'000'000;

  // `names` are those of the rows. An index without them cannot tell execve from other calls.
  void begin(const NameTable& names) { names_ = &names; }
  // Text and ids that the entry leaves empty keep their earlier values.
  void add(const TaskEntry& entry);

  // The task that was on the CPU, or kNoTask if it was idle or the row is lost.
  TaskId of(const Row& row) {
    if (row.tid == 0 || row.state == State::lost || row.state == State::idle) return kNoTask;
    const bool same = row.tid == last_.tid && row.pid == last_.pid && row.comm == last_.comm &&
                      row.task_id == last_.task_id && row.end_reason != EndReason::exited;
    return same && last_.id != kNoTask ? last_.id : look_up(row);
  }
  // For charged_tid and waker_tid: the latest task that had a row with this tid, or else its latest
  // entry, or else a task of which only the tid is known.
  TaskId of_tid(std::int32_t tid);

  // The task that has this task_id, or kNoTask.
  [[nodiscard]] TaskId find(std::int64_t task_id) const;

  [[nodiscard]] const Task& operator[](TaskId id) const { return lives_[id].task; }
  [[nodiscard]] std::size_t size() const noexcept { return lives_.size(); }
  // For each task, the one that stands for its process: the main thread if that is known. A reused
  // pid and an exec each begin another process.
  [[nodiscard]] std::vector<TaskId> processes() const;

 private:
  struct Life {
    Task task;
    std::int64_t first_row_ns = kUnknown;
    std::int64_t exit_ns = kUnknown;
  };
  struct LastRow {
    std::int32_t pid = kNoId;
    std::int32_t tid = kNoId;
    NameId comm = kNoName;
    TaskId id = kNoTask;
    std::int64_t task_id = kUnknown;
  };

  // The text of the entries. An index of all of it would take more memory than the text does, so
  // only text that was stored lately is shared.
  class TextStore {
   public:
    std::string_view keep(std::string_view text);

   private:
    std::pmr::monotonic_buffer_resource bytes_;
    std::array<std::string_view, 4096> recent_{};  // by hash
  };

  TaskId create(const Task& task);
  TaskId look_up(const Row& row);
  TaskId by_task_id(std::int64_t task_id, std::int32_t tid);
  TaskId by_row_ids(const Row& row);
  [[nodiscard]] bool is_renamed_by_exec(const Task& task, const Row& row) const;

  const NameTable* names_ = nullptr;
  std::vector<Life> lives_;
  std::unordered_map<std::int64_t, TaskId> by_task_id_;
  std::unordered_map<std::int32_t, TaskId> by_tid_;
  std::map<std::pair<std::int32_t, std::int32_t>, TaskId> former_holders_;  // by pid and tid
  std::unordered_map<NameId, TaskId> by_comm_;
  std::unique_ptr<TextStore> text_ = std::make_unique<TextStore>();
  LastRow last_;
};

// Element `index`, for vectors that grow as ids appear.
template <typename Element>
Element& grown_to(std::vector<Element>& elements, std::size_t index) {
  if (index >= elements.size()) [[unlikely]] {
    elements.resize(index + 1);
  }
  return elements[index];
}

// A value for each CPU that has rows. Rows come in runs of one CPU, so the last one is kept at
// hand.
template <typename Value>
class PerCpu {
 public:
  PerCpu() = default;
  PerCpu(const PerCpu&) = delete;
  PerCpu& operator=(const PerCpu&) = delete;

  Value& operator[](std::int32_t cpu) {
    if (last_ == nullptr || cpu != last_cpu_) {
      last_ = &values_[cpu];
      last_cpu_ = cpu;
    }
    return *last_;
  }
  [[nodiscard]] std::map<std::int32_t, Value>& all() noexcept { return values_; }
  [[nodiscard]] const std::map<std::int32_t, Value>& all() const noexcept { return values_; }

 private:
  std::map<std::int32_t, Value> values_;
  Value* last_ = nullptr;
  std::int32_t last_cpu_ = 0;
};

}  // namespace shim
