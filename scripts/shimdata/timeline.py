"""The timeline: every CPU and the busiest tasks over a window, and a close-up of single rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .drawing import STATE_COLOURS, NothingToDraw, label, new_figure, task_label
from .recording import TASK_STATES, Array, Recording
from .tasks import find_tasks, in_target
from .text import format_cpus, format_duration

SLICES = 1000
MOST_TASKS = 10
MOST_FINDINGS = 5
STALL_COLOUR = "#b2182b"
CLOSE_UP_ROWS = 24
LANE_HEIGHT = 0.84
# More lanes than this are too thin to stack the states in, and each slice gets one colour.
MOST_STACKED_LANES = 32
# With more CPUs than this, neighbours share a lane, so that each lane keeps three pixels.
MOST_LANES = 256
MOST_LANE_LABELS = 16


def draw_timeline(recording: Recording, from_ns: int = 0, to_ns: int | None = None,
                  findings: Sequence[dict[str, Any]] = ()) -> Any:
    """The window is in offset_ns. `findings` are those of `shimreport why --json`."""
    rows = recording.rows
    tasks, task = find_tasks(rows, recording.tasks)
    rows = pd.DataFrame({"begin": rows.offset_ns, "end": rows.offset_ns + rows.duration_ns,
                         "cpu": rows.cpu, "state": rows.state, "detail": rows.detail,
                         "comm": rows.comm, "task": task}, copy=False)
    if from_ns or to_ns is not None or recording.selection is not None:
        rows = rows[(rows.end > from_ns) & (rows.begin < (np.inf if to_ns is None else to_ns))
                    & recording.selected]
    if not (rows.end > rows.begin).any():
        raise NothingToDraw("there are no rows" if not len(task) else "no row lies in that window"
                            if recording.selected.any() else "no row passes the filter")
    edges = np.linspace(max(from_ns, rows.begin.min()), min(to_ns or np.inf, rows.end.max()),
                        SLICES + 1)

    own_time = rows[rows.state.isin(TASK_STATES) & (rows.task >= 0)]
    busiest = _choose_tasks(own_time, in_target(tasks, recording.tasks))
    findings = findings[:MOST_FINDINGS]
    cpus = rows.cpu.nunique()
    heights = [min(0.2 + 0.7 * cpus, max(3, 0.16 * cpus)) if cpus <= MOST_STACKED_LANES
               else max(5, 0.028 * min(cpus, MOST_LANES)), 0.2 + 0.3 * len(busiest), 0.8]
    if findings:
        heights.insert(1, 0.1 + 0.22 * len(findings))
    figure = new_figure(recording, "Timeline", sum(heights) + 0.5 + 0.7 * len(heights))
    top, *_, middle, bottom = figure.subplots(len(heights), 1, height_ratios=heights)
    _draw_cpus(top, rows, edges)
    if findings:
        _draw_stalls(figure.axes[1], findings, recording.info["start_ns"], edges)
    busy = own_time[own_time.task.isin(busiest)]
    _draw_stacked(middle, _shares(busy, busiest.get_indexer(busy.task), len(busiest), edges), edges)
    _label_lanes(middle, [task_label(tasks.loc[number]) for number in busiest], edges)
    middle.set_title("The busiest tasks, while on a CPU"
                     + ("; the target's first" if recording.info.get("target") else ""))
    moment = _draw_close_up(bottom, rows, own_time if len(own_time) else rows)
    top.plot([np.clip(moment, edges[0], edges[-1]) / _unit(edges[-1])[1]], [top.get_ylim()[1]],
             "kv", clip_on=False, markersize=5)

    seen = set(rows.state.unique())
    keys = [top.bar(0, 0, color=colour, label=state)
            for state, colour in STATE_COLOURS.items() if state in seen]
    top.legend(handles=keys, ncol=len(keys), loc="lower right", bbox_to_anchor=(1, 1),
               handlelength=1, columnspacing=1, handletextpad=0.4, borderaxespad=0.1)
    return figure


def _choose_tasks(own_time: pd.DataFrame, is_target: Array) -> pd.Index:
    """The busiest, the target's first. Each side keeps half the lanes if it can fill them."""
    time = (own_time.end - own_time.begin).groupby(own_time.task).sum()
    ours, others = (time[is_target[time.index] == wanted].nlargest(MOST_TASKS).index
                    for wanted in (True, False))
    ours = ours[:max(MOST_TASKS // 2, MOST_TASKS - len(others))]
    return ours.append(others)[:MOST_TASKS]


def share_by_slice(begins: Array, ends: Array, edges: Array) -> Array:
    """How much of each slice the spans cover: exact, however many or few of them it holds."""
    return _share_by_lane(begins, ends, edges, np.zeros(len(begins), np.int64), 1)[0]


def _share_by_lane(begins: Array, ends: Array, edges: Array, lane: Array, lanes: int) -> Array:
    widths = np.diff(edges)

    def share_after(moments: Array) -> Array:
        moments = np.clip(moments, edges[0], edges[-1])
        place = np.minimum(np.searchsorted(edges, moments, "right") - 1, len(widths) - 1)
        cell, shape = lane * len(widths) + place, (lanes, len(widths))
        within = np.bincount(cell, moments - edges[place], np.prod(shape)).reshape(shape)
        passed = np.bincount(cell, minlength=np.prod(shape)).reshape(shape).cumsum(axis=1)
        return passed * widths - within

    return (share_after(begins) - share_after(ends)) / widths


def _shares(rows: pd.DataFrame, lane: Array, lanes: int, edges: Array) -> dict[str, Array]:
    """For each state that occurs, its share of each lane's slices."""
    begins, ends = rows.begin.to_numpy(), rows.end.to_numpy()
    return {state: _share_by_lane(begins[own], ends[own], edges, lane[own], lanes)
            for state in STATE_COLOURS if (own := (rows.state == state).to_numpy()).any()}


def _unit(ns: float) -> tuple[str, float]:
    return next(((name, size) for name, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3))
                 if ns >= 2 * size), ("ns", 1.0))


