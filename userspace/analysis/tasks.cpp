#include "analysis/tasks.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace shim {

std::string_view comm_of(const Task& task, const NameTable& names) {
  return task.comm == kNoName ? task.entry_comm : std::string_view(names[task.comm]);
}

std::string describe(const Task& task, const NameTable& names) {
  const std::string_view comm = comm_of(task, names);
  const std::string name(comm.empty() ? "task" : comm);
  return task.tid == kNoId ? name : name + "[" + std::to_string(task.tid) + "]";
}

// Runtimes name a container's cgroup ID, RUNTIME-ID, RUNTIME-ID.scope or SLICE:RUNTIME:ID. CRI-O
// and podman put their monitor, which runs outside the container, in RUNTIME-conmon-ID.
std::string_view container_id(std::string_view cgroup) {
  constexpr std::size_t kDigits = 64;
  std::string_view innermost;
  for (std::string_view name : split(cgroup, '/')) {
    if (name.ends_with(".scope")) name.remove_suffix(std::string_view(".scope").size());
    const std::string_view id = name.substr(name.find_last_of("-:") + 1);
    if (id.size() == kDigits &&
        id.find_first_not_of("0123456789abcdef") == std::string_view::npos &&
        name.find("conmon") == std::string_view::npos) {
      innermost = id;
    }
  }
  return innermost;
}

std::string_view TaskIndex::TextStore::keep(std::string_view text) {
  std::string_view& recent = recent_[std::hash<std::string_view>{}(text) % recent_.size()];
  if (recent != text) {
    auto* const copy = static_cast<char*>(bytes_.allocate(text.size(), 1));
    recent = {copy, text.copy(copy, text.size())};
  }
  return recent;
}

TaskId TaskIndex::create(const Task& task) {
  if (lives_.size() == kMostTasks) {
    throw Error("the recording has more than " + format_count(kMostTasks) +
                    " tasks, the most that a report can hold",
                "end the report sooner with --to, or record for less time");
  }
  lives_.push_back({task});
  return static_cast<TaskId>(lives_.size() - 1);
}

void TaskIndex::add(const TaskEntry& entry) {
  if (entry.task_id == kUnknown) return;
  const std::size_t known = by_task_id_.size();
  const TaskId id = by_task_id(entry.task_id, entry.tid);
  if (entry.tid > 0 && by_task_id_.size() != known) {
    TaskId& holder = by_tid_.try_emplace(entry.tid, id).first->second;
    if (lives_[holder].first_row_ns == kUnknown) holder = id;
  }

  Task& task = lives_[id].task;
  if (entry.pid != kNoId) task.pid = entry.pid;
  if (entry.tid != kNoId) task.tid = entry.tid;
  if (entry.birth_ns != kUnknown) task.birth_ns = entry.birth_ns;
  if (entry.parent_pid != kNoId) task.parent_pid = entry.parent_pid;
  task.in_target = entry.in_target;
  const auto keep = [&](std::string_view& kept, const std::string& text) {
    if (!text.empty() && text != kept) kept = text_->keep(text);
  };
  keep(task.entry_comm, entry.comm);
  keep(task.title, entry.title);
  keep(task.command_line, entry.command_line);
  keep(task.cgroup, entry.cgroup);
}

TaskId TaskIndex::of_tid(std::int32_t tid) {
  if (tid <= 0) return kNoTask;
  const auto [holder, added] = by_tid_.try_emplace(tid, kNoTask);
  if (added) holder->second = create({.tid = tid});
  return holder->second;
}

TaskId TaskIndex::find(std::int64_t task_id) const {
  const auto known = by_task_id_.find(task_id);
  return known == by_task_id_.end() ? kNoTask : known->second;
}

TaskId TaskIndex::by_task_id(std::int64_t task_id, std::int32_t tid) {
  const auto [known, added] = by_task_id_.try_emplace(task_id, kNoTask);
  if (!added) return known->second;
  // The tid may have been met without its task_id, for example as a waker_tid.
  const auto holder = by_tid_.find(tid);
  const bool met = holder != by_tid_.end() && lives_[holder->second].task.task_id == kUnknown &&
                   lives_[holder->second].exit_ns == kUnknown;
  known->second = met ? holder->second : create({.tid = tid});
  lives_[known->second].task.task_id = task_id;
  return known->second;
}

