#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <unordered_map>
#include <utility>

#include "model/side_tables.hpp"

namespace shim {

// Whether the kernel still has a task with this tid.
bool task_exists(std::int32_t tid);

// The task table of a recording without end. A task's entry comes only once, so it is kept for as
// long as the task lives, and then for as long as the history may name it.
class KnownTasks {
 public:
  struct Known {
    TaskEntry entry;
    std::uint64_t version = 0;                // changes with the entry
    std::int64_t ended_by_ns = kUnknown;      // it may have ended sooner
    std::int64_t earlier_task_id = kUnknown;  // the task that had its tid before
  };

  explicit KnownTasks(std::function<bool(std::int32_t tid)> exists = task_exists)
      : exists_(std::move(exists)) {}

  // Returns the memory that a new task takes, or 0 for a known one.
  std::size_t add(const TaskEntry& entry);
  void end(std::int64_t task_id, std::int64_t time_ns);
  // Forgets the tasks that ended before `time_ns`.
  void forget_before(std::int64_t time_ns);

  // These give null for a task that is not known.
  [[nodiscard]] const Known* by_id(std::int64_t task_id) const;
  // The task that had this tid at that time.
  [[nodiscard]] const Known* by_tid(std::int32_t tid, std::int64_t time_ns) const;

  [[nodiscard]] const std::unordered_map<std::int64_t, Known>& all() const { return tasks_; }

 private:
  void find_unseen_exits();

  std::function<bool(std::int32_t)> exists_;
  std::unordered_map<std::int64_t, Known> tasks_;
  std::unordered_map<std::int32_t, std::int64_t> latest_by_tid_;
  std::deque<std::int64_t> ended_;  // task ids, in about the order in which they ended
  std::size_t living_at_last_check_ = 0;
  std::uint64_t version_ = 0;
};

}  // namespace shim
