"""Syscall latency distributions, and IPC by task."""

from typing import Any

import numpy as np

from . import totals
from .drawing import STATE_COLOURS, NothingToDraw, label, new_figure, task_label
from .recording import Recording
from .text import format_duration

MOST_SYSCALLS = 8
MOST_TASKS = 15
BINS_A_DECADE = 20


def draw_latencies(recording: Recording) -> Any:
    """Both axes are logarithmic, so that one slow call shows beside a million fast ones."""
    timed = sorted(totals.sorted_latencies(recording), key=lambda call: -int(call[1].sum()))
    if not timed:
        raise NothingToDraw(_why_no_latencies(recording))
    shown = timed[:MOST_SYSCALLS]
    low = int(np.log10(max(min(values[0] for _, values in shown), 1)))
    high = int(np.log10(max(max(values[-1] for _, values in shown), 1))) + 1
    bins = np.logspace(low, high, (high - low) * BINS_A_DECADE + 1)

    title = "Syscall latency, from entry to exit"
    if len(timed) > len(shown):
        title += f": the {len(shown)} of {len(timed)} with the most time"
    figure = new_figure(recording, title, 1 + 0.95 * len(shown))
    panels = figure.subplots(len(shown), 1, sharex=True, squeeze=False)[:, 0]
    for axes, (name, values) in zip(panels, shown):
        counts = np.histogram(np.maximum(values, 1), bins)[0]
        axes.stairs(counts, bins, fill=True, color=STATE_COLOURS["syscall"])
        axes.set(xscale="log", yscale="log", xlim=(bins[0], bins[-1]), ylabel="calls",
                 ylim=(0.5, max(counts.max(), 5) * 2))
        p50, p99 = (totals.percentile(values, thousandths) for thousandths in (500, 990))
        axes.axvline(p50, color="black", linewidth=0.8)
        axes.axvline(p99, color="black", linewidth=0.8, linestyle="--")
        axes.set_title(label(name), fontweight="bold", pad=3)
        axes.set_title(f"{len(values):,} timed    p50 (solid) {format_duration(p50)}    p99 "
                       f"(dashed) {format_duration(p99)}    max {format_duration(values[-1])}",
                       loc="right", fontsize=8, pad=3)
        axes.set_yticks([1, 10 ** max(int(np.log10(counts.max())), 1)])
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.tick_params(axis="y", which="minor", left=False, labelleft=False)
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.grid(axis="x", color="#e4e4e4")
        axes.set_axisbelow(True)
    figure.align_ylabels()
    ticks = 10.0 ** np.arange(low, high + 1)
    panels[-1].set_xticks(ticks, [format_duration(ns).replace(".00", "").replace(".0", "")
                                  for ns in ticks])
    return figure


def _why_no_latencies(recording: Recording) -> str:
    if "syscall" not in recording.info["signals"]:
        return "the syscall signal was off; record with --signals sched,syscall"
    if recording.info["mode"] == "sample":
        return "sample mode does not time calls; record with --mode trace"
    return "no syscall was seen from its entry to its exit"


def draw_ipc(recording: Recording) -> Any:
    """Beside each task's IPC stand its cycles, which say how much that IPC matters."""
    columns = totals.ipc_columns(recording.counters)
    if columns is None:
        raise NothingToDraw("it needs two counters; record with --events cycles,instructions")
    tasks = totals.by_task(recording).dropna(subset="ipc")
    if tasks.empty:
        raise NothingToDraw("no task has counts of both cycles and instructions; "
                            "shimobserve --doctor says whether a machine can count them")
    cycles = tasks[columns[1]].astype(float)
    overall = tasks[columns[0]].sum() / cycles.sum()
    shown = tasks.loc[cycles.nlargest(MOST_TASKS).index]
    places = np.arange(len(shown))[::-1]

    figure = new_figure(recording, "Instructions per cycle, by task", 1.3 + 0.32 * len(shown))
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[2, 1])
    left.bar_label(left.barh(places, shown.ipc, 0.7, color=STATE_COLOURS["user"]), fmt="%.2f",
                   padding=3)
    left.axvline(overall, color="black", linewidth=0.8, linestyle="--")
    left.set_title(f"IPC; dashed, all tasks together: {overall:.2f}")
    left.set_yticks(places, [task_label(task) for task in shown.itertuples()])
    shares = 100 * cycles[shown.index] / cycles.sum()
    right.bar_label(right.barh(places, shares, 0.7, color="#999999"), fmt="%.1f%%", padding=3)
    right.set_title("Share of all tasks' cycles, %")
    for axes in (left, right):
        axes.margins(x=0.15)
        axes.tick_params(axis="y", length=0)
    return figure