// The kernel renames a task only once execve can no longer fail.
bool TaskIndex::is_renamed_by_exec(const Task& task, const Row& row) const {
  if (row.comm == task.comm || row.comm == kNoName || task.comm == kNoName) return false;
  if (names_ == nullptr || row.state != State::syscall) return false;
  // The first release's recordings of a command begin in the child that shimobserve forked for it.
  // That release counted the child as the command, and those files keep their totals.
  if ((*names_)[task.comm] == "shimobserve") return false;
  const std::string& call = (*names_)[row.detail];
  return call == "execve" || call == "execveat";
}

TaskId TaskIndex::by_row_ids(const Row& row) {
  if (row.tid < 0) {
    const auto [known, added] = by_comm_.try_emplace(row.comm, kNoTask);
    if (added) known->second = create({});
    return known->second;
  }
  TaskId id = of_tid(row.tid);
  if (const Task& holder = lives_[id].task;
      holder.pid != kNoId && row.pid != kNoId && holder.pid != row.pid) {
    former_holders_[{holder.pid, holder.tid}] = id;
    const auto former = former_holders_.find({row.pid, row.tid});
    if (former == former_holders_.end()) return create({.tid = row.tid});
    id = former->second;
  }
  const Life& life = lives_[id];
  const bool has_exited = life.exit_ns != kUnknown && row.start_ns >= life.exit_ns;
  if (!has_exited && !is_renamed_by_exec(life.task, row)) return id;
  return create({.tid = row.tid, .birth_ns = row.start_ns});
}

TaskId TaskIndex::look_up(const Row& row) {
  const TaskId id = row.task_id == kUnknown ? by_row_ids(row) : by_task_id(row.task_id, row.tid);
  Life& life = lives_[id];
  if (row.tid > 0) {
    by_tid_[row.tid] = id;
    if (row.pid != kNoId) life.task.pid = row.pid;
  }
  if (row.comm != kNoName) life.task.comm = row.comm;
  if (life.first_row_ns == kUnknown) life.first_row_ns = row.start_ns;
  if (row.end_reason == EndReason::exited) life.exit_ns = row.end_ns();
  last_ = {row.pid, row.tid, row.comm, life.exit_ns == kUnknown ? id : kNoTask, row.task_id};
  return id;
}

std::vector<TaskId> TaskIndex::processes() const {
  std::vector<TaskId> process_of(lives_.size());
  std::iota(process_of.begin(), process_of.end(), 0);
  std::vector<TaskId> by_age = process_of;
  std::ranges::sort(by_age, {}, [&](TaskId id) {
    const Task& task = lives_[id].task;
    const std::int64_t began_ns =
        task.birth_ns == kUnknown ? lives_[id].first_row_ns : task.birth_ns;
    return std::tuple(task.pid, began_ns, task.tid != task.pid, id);
  });

  for (auto first = by_age.begin(); first != by_age.end();) {
    const std::int32_t pid = lives_[*first].task.pid;
    TaskId main_thread = kNoTask;
    std::int64_t first_row_ns = std::numeric_limits<std::int64_t>::max();
    auto next = first;
    for (; next != by_age.end() && lives_[*next].task.pid == pid; ++next) {
      const Life& life = lives_[*next];
      if (life.task.tid == pid) {
        // No thread runs before its own process is born. Tasks without ids each stand alone.
        if (main_thread != kNoTask || life.task.birth_ns > first_row_ns) break;
        main_thread = *next;
      }
      if (life.first_row_ns != kUnknown) first_row_ns = std::min(first_row_ns, life.first_row_ns);
    }
    if (pid != kNoId) {
      for (auto thread = first; thread != next; ++thread) {
        process_of[*thread] = main_thread == kNoTask ? *first : main_thread;
      }
    }
    first = next;
  }
  return process_of;
}

}  // namespace shim