def _draw_cpus(axes: Any, rows: pd.DataFrame, edges: Array) -> None:
    place, cpus = pd.factorize(rows.cpu.to_numpy(), sort=True)
    per_lane = -(-len(cpus) // MOST_LANES)
    lanes = [cpus[first:first + per_lane].tolist() for first in range(0, len(cpus), per_lane)]
    sizes = np.array([[len(lane)] for lane in lanes])
    shares = {state: share / sizes for state, share
              in _shares(rows, place // per_lane, len(lanes), edges).items()}
    names = [label(f"CPU {format_cpus(lane)}") for lane in lanes]
    width = format_duration(edges[1] - edges[0])
    if len(lanes) <= MOST_STACKED_LANES:
        _draw_stacked(axes, shares, edges)
        _label_lanes(axes, names, edges)
        axes.set_title(f"By CPU: each state's share of every {width}")
    else:
        _draw_main_states(axes, shares, edges)
        _label_lanes(axes, names, edges, every=-(-len(lanes) // MOST_LANE_LABELS))
        axes.set_title(f"By CPU: the main state of every {width},\npaler where partly idle")


def _draw_stacked(axes: Any, shares: dict[str, Array], edges: Array) -> None:
    """One collection for each state, with one outline in it for each lane."""
    from matplotlib.collections import PolyCollection

    if not shares:
        return
    bases = np.arange(len(next(iter(shares.values()))), dtype=float)[::-1, None]
    steps = np.repeat(edges / _unit(edges[-1])[1], 2)[1:-1]
    axes.hlines(bases[:, 0], steps[0], steps[-1], color="#cccccc", linewidth=0.5, zorder=0)
    floor = np.repeat(bases, len(steps), axis=1)
    for state, share in shares.items():
        ceiling = np.minimum(floor + LANE_HEIGHT * np.repeat(share, 2, axis=1), bases + LANE_HEIGHT)
        outlines = np.stack(np.broadcast_arrays(np.append(steps, steps[::-1]),
                                                np.hstack((ceiling, floor[:, ::-1]))), axis=-1)
        axes.add_collection(PolyCollection(outlines, facecolors=STATE_COLOURS[state], linewidths=0,
                                           antialiaseds=False), autolim=False)
        floor = ceiling


def _draw_main_states(axes: Any, shares: dict[str, Array], edges: Array) -> None:
    """One image. A loss takes its whole slice, so that it cannot hide behind another state."""
    from matplotlib.colors import to_rgb

    nothing = np.zeros_like(next(iter(shares.values())))
    idle = shares.get("idle", nothing)[..., None]
    working = {state: share for state, share in shares.items() if state != "idle"}
    stacked = np.stack([nothing, *working.values()])
    palette = np.array([to_rgb("white"), *(to_rgb(STATE_COLOURS[state]) for state in working)])
    busy = stacked.sum(axis=0)[..., None]
    # The paper's white stands for time that no row covers.
    image = (1 + busy * (palette[stacked.argmax(axis=0)] - 1)
             + idle * (np.array(to_rgb(STATE_COLOURS["idle"])) - 1))
    image[shares.get("lost", nothing) > 1e-9] = to_rgb(STATE_COLOURS["lost"])
    size = _unit(edges[-1])[1]
    axes.imshow(np.repeat((image.clip(0, 1) * 255).round().astype(np.uint8), 3, axis=0),
                aspect="auto", extent=(edges[0] / size, edges[-1] / size, 0, len(image)))


def _draw_stalls(axes: Any, findings: Sequence[dict[str, Any]], origin_ns: int,
                 edges: Array) -> None:
    """A lane for each finding. A stall is at least two slices wide, so that it shows."""
    size, narrowest = _unit(edges[-1])[1], 2 * (edges[1] - edges[0])
    names = []
    for number, finding in enumerate(findings, 1):
        spans = [((stall["start_ns"] - origin_ns) / size,
                  max(stall["duration_ns"], narrowest) / size) for stall in finding["stalls"]]
        axes.broken_barh(spans, (len(findings) - number, LANE_HEIGHT), color=STALL_COLOUR,
                         linewidth=0)
        culprit = f"{finding['culprit']['comm']}, " if finding["culprit"] else ""
        names.append(label(f"{number}. {culprit}{finding['cause']}"))
    _label_lanes(axes, names, edges)
    some = any(len(finding["stalls"]) < finding["count"] for finding in findings)
    axes.set_title("Stalls, by finding" + (": the longest of each" if some else ""))


def _label_lanes(axes: Any, names: list[str], edges: Array, every: int = 1) -> None:
    unit, size = _unit(edges[-1])
    axes.set_yticks((np.arange(len(names))[::-1] + LANE_HEIGHT / 2)[::every], names[::every])
    axes.set(xlim=(edges[0] / size, edges[-1] / size), ylim=(0, max(len(names), 1)),
             xlabel=f"{unit} from the start")
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.tick_params(axis="y", length=0 if every == 1 else 3)
    axes.spines["left"].set_visible(False)


def _draw_close_up(axes: Any, rows: pd.DataFrame, candidates: pd.DataFrame) -> float:
    """The rows around the middle candidate, each as it is. Says where they begin."""
    middle = candidates.iloc[len(candidates) // 2]
    own = np.flatnonzero(rows.cpu == middle.cpu)
    first = max(np.searchsorted(rows.index[own], middle.name) - CLOSE_UP_ROWS // 2, 0)
    shown = rows.iloc[own[first:first + CLOSE_UP_ROWS]]
    origin, span = shown.begin.min(), max(shown.end.max() - shown.begin.min(), 1)
    unit, size = _unit(span)
    for row in shown.itertuples():
        left, width = (row.begin - origin) / size, (row.end - row.begin) / size
        axes.barh(0, width, left=left, height=1, color=STATE_COLOURS[row.state], linewidth=0)
        if (share := width * size / span) > 0.014:
            name = row.state if row.state in ("idle", "fault", "lost") else row.detail or row.comm
            upright = share < 0.0075 * len(label(name))
            axes.text(left + width / 2, 0, label(name, 15) if upright else label(name),
                      ha="center", va="center", fontsize=7.5, rotation=90 if upright else 0,
                      color="white" if row.state in ("user", "lost") else "black")
    axes.set(xlim=(0, span / size), ylim=(-0.5, 0.5), xlabel=f"{unit} from offset_ns {origin}")
    axes.set_yticks([0], [f"CPU {middle.cpu}"])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.set_title(f"Close-up: {len(shown)} rows at the mark above")
    return float(origin)
