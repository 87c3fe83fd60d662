#include "report/text/summary_tables.hpp"

#include <algorithm>
#include <map>

#include "base/units.hpp"
#include "report/text/health_text.hpp"
#include "report/text/table_builder.hpp"

namespace shim {
namespace {

constexpr std::initializer_list<State> kTaskStates = {State::user, State::syscall, State::running,
                                                      State::kernel, State::fault};

// The addresses of a map's entries, so that TableBuilder can take them without copies.
template <typename Map>
auto entries_of(const Map& map) {
  std::vector<std::pair<typename Map::key_type, const typename Map::mapped_type*>> entries;
  entries.reserve(map.size());
  for (const auto& [key, value] : map) entries.emplace_back(key, &value);
  return entries;
}

void add_task_totals(TableBuilder& table, const Totals& totals, const Signals& signals) {
  const std::int64_t interrupted_ns = totals.time[State::irq] + totals.time[State::softirq];
  table.duration("cpu_ns", "on CPU", totals.time.on_cpu());
  table.times(totals.time, kTaskStates);
  table.duration("idle_ns", "idle after", totals.time[State::idle]);
  table.duration("interrupted_ns", "", signals.irq ? interrupted_ns : kUnknown);
  table.syscall_count(totals.syscalls);
  table.percentiles(totals.syscall_latency, "", "call ", true);
  table.percentiles(totals.runq, "runq_", "runq ", true);
  table.counters(totals.counts, totals.time.on_cpu() != 0);
  table.idle_counters(totals.idle_counts, totals.time[State::idle] != 0);
}

Table cpu_table(const Summary& summary) {
  auto cpus = entries_of(summary.by_cpu());
  std::erase_if(cpus, [](const auto& cpu) { return cpu.second->time.total() == 0; });
  TableBuilder table("cpus", "CPUs", summary.health());
  const Summary::Cpu blank;
  return table.build(
      cpus, {0, &blank}, [](const auto& cpu) { return -cpu.first; },
      [&](const auto& entry) {
        const auto& [number, cpu] = entry;
        table.id("cpu", "CPU", number);
        table.duration("time_ns", "time", cpu->time.total());
        table.times(cpu->time, kTaskStates);
        table.times(cpu->time, {State::irq, State::softirq, State::idle, State::lost});
        table.syscall_count(cpu->syscalls);
        table.percentiles(cpu->runq, "runq_", "runq ", true);
        table.counters(cpu->counts, true);
      });
}

Table task_table(const Summary& summary) {
  TableBuilder table("tasks", "Tasks", summary.health());
  const Totals blank;
  return table.build(
      summary.by_task(), {{}, &blank}, [](const auto& task) { return task.second->time.on_cpu(); },
      [&](const auto& entry) {
        const auto& [task, totals] = entry;
        table.add({"comm", "task", Field::Kind::text}, summary.names()[task.comm]);
        table.id("pid", "pid", task.pid);
        table.id("tid", "tid", task.tid);
        add_task_totals(table, *totals, summary.health().info.signals);
      });
}

Table process_table(const Summary& summary) {
  struct Process {
    NameId comm = kNoName;  // the main thread's, if it ran
    std::int64_t threads = 0;
    Totals totals;
  };
  std::map<std::int32_t, Process> processes;
  for (const auto& [task, totals] : summary.by_task()) {
    Process& process = processes[task.pid];
    if (task.pid != kNoId && (process.threads == 0 || task.tid == task.pid)) {
      process.comm = task.comm;
    }
    ++process.threads;
    process.totals.merge(*totals);
  }
  TableBuilder table("processes", "Processes", summary.health());
  const Process blank;
  return table.build(
      entries_of(processes), {0, &blank},
      [](const auto& process) { return process.second->totals.time.on_cpu(); },
      [&](const auto& entry) {
        const auto& [pid, process] = entry;
        table.text("comm", "process", summary.names()[process->comm]);
        table.id("pid", "pid", pid);
        table.count("threads", "threads", process->threads);
        add_task_totals(table, process->totals, summary.health().info.signals);
      });
}

Table call_table(const Summary& summary, const char* key, const char* title,
                 std::initializer_list<State> states) {
  struct Call {
    State state;
    NameId name;
    const CallTotals* totals;
  };
  std::vector<Call> calls;
  for (const State state : states) {
    for (const auto& [name, totals] : summary.by_call(state))
      calls.push_back({state, name, totals});
  }
  TableBuilder table(key, title, summary.health());
  const CallTotals blank;
  return table.build(
      calls, {State::syscall, kNoName, &blank},
      [](const Call& call) { return call.totals->time_ns; },
      [&](const Call& call) {
        const std::string kind(name_of(call.state));
        table.text("name", "name", call.name == kNoName ? kind : summary.names()[call.name]);
        if (states.size() > 1) table.text("kind", "kind", kind);
        table.count("calls", "calls", call.totals->calls);
        table.duration("cpu_ns", "on CPU", call.totals->time_ns);
        table.count("timed_calls", "", call.totals->latency.count());
        table.percentiles(call.totals->latency);
        table.counters(call.totals->counts, true);
      });
}

Table tag_table(const Summary& summary) {
  TableBuilder table("tags", "Tags", summary.health());
  const TagTotals blank;
  return table.build(
      entries_of(summary.by_tag()), {0, &blank},
      [](const auto& tag) { return tag.second->time.on_cpu(); },
      [&](const auto& entry) {
        const auto& [tag, totals] = entry;
        table.text("tag", "tag", tag == 0 ? "(all others)" : std::to_string(tag));
        table.text("name", "name", summary.names()[tag == 0 ? kNoName : totals->name]);
        table.count("requests", "requests", totals->requests);
        table.count("timed_requests", "", totals->latency.count());
        table.percentiles(totals->latency);
        table.duration("cpu_ns", "on CPU", totals->time.on_cpu());
        table.times(totals->time, kTaskStates);
        table.syscall_count(totals->syscalls);
        table.counters(totals->counts, totals->time.on_cpu() != 0);
      });
}

Task task_or_nobody(const Summary& summary, TaskId id) {
  return id == kNoTask ? Task{} : summary.tasks()[id];
}

template <typename Key, typename Describe>
Table idle_table(TableBuilder& table, const std::map<Key, IdlePeriods::Lengths>& periods,
                 Describe describe_key) {
  const IdlePeriods::Lengths blank;
  return table.build(
      entries_of(periods), {{}, &blank}, [](const auto& entry) { return entry.second->time_ns; },
      [&](const auto& entry) {
        describe_key(entry.first);
        table.count("periods", "periods", entry.second->periods);
        table.duration("idle_ns", "idle", entry.second->time_ns);
        table.percentiles(entry.second->whole);
      });
}

Table idle_charge_table(const Summary& summary) {
  TableBuilder table("idle", "Idle periods, by the task that left the CPU", summary.health());
  return idle_table(table, summary.idle_periods().by_charge(), [&](const auto& charge) {
    const Task task = task_or_nobody(summary, charge.task);
    table.text("comm", "charged to", summary.names()[task.comm]);
    table.id("tid", "tid", task.tid);
    table.text("blocked_in", "blocked in", summary.names()[charge.blocked_in]);
  });
}

Table idle_ending_table(const Summary& summary) {
  TableBuilder table("idle_ends", "Idle periods, by the task that ended them", summary.health());
  return idle_table(table, summary.idle_periods().by_ending(), [&](const auto& ending) {
    const Task next = task_or_nobody(summary, ending.next);
    const Task waker = task_or_nobody(summary, ending.waker);
    const std::string interrupt =
        ending.interrupt == kNoName ? "interrupt" : summary.names()[ending.interrupt];
    table.text("comm", "ended by", summary.names()[next.comm]);
    table.id("tid", "tid", next.tid);
    table.text("waker", "woken by", ending.by_interrupt ? interrupt : summary.names()[waker.comm]);
    table.id("waker_tid", "waker tid", ending.by_interrupt ? 0 : waker.tid);
  });
}

Table sibling_table(const Summary& summary) {
  std::string title = "On the SMT sibling meanwhile";
  if (const std::int64_t unmatched_ns = summary.siblings().unmatched_ns(); unmatched_ns != 0) {
    title += " (" + format_duration(unmatched_ns) + " could not be matched)";
  }
  TableBuilder table("siblings", title, summary.health());
  const std::int64_t blank = 0;
  return table.build(
      entries_of(summary.siblings().times()), {{kNoTask, kNoTask}, &blank},
      [](const auto& entry) { return *entry.second; },
      [&](const auto& entry) {
        const Task task = task_or_nobody(summary, entry.first.first);
        const Task other = task_or_nobody(summary, entry.first.second);
        const bool idle = entry.first.second == kNoTask;
        table.text("comm", "task", summary.names()[task.comm]);
        table.id("tid", "tid", task.tid);
        table.text("sibling_comm", "sibling ran", idle ? "idle" : summary.names()[other.comm]);
        table.id("sibling_tid", "its tid", idle ? 0 : other.tid);
        table.duration("time_ns", "time", *entry.second);
      });
}

Table level_table(const Summary& summary) {
  using Level = std::pair<std::string, LevelRange>;
  std::vector<Level> levels;
  const std::vector<Column>& columns = summary.health().info.columns;
  for (std::size_t i = 0; i < std::min(columns.size(), summary.levels().size()); ++i) {
    if (columns[i].kind != Column::Kind::application) continue;
    levels.emplace_back(columns[i].name, summary.levels()[i]);
  }
  TableBuilder table("levels", "Application counters", summary.health());
  return table.build(
      levels, {}, [](const Level&) { return 0; },
      [&](const Level& level) {
        table.text("name", "name", level.first);
        table.count("min", "min", level.second.min);
        table.count("max", "max", level.second.max);
        table.count("last", "last", level.second.last);
      });
}

Table syscall_table(const Summary& summary) {
  return call_table(summary, "syscalls", "Syscalls", {State::syscall});
}

}  // namespace

std::vector<Table> summary_tables(const Summary& summary) {
  return {cpu_table(summary),
          task_table(summary),
          process_table(summary),
          syscall_table(summary),
          call_table(summary, "interrupts", "Interrupts", {State::irq, State::softirq}),
          call_table(summary, "faults", "Page faults", {State::fault}),
          tag_table(summary),
          idle_charge_table(summary),
          idle_ending_table(summary),
          sibling_table(summary),
          level_table(summary)};
}

std::string render_short_summary(const Summary& summary) {
  constexpr std::size_t kMostRows = 5;
  Health health = summary.health();
  health.info.warnings.clear();  // the recorder has just given them
  std::string text = render_health(health);
  for (const Table& table :
       {cpu_table(summary), task_table(summary), syscall_table(summary), tag_table(summary)}) {
    if (!table.rows.empty()) text += '\n' + render_text(table, kMostRows);
  }
  return text;
}

}  // namespace shim
