"""Adds a recording up by task, by call and for idle, as `shimreport summary` does."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .recording import QUALITIES, TASK_STATES, Array, Recording
from .tasks import filled, find_tasks

PERCENTILES = {"p50_ns": 500, "p99_ns": 990, "p999_ns": 999, "max_ns": 1000}  # in thousandths
TASK_TIMES = {**{f"{state}_ns": (state,) for state in TASK_STATES},
              "interrupted_ns": ("irq", "softirq"), "idle_ns": ("idle",)}
# What is not known of a task, and so not 0, when that signal was off.
SIGNAL_COLUMNS = {"syscall": ("user_ns", "syscall_ns", "calls"), "irq": ("interrupted_ns",),
                  "fault": ("fault_ns",), "delay": ("guest_ns",)}
DISTRUSTED = ("skewed", "mixed", "stalled")


def by_task(recording: Recording) -> pd.DataFrame:
    """Busiest first, indexed as find_tasks() numbers them.

    Interrupts and idle time are not in a task's cpu_ns or in its counters.
    """
    rows = recording.rows
    tasks, task = find_tasks(rows, recording.tasks)
    task = np.where(recording.selected, task, -1)
    first_total = len(tasks.columns)
    duration = rows.duration_ns.to_numpy()

    def total(values: Array, where: Any) -> Array:
        return _sums(task, values, np.asarray(where), len(tasks))

    for column, states in TASK_TIMES.items():
        tasks[column] = total(duration, rows.state.isin(states))
    tasks.insert(first_total, "cpu_ns", sum(tasks[f"{state}_ns"] for state in TASK_STATES))
    tasks["calls"] = total(1 - rows.resumed.to_numpy(), rows.state == "syscall")
    for signal, columns in SIGNAL_COLUMNS.items():
        for column in columns if signal not in recording.info["signals"] else ():
            tasks[column] = tasks[column].astype("Int64").mask(tasks[column] == 0)
    for prefix, states in (("", TASK_STATES), ("idle:", ("idle",))):
        _add_counters(tasks, recording, task, rows.state.isin(states).to_numpy(), prefix)
    tasks["ipc"] = instructions_per_cycle(tasks, recording.counters)
    tasks = tasks[np.bincount(task[task >= 0], minlength=len(tasks)) > 0]
    return tasks.sort_values(["cpu_ns", "tid", "comm"], ascending=[False, True, True])


def by_call(recording: Recording, state: str = "syscall") -> pd.DataFrame:
    """The calls of one state by name, costliest first. cpu_ns is on the CPU; latency is wall."""
    rows = recording.rows
    name = rows.detail.cat.codes.to_numpy()
    selected = (rows.state == state).to_numpy() & recording.selected
    calls = pd.DataFrame({"name": rows.detail.cat.categories})
    calls["calls"] = _sums(name, 1 - rows.resumed.to_numpy(), selected, len(calls))
    calls["cpu_ns"] = _sums(name, rows.duration_ns.to_numpy(), selected, len(calls))
    timed = dict(sorted_latencies(recording, state))
    for column, thousandths in PERCENTILES.items():
        calls[column] = pd.array([percentile(timed[name], thousandths) if name in timed else None
                                  for name in calls.name], "Int64")
    _add_counters(calls, recording, name, selected)
    calls["ipc"] = instructions_per_cycle(calls, recording.counters)
    return calls.loc[np.unique(name[selected])].sort_values(
        ["cpu_ns", "name"], ascending=[False, True], ignore_index=True)


def by_idle(recording: Recording) -> pd.DataFrame:
    """Idle time by the task that it is charged to and the syscall in which that blocked."""
    rows = recording.rows
    tasks, task = find_tasks(rows, recording.tasks)
    idle = (rows.state == "idle").to_numpy() & recording.selected
    names = rows.detail.cat.categories
    group = np.full(len(rows), -1)
    group[idle], keys = pd.factorize((task[idle].astype(np.int64) + 1) * len(names)
                                     + rows.detail.cat.codes.to_numpy()[idle])
    table = tasks.reindex(keys // len(names) - 1).reset_index(drop=True)
    table["blocked_in"] = names[keys % len(names)]
    table["idle_ns"] = _sums(group, rows.duration_ns.to_numpy(), idle, len(table))
    _add_counters(table, recording, group, idle)
    table["ipc"] = instructions_per_cycle(table, recording.counters)
    return table.sort_values(["idle_ns", "tid", "blocked_in"], ascending=[False, True, True],
                             ignore_index=True)


def latencies(recording: Recording, state: str = "syscall") -> pd.DataFrame:
    """Each call that was seen from entry to exit: its last row's index, its name and wall time."""
    rows = recording.rows
    last = rows.loc[(rows.end_reason == "returned") & (rows.state == state)
                    & rows.call_start_ns.notna() & recording.selected,
                    ["detail", "start_ns", "duration_ns", "call_start_ns"]]
    return pd.DataFrame({
        "name": last.detail,
        "latency_ns": last.start_ns + last.duration_ns - filled(last.call_start_ns, 0)})


