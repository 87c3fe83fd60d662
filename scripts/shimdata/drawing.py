"""What the pictures have in common."""

from typing import Any

import pandas as pd

from . import totals
from .recording import Recording
from .text import printable

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
STATE_COLOURS = {"user": "#0072b2", "syscall": "#e69f00", "running": "#56b4e9", "kernel": "#009e73",
                 "irq": "#d55e00", "softirq": "#cc79a7", "fault": "#f0e442", "lost": "#000000",
                 "guest": "#6a8f1f",
                 "idle": "#e4e4e4"}
STYLE = {"font.size": 9, "axes.titlesize": 10, "axes.titlelocation": "left",
         "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False,
         "savefig.dpi": 120}
WIDTH_INCHES = 11
LONGEST_LABEL = 32


class NothingToDraw(Exception):
    """The message says why."""


def new_figure(recording: Recording, title: str, height_inches: float) -> Any:
    """Loss and doubt are in the title, since a picture travels without the text."""
    from matplotlib.figure import Figure  # here, so that the tables work without it

    health = totals.health(recording)
    doubts = {"events lost": health["lost"], "gaps in the file": health["gaps"],
              "rows distrusted": health["distrusted_rows"]}
    notes = [f"{count:,} {what}" for what, count in doubts.items() if count]
    figure = Figure(figsize=(WIDTH_INCHES, height_inches), layout="constrained")
    figure.suptitle(title + (f" ({', '.join(notes)})" if notes else ""), x=0.01, ha="left",
                    fontsize=12, fontweight="bold")
    return figure


def label(name: str, longest: int = LONGEST_LABEL) -> str:
    name = printable(name)
    if len(name) > longest:
        name = name[:longest - 3] + "..."
    return name.replace("$", r"\$")  # matplotlib takes text between two of them for a formula


def task_label(task: Any) -> str:
    return label(task.comm or "task") + ("" if pd.isna(task.tid) else f" [{task.tid}]")
