#include "analysis/explainer.hpp"

#include <algorithm>

namespace shim {
namespace {

// A row of user code that a tag splits is also `estimated` when only its counts are.
bool has_estimated_time(const Row& row) {
  if (row.quality != Quality::estimated) return false;
  const bool may_be_split = row.state == State::user || row.state == State::running;
  return !may_be_split || std::ranges::all_of(row.values, [](auto v) { return v == kUnknown; });
}

}  // namespace

void Explainer::OpenEpisode::start(Episode::Kind kind, const Row& row, TaskId task) {
  // The breakdown's storage is kept, since a task may open millions of these.
  Breakdown parts = std::move(episode.breakdown);
  parts.clear();
  episode = {.kind = kind, .task = task, .cpu = row.cpu, .start_ns = row.start_ns};
  episode.breakdown = std::move(parts);
  pending.clear();
  open = true;
  selected = false;
}

void Explainer::OpenEpisode::extend(const Row& row, bool row_selected) {
  episode.breakdown.add(pending);
  pending.clear();
  episode.breakdown.add(part_of(row));
  episode.duration_ns = row.end_ns() - episode.start_ns;
  ++episode.rows;
  episode.estimated |= has_estimated_time(row);
  selected |= row_selected;
}

void Explainer::OpenEpisode::close(Slowest& into) {
  if (selected) into.add(episode);
  open = false;
}

void Explainer::write(const Row& row) {
  health_.add(row);
  const TaskId task = tasks_.of(row);
  const LastSeen last = episodes_.last_seen(task);
  const Request* ended = episodes_.step(row, task).request;
  absences_.step(row, task);
  // Rows without ids may be of any number of tasks.
  if (task == kNoTask || row.tid < 0) return;

  TaskState& state = grown_to(task_states_, task);
  const bool selected = selector_.selects(row, tasks_[task]);
  absence_.clear();
  if (state.request.open || state.call.open) absences_.account(last, row, absence_);
  if (ended != nullptr) close_request(state, *ended);
  follow_request(state, row, task, selected);
  if (!tagged()) {
    follow_syscall(state, row, task, selected);
    if (selected && row.runq_ns > 0) add_wait(last, row, task);
  }
}

void Explainer::follow_request(TaskState& state, const Row& row, TaskId task, bool selected) {
  if (episodes_.request_of(task).tag == 0) return;
  OpenEpisode& request = state.request;
  if (request.open) {
    request.pending.add(absence_);
  } else {
    request.start(Episode::Kind::request, row, task);
  }
  if (row.tag == 0) {
    request.pending.add(part_of(row));
  } else {
    request.extend(row, selected);
  }
}

void Explainer::close_request(TaskState& state, const Request& request) {
  Episode& episode = state.request.episode;
  episode.tag = request.tag;
  episode.name = request.name;
  episode.complete = request.complete;
  state.request.close(requests_);
}

void Explainer::follow_syscall(TaskState& state, const Row& row, TaskId task, bool selected) {
  OpenEpisode& call = state.call;
  const bool in_syscall = row.state == State::syscall;
  if (call.open) {
    const bool nested = is_call(row.state) && !in_syscall;
    const bool same_call = in_syscall && row.resumed && row.detail == call.episode.name &&
                           row.call_start_ns == call.episode.start_ns;
    if (nested || same_call) {
      call.pending.add(absence_);
      if (nested) call.pending.add(part_of(row));
    } else {
      call.episode.complete = false;  // its return was out of sight
      call.close(untagged_);
    }
  }
  if (!in_syscall) return;
  if (!call.open) {
    if (row.call_start_ns != row.start_ns) return;
    call.start(Episode::Kind::syscall, row, task);
    call.episode.name = row.detail;
  }
  call.extend(row, selected);
  if (row.end_reason == EndReason::returned) call.close(untagged_);
  // It never returns, so nobody waited for it.
  if (row.end_reason == EndReason::exited) call.open = false;
}

void Explainer::add_wait(const LastSeen& last, const Row& row, TaskId task) {
  Episode wait{.kind = Episode::Kind::runq,
               .task = task,
               .cpu = row.cpu,
               .start_ns = row.start_ns - row.runq_ns,
               .duration_ns = row.runq_ns};
  absences_.account_ready(last, row, row.runq_ns, wait.breakdown);
  untagged_.add(wait);
}

void Explainer::finish(const RecordingInfo& info) {
  health_.info = info;
  episodes_.for_each_open_request(
      [&](TaskId task, const Request& open) { close_request(task_states_[task], open); });
  for (TaskState& state : task_states_) {
    if (state.call.open) {
      state.call.episode.complete = false;
      state.call.close(untagged_);
    }
  }
}

}  // namespace shim
