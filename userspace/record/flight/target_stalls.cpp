#include "record/flight/target_stalls.hpp"

#include <algorithm>
#include <utility>

#include "base/clock.hpp"
#include "record/flight/stall_detector.hpp"

namespace shim {
namespace {

// A StallFinder never forgets a task. It is replaced when its tasks have doubled, and grown by
// this.
constexpr std::size_t kTasksBetweenRestarts = 4'096;
// Looking for ongoing stalls visits every task.
constexpr std::int64_t kLookPeriodNs = 2 * kMillisecond;

}  // namespace

TargetStalls::TargetStalls(const RecordingInfo& info, const NameTable& names,
                           const KnownTasks& tasks, std::int64_t least_ns,
                           std::function<void(const Stall&)> take)
    : info_(info), names_(names), tasks_(tasks), least_ns_(least_ns), take_(std::move(take)) {
  restart();
}

// The new finder gets the living tasks, and what has been learnt of them.
void TargetStalls::restart() {
  finder_.reset();
  const std::unique_ptr<Habits> learnt = std::exchange(habits_, std::make_unique<Habits>());
  finder_ = std::make_unique<StallFinder>(
      Filter{}, habits_.get(), true,
      [this](const TargetStall& stall, const StallFinder& /*finder*/) { take_ended(stall); });
  finder_->begin(info_, names_);
  ongoing_.clear();
  entries_ = 0;
  for (const auto& [task_id, known] : tasks_.all()) {
    if (known.ended_by_ns != kUnknown) continue;
    const TaskEntry& entry = known.entry;
    add(entry);
    const Task task{.pid = entry.pid, .tid = entry.tid, .task_id = task_id};
    habits_->of(task) = learnt->of(task);
    habits_->service_of(task, entry.in_target) = learnt->service_of(task, entry.in_target);
  }
  most_entries_ = 2 * entries_ + kTasksBetweenRestarts;
}

void TargetStalls::add(const SideEntry& entry) {
  if (std::holds_alternative<TaskEntry>(entry)) ++entries_;
  finder_->add(entry);
}

void TargetStalls::advance(std::int64_t written_ns, const std::vector<Row>& open_rows) {
  if (written_ns < looked_ns_ + kLookPeriodNs) return;
  looked_ns_ = written_ns;
  finder_->for_each_ongoing(written_ns, least_ns_,
                            [&](TaskId task, std::int64_t start_ns, std::int64_t until_ns) {
                              take_ongoing(task, start_ns, until_ns, open_rows);
                            });
  if (std::max(entries_, finder_->tasks().size()) > most_entries_) restart();
}

void TargetStalls::take_ended(const TargetStall& ended) {
  if (ended.background || ended.duration_ns <= least_ns_) return;
  Stall stall = stall_of(ended.victim, ended.start_ns, ended.end_ns);
  stall.name = names_[ended.waited_in];
  stall.excluded_ns = std::max<std::int64_t>(stall.length_ns() - ended.duration_ns, 0);
  take_(stall);
}

void TargetStalls::take_ongoing(TaskId task, std::int64_t start_ns, std::int64_t until_ns,
                                const std::vector<Row>& open_rows) {
  Ongoing& known = ongoing_[task];
  if (known.start_ns == start_ns && until_ns < known.due_ns) return;
  known = {start_ns, until_ns + (until_ns - start_ns) / 8};
  Stall stall = stall_of(task, start_ns, until_ns);
  stall.is_over = false;
  const auto open = std::ranges::find(open_rows, stall.tid, &Row::tid);
  if (open == open_rows.end()) {
    // A task without rows may be running on a CPU that is not observed.
    const auto cpu = locate_task(stall.pid, stall.tid);
    if (!cpu || !contains(info_.cpus, *cpu)) return;
  } else if (open->runq_ns != kUnknown && open->start_ns > start_ns) {
    // It has its CPU back, which the finder will learn only when this row ends.
    stall.end_ns = std::min(stall.end_ns, open->start_ns);
  }
  take_(stall);
}

Stall TargetStalls::stall_of(TaskId task, std::int64_t start_ns, std::int64_t end_ns) const {
  const Task& victim = finder_->tasks()[task];
  return {.kind = StallKind::any,
          .start_ns = start_ns,
          .end_ns = end_ns,
          .pid = victim.pid,
          .tid = victim.tid,
          .comm = comm_of(victim, names_),
          .task_id = victim.task_id};
}

void TargetStalls::for_each_name(const std::function<void(NameId)>& take) const {
  const TaskIndex& tasks = finder_->tasks();
  for (TaskId task = 0; task < tasks.size(); ++task) take(tasks[task].comm);
}

}  // namespace shim
