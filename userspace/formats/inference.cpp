#include "formats/inference.hpp"

#include <algorithm>
#include <utility>

#include "formats/csv/csv_source.hpp"

namespace shim {
namespace {

static_assert(static_cast<int>(EndReason::preempted) < 4, "what is inferred fits in two bits");

// A sampled row begins where the call was first noticed, and ends where it was last.
bool has_exact_edges(const Row& row) { return row.quality == Quality::exact && row.samples == 0; }

}  // namespace

void CallStarts::restore(Row& row, bool after_gap) {
  // A call may have ended unseen, and another begun. At a loss, the recorder's own cells say so.
  if (after_gap || (row.state == State::lost && needs_.call_start)) open_calls_.clear();
  if (!is_call(row.state)) {
    if (row.call_start_ns == kRoundedCallStart) row.call_start_ns = kUnknown;
    return;
  }
  const bool of_task = is_task_time(row.state) && row.tid != kNoId;
  const Key key{of_task ? row.tid : kNoId, of_task ? kNoId : row.cpu, row.state};
  const auto [entry, added] = open_calls_.try_emplace(key);
  OpenCall& call = entry->second;
  const bool same_call = !added && call.name == row.detail;

  if (needs_.resumed && needs_.has_call_starts && !needs_.rounded) {
    row.resumed = row.call_start_ns == kUnknown ? has_exact_edges(row) || same_call
                                                : row.call_start_ns < row.start_ns;
  } else if (needs_.resumed && needs_.has_end_reasons) {
    row.resumed = same_call;
    if (same_call && row.call_start_ns != kUnknown) row.call_start_ns = kRoundedCallStart;
  }

  const bool to_infer = needs_.call_start && row.call_start_ns == kUnknown;
  if (row.call_start_ns == kRoundedCallStart || (to_infer && row.resumed)) {
    row.call_start_ns = same_call && call.start_ns <= row.start_ns ? call.start_ns : kUnknown;
  } else if (to_infer && has_exact_edges(row)) {
    row.call_start_ns = row.start_ns;
  }
  call = {row.detail, row.call_start_ns};
  if (row.end_reason == EndReason::returned || row.end_reason == EndReason::exited) {
    open_calls_.erase(entry);
  }
}

void EndReasons::learn(const Row& row, bool after_gap) {
  if (rows_ % 4 == 0) reasons_.push_back(0);
  cpus_.resize(std::max<std::size_t>(cpus_.size(), row.cpu + 1));
  Cpu& cpu = cpus_[row.cpu];
  const bool out_of_sight = after_gap || row.state == State::lost;
  if (out_of_sight) {  // any task's call may have returned there
    ++losses_;
    cpu.interrupts = kNoCalls;
  }
  follow_switches(cpu, row, out_of_sight);
  step_nest(cpu.interrupts, {State::softirq, State::irq}, row);
  if (row.tid != kNoId && is_task_time(row.state)) {
    Task& task = tasks_[row.tid];
    if (std::exchange(task.calls_since_loss, losses_) != losses_) task.calls = kNoCalls;
    step_nest(task.calls, {State::syscall, State::fault}, row);
    task.in_call = is_call(row.state);
  }
  ++rows_;
}

// A call has returned once a later row shows what it had interrupted, or another call in its place.
void EndReasons::step_nest(Nest& nest, const std::array<State, 2>& levels, const Row& row) {
  for (const std::size_t level : {1, 0}) {
    const bool here = row.state == levels[level];
    if (nest[level] != kNoRow && !(here && row.resumed)) set(nest[level], EndReason::returned);
    const bool timed = row.call_start_ns != kUnknown || has_exact_edges(row);
    nest[level] = here && timed ? rows_ : kNoRow;
    if (here) return;
  }
}

// A task that leaves inside a call is taken to block, and any other to be preempted, unless its
// next row shows whether it was woken.
void EndReasons::follow_switches(Cpu& cpu, const Row& row, bool out_of_sight) {
  if (cpu.tid > 0 && cpu.tid != row.tid && !out_of_sight) {
    Task& task = tasks_[cpu.tid];
    if (of_row(cpu.last_row) == EndReason::none) {
      set(cpu.last_row, task.in_call ? EndReason::blocked : EndReason::preempted);
    }
    task.left_on_row = cpu.last_row;
  }
  const bool woken = row.waker_tid != kNoId || row.waker_cpu != kNoId;
  has_wakers_ = has_wakers_ || woken;
  if (row.tid > 0 && row.tid != cpu.tid) {
    const std::int64_t left = std::exchange(tasks_[row.tid].left_on_row, kNoRow);
    const bool tells = woken || (has_wakers_ && row.runq_ns != kUnknown);
    if (left != kNoRow && tells && of_row(left) != EndReason::returned) {
      set(left, woken ? EndReason::blocked : EndReason::preempted);
    }
  }
  cpu.tid = row.tid;
  cpu.last_row = rows_;
}

void EndReasons::set(std::int64_t number, EndReason reason) {
  const unsigned shift = number % 4 * 2;
  std::uint8_t& four = reasons_[number / 4];
  four = (four & ~(3U << shift)) | static_cast<unsigned>(reason) << shift;
}

EndReason EndReasons::of_row(std::int64_t number) const {
  if (number >= 4 * std::ssize(reasons_)) return EndReason::none;
  return static_cast<EndReason>(reasons_[number / 4] >> number % 4 * 2 & 3);
}

}  // namespace shim