def sorted_latencies(recording: Recording, state: str = "syscall") -> Iterator[tuple[str, Array]]:
    for name, values in latencies(recording, state).groupby("name", observed=True).latency_ns:
        yield name, np.sort(values.to_numpy())


def percentile(ascending: Array, thousandths: int) -> int:
    """By nearest rank, so that it is a value that occurred."""
    return int(ascending[-(-len(ascending) * thousandths // 1000) - 1])


def ipc_columns(counters: list[str]) -> tuple[str, str] | None:
    """Instructions and cycles with the same modifier: a ratio of :u to :k would mean nothing."""
    for instructions in counters:
        event, colon, modifier = instructions.partition(":")
        for cycles in (f"cycles{colon}{modifier}", f"cpu-cycles{colon}{modifier}"):
            if event == "instructions" and cycles in counters:
                return instructions, cycles
    return None


def instructions_per_cycle(table: pd.DataFrame, counters: list[str]) -> Any:
    columns = ipc_columns(counters)
    if columns is None:
        return np.nan
    instructions, cycles = (table[name].astype(float) for name in columns)
    return instructions / cycles.where(cycles > 0)


def health(recording: Recording) -> dict[str, Any]:
    rows = recording.rows
    lost = rows.state == "lost"
    qualities = rows.quality.value_counts()
    return {"rows": len(rows),
            "lost": int(rows.lost_events[lost].sum())
            + (recording.info.get("unplaced_lost_events") or 0),
            "lost_rows": int(lost.sum()),
            "lost_ns": int(rows.duration_ns[lost].sum()),
            "distrusted_rows": int(qualities[list(DISTRUSTED)].sum()),
            "quality": {quality: int(qualities[quality]) for quality in QUALITIES},
            "gaps": max(len(recording.gaps), int(recording.cut)),
            "gap_ns": int(recording.gaps.duration_ns.sum()),
            "unobserved_ns": _unobserved_ns(recording.annotations),
            "missing": recording.missing,
            "assumed": recording.assumptions}


def _unobserved_ns(annotations: pd.DataFrame) -> int:
    """How long the target ran on CPUs that were not recorded."""
    if annotations.empty:
        return 0
    unobserved = annotations[annotations.kind == "unobserved"]
    return int(unobserved.amount_ns.fillna(unobserved.duration_ns).sum())


def _sums(group: Array, values: Array, where: Array, groups: int) -> Array:
    """In integers: np.bincount would add them as doubles."""
    where = where & (group >= 0)
    sums = pd.Series(values[where].astype(np.int64)).groupby(group[where]).sum()
    return sums.reindex(range(groups), fill_value=0).to_numpy()


def _add_counters(table: pd.DataFrame, recording: Recording, group: Array, where: Array,
                  prefix: str = "") -> None:
    """A group that has rows, but none with a count, has no count either."""
    has_rows = np.bincount(group[where & (group >= 0)], minlength=len(table)) > 0
    for name in recording.counters:
        known = recording.rows[name].notna().to_numpy()
        counted = np.bincount(group[where & known & (group >= 0)], minlength=len(table)) > 0
        table[prefix + name] = pd.arrays.IntegerArray(
            _sums(group, filled(recording.rows[name], 0), where, len(table)),
            ~counted & (has_rows | ~known.any()))
