#include "record/flight/stall_detector.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/files.hpp"
#include "base/text.hpp"

namespace shim {
namespace {

constexpr std::int64_t kNeverDue = std::numeric_limits<std::int64_t>::max();
constexpr std::size_t kMostRemembered = 1 << 16;

std::optional<StallKind> call_kind(const Row& row) {
  if (row.call_start_ns == kUnknown) return std::nullopt;
  if (row.state == State::syscall) return StallKind::syscall;
  if (row.state == State::irq) return StallKind::irq;
  if (row.state == State::softirq) return StallKind::softirq;
  if (row.state == State::fault) return StallKind::fault;
  return std::nullopt;
}

}  // namespace

std::optional<int> locate_task(std::int32_t pid, std::int32_t tid) {
  constexpr std::size_t kProcessorField = 36;  // counted from the state
  const std::string stat = read_file(fmt::format("/proc/{}/task/{}/stat", pid, tid)).value_or("");
  const std::size_t close = stat.rfind(") ");
  if (close == std::string::npos) return std::nullopt;
  const auto fields = split(std::string_view(stat).substr(close + 2), ' ');
  if (fields.size() <= kProcessorField || fields[0] == "Z" || fields[0] == "X") return std::nullopt;
  return parse_integer<int>(fields[kProcessorField]);
}

StallDetector::StallDetector(std::vector<Trigger> triggers, const NameTable& names,
                             Surroundings surroundings)
    : triggers_(std::move(triggers)),
      names_(names),
      surroundings_(std::move(surroundings)),
      least_limit_ns_(kNeverDue) {
  for (const Trigger& trigger : triggers_) {
    if (trigger.kind != StallKind::tag)
      least_limit_ns_ = std::min(least_limit_ns_, trigger.limit_ns);
  }
}

Stall StallDetector::stall_of(const Row& row, StallKind kind, std::int64_t start_ns,
                              std::int64_t end_ns) const {
  return {.kind = kind,
          .start_ns = start_ns,
          .end_ns = end_ns,
          .cpu = row.cpu,
          .pid = row.pid,
          .tid = row.tid,
          .comm = names_[row.comm],
          .name = names_[row.detail],
          .tag = row.tag};
}

void StallDetector::see(const Row& row) {
  if (least_limit_ns_ == kNeverDue) return;
  // Any task may have come and gone unseen.
  if (row.state == State::lost) absences_.clear();
  if (row.tid != present_tid_) absences_.erase(present_tid_ = row.tid);

  if (row.runq_ns > least_limit_ns_) {
    judge(stall_of(row, StallKind::runq, row.start_ns - row.runq_ns, row.start_ns));
  }
  if (const auto kind = call_kind(row);
      kind && row.end_ns() - row.call_start_ns > least_limit_ns_) {
    Stall stall = stall_of(row, *kind, row.call_start_ns, row.end_ns());
    stall.is_over = row.end_reason == EndReason::returned || row.end_reason == EndReason::exited;
    judge(stall);
  }
  if (row.end_reason == EndReason::blocked || row.end_reason == EndReason::preempted) {
    note_absence(row);
  }
}

void StallDetector::see(const LongRequest& request) {
  const Hold& hold = request.hold;
  judge({.kind = StallKind::tag,
         .start_ns = hold.start_ns,
         .end_ns = hold.end_ns,
         .is_over = hold.is_over,
         .pid = request.pid,
         .tid = request.tid,
         .comm = names_[request.comm],
         .name = names_[hold.name],
         .tag = hold.tag,
         .unwatched_ns = hold.unwatched_ns});
}

void StallDetector::see_open(const Row& row) {
  const auto kind = call_kind(row);
  if (!kind) return;
  Stall stall = stall_of(row, *kind, row.call_start_ns, row.end_ns());
  stall.is_over = false;
  judge(stall);
}

std::vector<Stall> StallDetector::stalls_of(const Absence& absence, std::int64_t end_ns) const {
  const Row& row = absence.last_row;
  std::vector<Stall> stalls;
  if (const auto kind = call_kind(row); kind == StallKind::syscall || kind == StallKind::fault) {
    stalls.push_back(stall_of(row, *kind, row.call_start_ns, end_ns));
  }
  if (row.end_reason == EndReason::preempted) {
    stalls.push_back(stall_of(row, StallKind::runq, row.end_ns(), end_ns));
  }
  for (Stall& stall : stalls) stall.is_over = false;
  return stalls;
}

void StallDetector::note_absence(const Row& row) {
  if (row.tid <= 0 || row.pid == surroundings_.own_pid) return;
  Absence absence{row, kNeverDue};
  absence.last_row.values = {};
  for (const Stall& stall : stalls_of(absence, row.end_ns())) {
    for (const Trigger& trigger : triggers_) {
      if (!trigger.concerns(stall)) continue;
      absence.due_ns = std::min(absence.due_ns, stall.start_ns + trigger.limit_ns);
    }
  }
  if (absence.due_ns == kNeverDue) return;
  absences_[row.tid] = absence;
  present_tid_ = kNoId;
}

void StallDetector::advance(std::int64_t written_ns, const std::vector<Row>& open_rows) {
  for (Row row : open_rows) {
    // The ring may hold its end, unread, from any time after that.
    row.duration_ns = written_ns - row.start_ns;
    see_open(row);
  }
  for (auto entry = absences_.begin(); entry != absences_.end();) {
    entry =
        follow(entry->second, written_ns, open_rows) ? std::next(entry) : absences_.erase(entry);
  }
}

// Having no rows proves nothing, since the task may have gone on where we do not look. But if the
// kernel has it on an observed CPU, and the rows up to that moment do not, it has not run at all.
bool StallDetector::follow(Absence& absence, std::int64_t written_ns,
                           const std::vector<Row>& open_rows) {
  const Row& row = absence.last_row;
  if (written_ns <= absence.due_ns) return true;
  if (absence.located_ns == 0) {
    const std::int64_t asked_ns = surroundings_.now_ns();
    const auto cpu = surroundings_.locate(row.pid, row.tid);
    if (!cpu || !contains(surroundings_.cpus, *cpu)) return false;
    absence.located_ns = asked_ns;
    absence.answered_ns = surroundings_.now_ns();
  }
  if (written_ns < absence.answered_ns) return true;
  // It is back, and its rows will tell.
  if (std::ranges::count(open_rows, row.tid, &Row::tid) != 0) return false;
  for (const Stall& stall : stalls_of(absence, absence.located_ns)) judge(stall);
  return false;
}

void StallDetector::judge(const Stall& stall) {
  const bool is_interrupt = stall.kind == StallKind::irq || stall.kind == StallKind::softirq;
  if (stall.pid == surroundings_.own_pid && !is_interrupt) return;
  const auto trigger = std::ranges::find_if(triggers_, [&](const Trigger& candidate) {
    return stall.end_ns - stall.start_ns > candidate.limit_ns && candidate.concerns(stall);
  });
  if (trigger == triggers_.end()) return;
  if (fired_until_ns_.size() > kMostRemembered) fired_until_ns_.clear();
  std::int64_t& until_ns = fired_until_ns_[stall.tid > 0 ? stall.tid : -1 - stall.cpu];
  const bool is_new = stall.start_ns >= until_ns;
  until_ns = std::max(until_ns, stall.end_ns);
  if (is_new) surroundings_.fire(*trigger, stall);
}

}  // namespace shim
