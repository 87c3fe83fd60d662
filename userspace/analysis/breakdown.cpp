#include "analysis/breakdown.hpp"

#include <algorithm>
#include <array>

#include "analysis/episodes.hpp"

namespace shim {

std::string cause_label(const Part& part, const NameTable& names) {
  constexpr std::array<const char*, 12> kLabels = {
      "user",  "running",   "kernel", "syscall:",   "irq",        "softirq",
      "fault", "preempted", "runq",   "unobserved", "unobserved", "lost"};
  std::string label = kLabels[static_cast<std::size_t>(part.cause)];
  if (part.cause != Cause::syscall) return label;
  return label + (part.name == kNoName ? "unknown" : names[part.name]);
}

void Breakdown::add(Part part) {
  if (part.ns <= 0) return;
  const auto find = [&] {
    return std::ranges::find_if(parts_, [&](const Part& known) { return known.same_kind(part); });
  };
  auto known = find();
  // A long wait on a crowded CPU can meet any number of tasks. The late ones go unnamed.
  constexpr std::size_t kMostNamed = 64;
  if (known == parts_.end() && parts_.size() >= kMostNamed) {
    part.other = kNoTask;
    known = find();
  }
  if (known == parts_.end()) {
    parts_.push_back(part);
  } else {
    known->ns += part.ns;
  }
}

void Breakdown::add(const Breakdown& other) {
  for (const Part& part : other.parts_) add(part);
}

std::int64_t Breakdown::time_of(const Part& kind) const noexcept {
  for (const Part& part : parts_) {
    if (part.same_kind(kind)) return part.ns;
  }
  return 0;
}

Part part_of(const Row& row) {
  constexpr std::array<Cause, kStateNames.size()> kCauses = {
      Cause::user,    Cause::syscall, Cause::running, Cause::kernel, Cause::irq,
      Cause::softirq, Cause::fault,   Cause::lost,    Cause::lost};
  return {kCauses[static_cast<std::size_t>(row.state)], is_call(row.state) ? row.detail : kNoName,
          kNoTask, true, row.duration_ns};
}

void Absences::append(History& history, const Stretch& stretch) {
  constexpr std::size_t kMostStretches = 16'384;
  for (std::deque<Stretch>* list : {&history.stretches, &history.losses}) {
    if (list->size() == kMostStretches) list->pop_front();
    list->push_back(stretch);
    if (!stretch.lost) break;
  }
}

void Absences::step(const Row& row, TaskId task) {
  History& history = cpus_[row.cpu];
  const bool lost = row.state == State::lost;
  if (!history.stretches.empty()) {
    Stretch& last = history.stretches.back();
    if (last.end_ns < row.start_ns) {
      append(history, {last.end_ns, row.start_ns, kNoTask, true});
    } else if (last.task == task && !last.lost && !lost) {
      last.end_ns = row.end_ns();
      return;
    }
  }
  append(history, {row.start_ns, row.end_ns(), task, lost});
}

void Absences::account_by_occupant(std::int32_t cpu, std::int64_t from_ns, std::int64_t to_ns,
                                   const Reading& reading, Breakdown& into) const {
  std::int64_t unknown_ns = to_ns - from_ns;
  const std::deque<Stretch>& stretches = cpus_.all().at(cpu).stretches;
  for (auto latest = stretches.rbegin(); latest != stretches.rend(); ++latest) {
    const Stretch& stretch = *latest;
    if (stretch.end_ns <= from_ns) break;
    const std::int64_t ns = std::min(stretch.end_ns, to_ns) - std::max(stretch.start_ns, from_ns);
    if (ns <= 0) continue;
    const Cause cause =
        stretch.lost ? reading.lost : (stretch.task == kNoTask ? reading.idle : reading.other_task);
    into.add({.cause = cause, .other = stretch.task, .ns = ns});
    unknown_ns -= ns;
  }
  into.add({.cause = reading.unknown, .ns = unknown_ns});
}

bool Absences::loss_between(std::int32_t cpu, std::int64_t from_ns, std::int64_t to_ns) const {
  const std::deque<Stretch>& losses = cpus_.all().at(cpu).losses;
  const auto latest = std::find_if(losses.rbegin(), losses.rend(),
                                   [&](const Stretch& loss) { return loss.start_ns < to_ns; });
  return latest != losses.rend() && latest->end_ns > from_ns;
}

// Whether `back` is known to go on with the very call that the task was in.
bool Absences::stayed_in_call(const LastSeen& left, const Row& back) const {
  if (back.state != State::syscall && back.state != State::fault) return false;
  if (!back.resumed) return false;
  if (back.call_start_ns != kUnknown) return back.call_start_ns <= left.end_ns;
  if (loss_between(left.cpu, left.end_ns, back.start_ns)) return false;
  // Sampling may have missed the call's entry. A trace that knew the call's start and has
  // forgotten it has lost sight of the task.
  if (back.samples != 0 || back.quality != Quality::exact) return true;
  return left.call_start_ns == kUnknown && left.state == back.state && left.detail == back.detail;
}

void Absences::account_away(const LastSeen& left, const Row& back, std::int64_t to_ns,
                            Breakdown& into) const {
  const std::int64_t ns = to_ns - left.end_ns;
  const bool lost =
      loss_between(left.cpu, left.end_ns, to_ns) || loss_between(back.cpu, left.end_ns, to_ns);
  const bool in_call = left.state == State::syscall || left.state == State::fault;
  const auto add_call = [&](State state, NameId name) {
    into.add({state == State::fault ? Cause::fault : Cause::syscall, name, kNoTask, false, ns});
  };
  const bool could_run = left.reason == EndReason::preempted;
  if (could_run && back.runq_ns == kUnknown) {
    // A CPU does not stay idle with a task ready for it, so then the task had moved.
    account_by_occupant(left.cpu, left.end_ns, to_ns,
                        {Cause::preempted, Cause::elsewhere, Cause::lost, Cause::elsewhere}, into);
  } else if (!could_run && stayed_in_call(left, back)) {
    add_call(back.state, back.detail);
  } else if (lost) {
    into.add({.cause = Cause::lost, .ns = ns});
  } else {
    const bool unseen_wait = left.reason == EndReason::blocked && !in_call;
    into.add({.cause = unseen_wait ? Cause::blocked : Cause::elsewhere, .ns = ns});
  }
}

void Absences::account_ready(const LastSeen& left, const Row& back, std::int64_t ns,
                             Breakdown& into) const {
  const bool woken =
      back.waker_tid != kNoId || back.waker_cpu != kNoId || left.reason == EndReason::blocked;
  const Cause cause = woken ? Cause::runq : Cause::preempted;
  const std::int64_t from_ns = back.start_ns - ns;
  const bool waited_where_it_left = !woken && left.end_ns != kUnknown && from_ns <= left.end_ns;
  // Ready on an idle CPU: it is waking up, or the task's cgroup is throttled.
  account_by_occupant(waited_where_it_left ? left.cpu : back.cpu, from_ns, back.start_ns,
                      {cause, Cause::runq, cause, cause}, into);
}

void Absences::account(const LastSeen& left, const Row& back, Breakdown& into) const {
  if (left.end_ns == kUnknown || back.start_ns <= left.end_ns) return;
  const std::int64_t ready_ns =
      std::clamp<std::int64_t>(back.runq_ns, 0, back.start_ns - left.end_ns);
  if (back.start_ns - ready_ns > left.end_ns) {
    account_away(left, back, back.start_ns - ready_ns, into);
  }
  if (ready_ns != 0) account_ready(left, back, ready_ns, into);
}

}  // namespace shim
