#include "system/pmu/open_counters.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>

#include <cerrno>

#include "base/error.hpp"
#include "system/pmu/direct_read.hpp"
#include "system/pmu/perf_event.hpp"

namespace shim {
namespace {

bool leads_others(const CounterPlan& plan, std::size_t slot) noexcept {
  return plan.slots[slot].leads && slot + 1 < plan.slots.size() && !plan.slots[slot + 1].leads;
}

perf_event_attr slot_attr(const CounterPlan& plan, std::size_t index,
                          const CounterOptions& options) noexcept {
  const CounterPlan::Slot& slot = plan.slots[index];
  perf_event_attr attr = slot.attr;
  attr.read_format = kReadTimes | (options.for_direct_reads ? PERF_FORMAT_GROUP : 0);
  // A member that joins a running group may not count until the task is next switched in.
  attr.disabled = slot.leads && (options.start_at_exec || leads_others(plan, index));
  attr.enable_on_exec = slot.leads && options.start_at_exec;
  set_follow(attr, options.follow);
  if (options.for_direct_reads && slot.on_core) request_direct_reads(attr);
  return attr;
}

}  // namespace

void set_follow(perf_event_attr& attr, Follow follow) noexcept {
  attr.inherit = follow != Follow::nobody;
  attr.inherit_thread = follow == Follow::threads;
}

bool open_counters(const CounterPlan& plan, pid_t task, const CounterOptions& options,
                   std::span<UniqueFd> fds) noexcept {
  int leader = -1;
  for (std::size_t i = 0; i < plan.slots.size(); ++i) {
    const bool leads = plan.slots[i].leads;
    fds[i] = open_perf_event(slot_attr(plan, i, options), task, -1, leads ? -1 : leader);
    if (!fds[i]) {
      const int code = errno;
      for (UniqueFd& fd : fds) fd.reset();
      errno = code;
      return false;
    }
    if (leads) leader = fds[i].get();
  }
  for (std::size_t i = 0; i < plan.slots.size() && !options.start_at_exec; ++i) {
    if (leads_others(plan, i)) ::ioctl(fds[i].get(), PERF_EVENT_IOC_ENABLE, 0);
  }
  return true;
}

perf_event_attr dummy_attr() noexcept {
  return make_attr({.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY}, Levels::user);
}

void require_countable(pid_t task, Follow follow) {
  perf_event_attr attr = dummy_attr();
  if (!open_perf_event(attr, 0, -1)) {
    const int code = errno;
    throw Error("cannot count anything", explain_open_failure(attr, code));
  }
  set_follow(attr, follow);
  // A process whose first thread has exited gives ESRCH, and its other threads can be counted.
  if (open_perf_event(attr, task, -1) || errno == ESRCH) return;
  if (errno == EINVAL) {
    throw Error("this kernel cannot count a process's threads apart from its children",
                "use Linux 5.13 or later");
  }
  const int code = errno;
  throw os_error(fmt::format("cannot count process {}", task), "run as its owner, or as root",
                 code);
}

}  // namespace shim
