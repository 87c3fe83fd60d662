#include "record/flight/known_tasks.hpp"

#include <sched.h>

#include <cerrno>
#include <utility>

#include "base/clock.hpp"

namespace shim {
namespace {

// The kernel is asked about every living task when their number has doubled, and grown by this.
constexpr std::size_t kTasksBetweenChecks = 1'024;
// It cannot be asked about tasks outside our PID namespace. They count as ended beyond this many.
constexpr std::size_t kMostLivingTasks = 1 << 16;
// The allocator's headers, and the nodes of the two maps.
constexpr std::size_t kTaskOverheadBytes = 128;

}  // namespace

bool task_exists(std::int32_t tid) { return ::sched_getscheduler(tid) >= 0 || errno != ESRCH; }

std::size_t KnownTasks::add(const TaskEntry& entry) {
  const auto [place, is_new] = tasks_.try_emplace(entry.task_id);
  Known& task = place->second;
  task.entry = entry;
  task.version = ++version_;
  if (!is_new) return 0;
  if (entry.tid > 0) {
    const auto [latest, is_first] = latest_by_tid_.try_emplace(entry.tid, entry.task_id);
    if (!is_first) {
      task.earlier_task_id = std::exchange(latest->second, entry.task_id);
      end(task.earlier_task_id, entry.time_ns);
    }
  }
  return sizeof(Known) + kTaskOverheadBytes + entry.title.size() + entry.command_line.size() +
         entry.cgroup.size();
}

void KnownTasks::end(std::int64_t task_id, std::int64_t time_ns) {
  const auto found = tasks_.find(task_id);
  if (found == tasks_.end() || found->second.ended_by_ns != kUnknown) return;
  found->second.ended_by_ns = time_ns;
  ended_.push_back(task_id);
}

void KnownTasks::forget_before(std::int64_t time_ns) {
  if (tasks_.size() - ended_.size() > 2 * living_at_last_check_ + kTasksBetweenChecks) {
    find_unseen_exits();
  }
  for (; !ended_.empty(); ended_.pop_front()) {
    const auto task = tasks_.find(ended_.front());
    if (task->second.ended_by_ns >= time_ns) break;
    const auto latest = latest_by_tid_.find(task->second.entry.tid);
    if (latest != latest_by_tid_.end() && latest->second == task->first) {
      latest_by_tid_.erase(latest);
    }
    tasks_.erase(task);
  }
}

// A task may exit on a CPU that is not observed, or while rows are lost.
void KnownTasks::find_unseen_exits() {
  const bool are_too_many = tasks_.size() - ended_.size() > kMostLivingTasks;
  for (const auto& [task_id, task] : tasks_) {
    if (task.ended_by_ns != kUnknown) continue;
    const std::int32_t tid = task.entry.tid;
    if (tid > 0 ? !exists_(tid) : are_too_many) end(task_id, monotonic_ns());
  }
  living_at_last_check_ = tasks_.size() - ended_.size();
}

const KnownTasks::Known* KnownTasks::by_id(std::int64_t task_id) const {
  const auto found = tasks_.find(task_id);
  return found != tasks_.end() ? &found->second : nullptr;
}

const KnownTasks::Known* KnownTasks::by_tid(std::int32_t tid, std::int64_t time_ns) const {
  const auto latest = latest_by_tid_.find(tid);
  const Known* task = latest != latest_by_tid_.end() ? by_id(latest->second) : nullptr;
  while (task != nullptr && task->entry.birth_ns > time_ns) {
    const Known* earlier = by_id(task->earlier_task_id);
    if (earlier == nullptr) break;
    task = earlier;
  }
  return task;
}

}  // namespace shim
