"""How long analyze.py takes to draw the same number of rows on 4 CPUs and on 256."""

import csv
import random
import sys
from pathlib import Path

from harness.bench import Bench, Trial
from harness.process import ROOT, execute_measured

ROWS = 20_480
COLUMNS = ("start_ns", "duration_ns", "cpu", "pid", "tid", "comm", "state", "detail", "resumed",
           "call_start_ns", "end_reason", "cycles", "instructions")


def write_recording(path: Path, cpus: int) -> Path:
    """Each CPU has a task of its own, which goes through five states again and again."""
    chance = random.Random(cpus)
    turns = (("user", ""), ("syscall", "read"), ("irq", "eth0"), ("softirq", "RCU"), ("idle", ""))
    clocks = [10 ** 9] * cpus
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for number in range(ROWS):
            turn, cpu = divmod(number, cpus)
            state, detail = turns[turn % len(turns)]
            task = (0, 0, "idle") if state == "idle" else (100, 100 + cpu, "worker")
            call = (clocks[cpu], "returned") if detail else ("", "")
            duration = chance.randrange(1000, 10_000 if "irq" in state else 100_000)
            writer.writerow((clocks[cpu], duration, cpu, *task, state, detail, 0, *call,
                             3 * duration, chance.randrange(6 * duration)))
            clocks[cpu] += duration
    return path


def run(bench: Bench) -> None:
    def drawing(cpus: int) -> Trial:
        argv = [sys.executable, ROOT / "scripts/analyze.py",
                write_recording(bench.scratch / f"{cpus}.csv", cpus)]
        return lambda: execute_measured(argv)["seconds"]

    results = bench.interleave({f"{cpus} CPUs": drawing(cpus) for cpus in (4, 256, 4096)},
                               rounds=bench.pick(3, 1))
    bench.report.table(f"seconds for the tables and three pictures of {ROWS:,} rows", results,
                       baseline="4 CPUs")
    bench.report.target("time to draw, 256 CPUs / 4 CPUs",
                        results["256 CPUs"].median() / results["4 CPUs"].median(), at_most=3)
