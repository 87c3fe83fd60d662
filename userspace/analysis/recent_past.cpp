#include "analysis/recent_past.hpp"

namespace shim {
namespace {

constexpr std::size_t kMostLosses = 4'096;
constexpr std::size_t kMostWaitsEach = 4'096;
constexpr std::size_t kMostWaits = 1 << 18;
constexpr std::size_t kMostAnnotationsEach = 2'048;
constexpr std::size_t kMostAnnotatedThreads = 4'096;

std::int64_t scaled(std::int64_t value, std::int64_t part, std::int64_t whole) {
  return whole <= 0 ? 0 : static_cast<std::int64_t>(static_cast<__int128>(value) * part / whole);
}

// Calls take(annotation, start_ns, end_ns) with the overlap of each one of `kind`, the oldest
// first.
template <typename Annotations, typename Take>
void for_each_overlap(const Annotations& all, std::int32_t key, AnnotationKind kind,
                      std::int64_t from_ns, std::int64_t to_ns, Take take) {
  const auto known = all.find(key);
  if (known == all.end()) return;
  const auto& list = known->second;
  for (auto next = std::ranges::upper_bound(list, from_ns, {}, &Annotation::end_ns);
       next != list.end(); ++next) {
    const std::int64_t start_ns = std::max(next->start_ns, from_ns);
    const std::int64_t end_ns = std::min(next->end_ns(), to_ns);
    if (next->kind == kind && start_ns < end_ns) take(*next, start_ns, end_ns);
  }
}

template <typename Annotations>
std::int64_t annotated_ns(const Annotations& all, std::int32_t key, AnnotationKind kind,
                          std::int64_t from_ns, std::int64_t to_ns) {
  std::int64_t sum = 0;
  for_each_overlap(all, key, kind, from_ns, to_ns,
                   [&](const Annotation& one, std::int64_t start_ns, std::int64_t end_ns) {
                     sum += one.amount_ns == kUnknown
                                ? end_ns - start_ns
                                : scaled(one.amount_ns, end_ns - start_ns, one.duration_ns);
                   });
  return sum;
}

}  // namespace

void CpuSlices::begin(std::size_t cpu_count) {
  constexpr std::size_t kSlicesInAll = 1 << 18;
  most_slices_ =
      std::clamp<std::size_t>(kSlicesInAll / std::max<std::size_t>(cpu_count, 1), 4'096, 16'384);
}

void CpuSlices::push(Cpu& cpu, const Slice& slice) const {
  if (cpu.slices.size() >= most_slices_) cpu.slices.pop_front();
  cpu.slices.push_back(slice);
  if (!slice.lost) return;
  if (cpu.losses.size() == kMostLosses) cpu.losses.pop_front();
  cpu.losses.emplace_back(slice.start_ns, slice.end_ns);
}

CpuSlices::Slice& CpuSlices::open_slice(Cpu& cpu, const Row& row, TaskId task) {
  if (!cpu.slices.empty() && cpu.slices.back().end_ns < row.start_ns) {
    push(cpu, {cpu.slices.back().end_ns, row.start_ns, kNoTask, true});
  }
  push(cpu, {row.start_ns, row.end_ns(), task, row.state == State::lost});
  return cpu.slices.back();
}

bool CpuSlices::has_loss(std::int32_t cpu, std::int64_t from_ns, std::int64_t to_ns) const {
  const auto known = cpus_.all().find(cpu);
  if (known == cpus_.all().end()) return false;
  const auto& losses = known->second.losses;
  const auto latest = std::find_if(losses.rbegin(), losses.rend(),
                                   [&](const auto& loss) { return loss.first < to_ns; });
  return latest != losses.rend() && latest->second > from_ns;
}

void RecentPast::add(Annotation annotation) {
  if (annotation.kind == AnnotationKind::throttled && annotation.amount_ns != kUnknown) {
    // The quota ran out at some time during the wait, and the task ran soon after it was refilled.
    const std::int64_t ns = std::min(annotation.amount_ns, annotation.duration_ns);
    annotation.start_ns = annotation.end_ns() - ns;
    annotation.duration_ns = ns;
  }
  const bool of_cpu =
      annotation.kind == AnnotationKind::steal || annotation.kind == AnnotationKind::nmi;
  if (by_tid_.size() > kMostAnnotatedThreads) by_tid_.clear();
  std::deque<Annotation>& list = of_cpu ? by_cpu_[annotation.cpu] : by_tid_[annotation.tid];
  if (list.size() == kMostAnnotationsEach) list.pop_front();
  list.insert(std::ranges::upper_bound(list, annotation.end_ns(), {}, &Annotation::end_ns),
              annotation);
}

void RecentPast::forget_older_half(TaskWaits& log) {
  if (log.waits.empty()) return;
  const auto kept = log.waits.begin() + (std::ssize(log.waits) + 1) / 2;
  wait_count_ -= kept - log.waits.begin();
  log.since_ns = std::prev(kept)->end_ns;
  log.waits = {kept, log.waits.end()};
}

void RecentPast::add_wait(TaskId task, const Wait& wait) {
  if (wait_count_ == kMostWaits) {
    for (TaskWaits& log : tasks_) forget_older_half(log);
  }
  TaskWaits& log = grown_to(tasks_, task);
  for (; !log.waits.empty() && log.waits.back().left_ns >= wait.left_ns; --wait_count_) {
    log.waits.pop_back();
  }
  if (log.waits.size() == kMostWaitsEach) forget_older_half(log);
  log.waits.push_back(wait);
  ++wait_count_;
}

std::span<const Wait> RecentPast::waits_after(TaskId task, std::int64_t from_ns) const {
  if (task >= tasks_.size()) return {};
  const std::vector<Wait>& waits = tasks_[task].waits;
  return {std::ranges::upper_bound(waits, from_ns, {}, &Wait::end_ns), waits.end()};
}

void RecentPast::account_running(std::int32_t cpu, std::int64_t from_ns, std::int64_t to_ns,
                                 Breakdown& into) const {
  Breakdown parts;
  const std::int64_t rest_ns =
      slices_.for_each(cpu, from_ns, to_ns, [&](const CpuSlices::Slice& slice, std::int64_t ns) {
        if (slice.lost) return parts.add({.cause = Cause::lost, .ns = ns});
        for (const CpuSlices::Share* share : {&slice.own, &slice.calls, &slice.interrupts}) {
          parts.add({share->cause, share->name, kNoTask, true,
                     scaled(share->ns, ns, slice.end_ns - slice.start_ns)});
        }
      });
  parts.add({Cause::running, kNoName, kNoTask, true, rest_ns});
  reassign_stolen(cpu, from_ns, to_ns, parts);
  into.add(parts);
}

void RecentPast::account_wait(const Wait& wait, TaskId task, std::int32_t tid, std::int64_t from_ns,
                              std::int64_t to_ns, Breakdown& into) const {
  from_ns = std::max(from_ns, wait.left_ns);
  to_ns = std::min(to_ns, wait.end_ns);
  for_each_overlap(by_tid_, tid, AnnotationKind::throttled, from_ns, to_ns,
                   [&](const Annotation& one, std::int64_t start_ns, std::int64_t end_ns) {
                     if (end_ns <= from_ns) return;
                     start_ns = std::max(start_ns, from_ns);
                     account_unthrottled(wait, task, from_ns, start_ns, into);
                     into.add({Cause::throttled, one.detail, kNoTask, false, end_ns - start_ns});
                     from_ns = end_ns;
                   });
  account_unthrottled(wait, task, from_ns, to_ns, into);
}

void RecentPast::account_unthrottled(const Wait& wait, TaskId task, std::int64_t from_ns,
                                     std::int64_t to_ns, Breakdown& into) const {
  into.add({.cause = Cause::lost, .ns = std::min(to_ns, wait.start_ns) - from_ns});
  into.add({wait.away, wait.away == Cause::syscall ? wait.place.call : kNoName, kNoTask, false,
            std::min(to_ns, wait.ready_ns) - std::max(from_ns, wait.start_ns)});
  from_ns = std::max(from_ns, wait.ready_ns);
  if (from_ns >= to_ns) return;

  // A CPU does not stay idle with a task ready for it, so where that is a guess, the task had
  // moved.
  const Cause beside_idle = wait.ready_is_guess ? Cause::elsewhere : Cause::runq;
  Breakdown parts;
  const std::int64_t rest_ns = slices_.for_each(
      wait.queue_cpu, from_ns, to_ns, [&](const CpuSlices::Slice& slice, std::int64_t ns) {
        const CpuSlices::Share& interrupts = slice.interrupts;
        if (slice.lost) {
          parts.add({.cause = wait.ready_is_guess ? Cause::lost : wait.queued, .ns = ns});
        } else if (2 * interrupts.ns > slice.end_ns - slice.start_ns && !wait.ready_is_guess) {
          parts.add({interrupts.cause, interrupts.name, kNoTask, true, ns});
        } else if (slice.task == kNoTask) {
          parts.add({.cause = beside_idle, .ns = ns});
        } else {
          const bool is_other = slice.task != task;
          parts.add({is_other ? wait.queued : Cause::runq, kNoName, is_other ? slice.task : kNoTask,
                     false, ns});
        }
      });
  parts.add({.cause = wait.ready_is_guess ? Cause::elsewhere : wait.queued, .ns = rest_ns});
  reassign_stolen(wait.queue_cpu, from_ns, to_ns, parts);
  into.add(parts);
}

void RecentPast::reassign_stolen(std::int32_t cpu, std::int64_t from_ns, std::int64_t to_ns,
                                 Breakdown& parts) const {
  const auto needed_the_cpu = [](const Part& part) {
    return part.cause != Cause::steal && (part.on_cpu || is_queued(part.cause));
  };
  for (const auto& [kind, cause] : {std::pair(AnnotationKind::nmi, Cause::irq),
                                    std::pair(AnnotationKind::steal, Cause::steal)}) {
    parts.reassign(needed_the_cpu, {cause, kNoName, kNoTask, true,
                                    annotated_ns(by_cpu_, cpu, kind, from_ns, to_ns)});
  }
}

void RecentPast::reassign_memory_work(std::int32_t tid, std::int64_t from_ns, std::int64_t to_ns,
                                      Breakdown& parts) const {
  // Without the fault signal, a page fault's time is on rows of user code.
  const auto may_allocate = [](const Part& part) {
    return part.cause <= Cause::syscall || part.cause == Cause::fault ||
           part.cause == Cause::blocked;
  };
  for (const auto& [kind, cause] : {std::pair(AnnotationKind::reclaim, Cause::reclaim),
                                    std::pair(AnnotationKind::compaction, Cause::compaction)}) {
    parts.reassign(may_allocate, {cause, kNoName, kNoTask, true,
                                  annotated_ns(by_tid_, tid, kind, from_ns, to_ns)});
  }
}

std::int32_t RecentPast::work_queued_by(std::int32_t tid, std::int64_t from_ns,
                                        std::int64_t to_ns) const {
  std::unordered_map<std::int32_t, std::int64_t> by_queuer;
  std::int32_t most = kNoId;
  for_each_overlap(by_tid_, tid, AnnotationKind::work, from_ns, to_ns,
                   [&](const Annotation& item, std::int64_t start_ns, std::int64_t end_ns) {
                     const std::int64_t ns = by_queuer[item.other_tid] += end_ns - start_ns;
                     if (2 * ns > to_ns - from_ns) most = item.other_tid;
                   });
  return most;
}

}  // namespace shim
