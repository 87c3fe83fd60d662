#include "analysis/idle_periods.hpp"

namespace shim {
namespace {

void count_period(IdlePeriods::Lengths& lengths, std::int64_t idle_ns, bool whole) {
  ++lengths.periods;
  lengths.time_ns += idle_ns;
  if (whole) lengths.whole.add(idle_ns);
}

}  // namespace

void IdlePeriods::abandon(Period& period) {
  if (period.idle_ns != 0) count_period(by_charge_[period.charge], period.idle_ns, false);
  period = {};
}

void IdlePeriods::step_idle(Period& period, const Row& row, TaskId owner, bool selected,
                            TaskIndex& tasks) {
  if (row.state == State::idle) {
    if (!selected) return;
    period.charge = {owner, row.detail};
    period.idle_ns += row.duration_ns;
  } else if (owner == kNoTask) {
    if (row.state == State::irq && period.idle_ns != 0) period.last_interrupt = row.detail;
  } else if (period.idle_ns != 0) {
    Ending ending{owner, tasks.of_tid(row.waker_tid), row.waker_tid == 0};
    if (ending.by_interrupt && row.waker_cpu == row.cpu) ending.interrupt = period.last_interrupt;
    count_period(by_charge_[period.charge], period.idle_ns, period.start_seen);
    count_period(by_ending_[ending], period.idle_ns, period.start_seen);
    period = {.start_seen = true};
  }
}

}  // namespace shim
