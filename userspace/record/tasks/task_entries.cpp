// What TaskTable says of its tasks: their entries, cgroups, command lines and titles.
#include <algorithm>
#include <cstring>
#include <utility>

#include "base/clock.hpp"
#include "record/tasks/arguments.hpp"
#include "record/tasks/task_table.hpp"

namespace shim {
namespace {

// A process that runs has its title read after the first, and then at doubling intervals.
constexpr std::int64_t kFirstReadNs = 10 * kMillisecond;
constexpr std::int64_t kLongestIntervalNs = kSecond;

bool is_in_or_below(std::string_view path, std::string_view ancestor) {
  if (ancestor.empty() || !path.starts_with(ancestor)) return false;
  // A path that leaves our cgroup namespace starts with "/..".
  if (ancestor == "/") return path != "/.." && !path.starts_with("/../");
  return path.size() == ancestor.size() || path[ancestor.size()] == '/';
}

}  // namespace

bool TaskTable::is_in_target(const Task& task) const {
  if (task.process->pid != kNoId && task.process->pid == setup_.recorder_pid) return false;
  if (task.process->is_held_command) return false;
  return task.process->in_target ||
         (task.cgroup && is_in_or_below(task.cgroup->path, setup_.target.cgroup));
}

void TaskTable::emit(Task& task) {
  const Process& process = *task.process;
  const bool has_path = task.cgroup && !task.cgroup->path.empty();
  if (task.id == kUnknown) {
    task.id = next_id_++;
    if (!has_path && task.tid != kNoId) setup_.ask_thread(process.pid, task.tid, task.life);
  }
  task.in_target = is_in_target(task);
  const char* comm = reinterpret_cast<const char*>(task.comm.data());
  setup_.emit({.time_ns = now_ns_,
               .task_id = task.id,
               .pid = process.pid,
               .tid = task.tid,
               .birth_ns = task.birth_ns,
               .parent_task_id = task.parent_id,
               .parent_pid = process.parent_pid,
               .in_target = task.in_target,
               .comm = std::string(comm, ::strnlen(comm, sizeof(task.comm))),
               .title = process.title,
               .command_line = process.program->command_line,
               .cgroup = has_path ? task.cgroup->path : std::string()});
}

// An id in parent_task_id always has an entry, even if that task never ran on an observed CPU.
void TaskTable::emit_with_ancestors(Task& task) {
  std::vector<Task*> line = {&task};
  while (line.back()->parent_id == kUnknown && line.size() <= tasks_.size()) {
    const auto parent = tasks_.find(line.back()->parent_life);
    if (parent == tasks_.end()) break;
    if (parent->second.id != kUnknown) {
      line.back()->parent_id = parent->second.id;
      break;
    }
    line.push_back(&parent->second);
  }
  for (std::size_t i = line.size(); i-- > 0;) {
    if (i + 1 < line.size()) line[i]->parent_id = line[i + 1]->id;
    emit(*line[i]);
    if (line[i]->process->needs_origin) schedule_read(*line[i]->process);
  }
}

// After a change. Outside the target, a task has no entry until it has a row.
void TaskTable::update(Task& task) {
  if (task.id != kUnknown || is_in_target(task)) emit_with_ancestors(task);
}

void TaskTable::update_threads(const Process& process) {
  for (Task* task : process.threads) update(*task);
}

std::shared_ptr<TaskTable::Cgroup> TaskTable::cgroup_with_id(std::uint64_t id) {
  if (id == 0) return nullptr;
  if (const auto found = cgroups_.find(id); found != cgroups_.end()) return found->second;
  if (cgroups_.size() >= cgroup_limit_) {
    std::erase_if(cgroups_, [](const auto& entry) { return entry.second.use_count() == 1; });
    cgroup_limit_ = cgroups_.size() + kMaxCgroups;
  }
  return cgroups_[id] = std::make_shared<Cgroup>(Cgroup{.id = id});
}

void TaskTable::name_cgroup(const CgroupName& name) {
  if (name.path.empty() || name.id == 0) return;
  const auto cgroup = cgroup_with_id(name.id);
  if (cgroup->path == name.path) return;
  cgroup->path = name.path;
  if (cgroup.use_count() <= 2) return;  // no task is in it
  for (auto& [life, task] : tasks_) {
    if (task.cgroup == cgroup) update(task);
  }
}

void TaskTable::set_cgroup(Task& task, const std::shared_ptr<Cgroup>& cgroup) {
  task.cgroup = cgroup;
  task.cgroup_since_ns = now_ns_;
}

void TaskTable::take_move(const shim_task_event& event) {
  Task& named = find_or_add(event.life, event.task, event.comm);
  const auto cgroup = cgroup_with_id(event.cgroup);
  const auto move = [&](Task& task) {
    if (task.cgroup == cgroup) return;
    set_cgroup(task, cgroup);
    if (cgroup && cgroup->path.empty() && task.id != kUnknown && task.tid != kNoId) {
      setup_.ask_thread(task.process->pid, task.tid, task.life);
    }
    update(task);
  };
  if ((event.flags & SHIM_TASK_PROCESS) == 0) return move(named);
  named.process->moved_to = cgroup;
  for (Task* task : named.process->threads) move(*task);
}

void TaskTable::set_command_line(Process& process, std::string_view arguments) {
  if (!setup_.command_lines || arguments.empty()) return;
  *process.program = {join_arguments(arguments), std::string(first_argument(arguments))};
  if (process.program.use_count() == 1) return update_threads(process);
  for (auto& [life, task] : tasks_) {
    if (task.process->program == process.program) update(task);
  }
}

// A title replaces the first argument. A program that only edits the others, as strtok() does, has
// none.
void TaskTable::see_arguments(Process& process, std::string_view arguments,
                              std::string_view executable) {
  if (!setup_.command_lines || arguments.empty()) return;
  const bool knows_start = !process.program->command_line.empty();
  const bool is_title = knows_start
                            ? first_argument(arguments) != process.program->first_argument
                            : !process.title.empty() || looks_like_title(arguments, executable);
  std::string title = is_title ? join_arguments(arguments) : std::string();
  if (!knows_start && !is_title) return set_command_line(process, arguments);
  if (title == process.title) return;
  process.title = std::move(title);
  update_threads(process);
}

void TaskTable::take_process(const ProcessFacts& facts, std::int64_t began_ns) {
  auto process = followed_process(facts.pid);
  // From the survey: it may exit too soon after it first runs to be read then.
  if (!process && complete_since_ns_ == 0 && !facts.arguments.empty()) {
    process = new_process(facts.pid, 0);
    process->needs_origin = true;
  }
  if (!process || process->seen_ns > began_ns) return;
  if (process->needs_origin && facts.parent_pid != kNoId) {
    process->needs_origin = false;
    // A descendant of the target whose fork is a missing event.
    const auto parent = processes_.find(facts.parent_pid);
    const bool joins = complete_since_ns_ != 0 && facts.pid != setup_.recorder_pid &&
                       parent != processes_.end() && parent->second->in_target;
    if (process->parent_pid == kNoId || joins) {
      process->parent_pid = facts.parent_pid;
      process->in_target |= joins;
      update_threads(*process);
    }
  }
  see_arguments(*process, facts.arguments, facts.executable);
}

void TaskTable::take_thread(const ThreadCgroup& facts, std::int64_t began_ns) {
  const auto found = tasks_.find(facts.life);
  if (found == tasks_.end() || facts.path.empty()) return;
  Task& task = found->second;
  const std::int64_t seen_ns = task.process->seen_ns;
  if (task.has_exited || seen_ns < complete_since_ns_ ||
      std::max(seen_ns, task.cgroup_since_ns) > began_ns) {
    return;
  }
  if (task.cgroup && task.cgroup->id != 0) {
    if (task.cgroup->path.empty()) name_cgroup({task.cgroup->id, facts.path});
  } else {
    task.cgroup = std::make_shared<Cgroup>(Cgroup{.path = facts.path});
    update(task);
  }
}

void TaskTable::take(const ProcAnswer& answer) {
  now_ns_ = std::max(now_ns_, answer.ended_ns);
  if (const auto* process = std::get_if<ProcessFacts>(&answer.facts)) {
    take_process(*process, answer.began_ns);
  } else if (const auto* thread = std::get_if<ThreadCgroup>(&answer.facts)) {
    take_thread(*thread, answer.began_ns);
  } else {
    for (const CgroupName& name : std::get<std::vector<CgroupName>>(answer.facts)) {
      name_cgroup(name);
    }
  }
  enforce_limits();
}

// read_is_due stays set for a process that there is nothing more to read of.
void TaskTable::schedule_read(Process& process) {
  if (std::exchange(process.read_is_due, true) || process.pid == kNoId || process.has_ended) return;
  if (process.needs_origin && process.read_interval_ns == 0) {
    setup_.ask_process(process.pid, true);
  }
  if (!process.needs_origin && (process.is_kernel || !setup_.command_lines)) return;
  process.read_interval_ns =
      std::clamp(2 * process.read_interval_ns, kFirstReadNs, kLongestIntervalNs);
  due_reads_.emplace(now_ns_ + process.read_interval_ns, process.pid);
}

void TaskTable::still_running(std::uint64_t life) {
  if (const auto found = tasks_.find(life); found != tasks_.end()) {
    schedule_read(*found->second.process);
  }
}

void TaskTable::refresh_titles(std::int64_t now_ns) {
  now_ns_ = std::max(now_ns_, now_ns);
  for (; !due_reads_.empty() && due_reads_.top().first <= now_ns; due_reads_.pop()) {
    const auto process = followed_process(due_reads_.top().second);
    if (!process || !process->read_is_due || process->is_kernel) continue;
    process->read_is_due = false;
    if (setup_.command_lines || process->needs_origin) {
      setup_.ask_process(process->pid, process->needs_origin);
    }
  }
}

}  // namespace shim
