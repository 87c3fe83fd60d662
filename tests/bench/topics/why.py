"""How fast shimreport why reads a recording of redis, and in how much memory."""

from pathlib import Path

from harness.bench import Bench
from harness.observers import Observers, summary_of
from harness.process import execute, pinned
from topics.redis import LOOPBACK, redis_server
from topics.summary import reading


def record(bench: Bench, port: int, requests: int) -> tuple[Path, int]:
    """The recording that --why would make, and its number of rows."""
    recording = bench.scratch / f"{requests}.shim"
    client = pinned(bench.observed_cpu, ["redis-benchmark", "-h", LOOPBACK, "-p", port, "-q",
                                         "-t", "get", "-c", 20, "-n", requests])
    execute(Observers(bench).shimobserve_argv(
        recording, ["--signals", "sched,syscall,irq,wakeup,delay"], client), 600)
    return recording, summary_of(bench, recording)["health"]["rows"]


def run(bench: Bench) -> None:
    requests = bench.pick(800_000, 400_000)
    with redis_server(bench) as port:
        large, rows = record(bench, port, requests)
        small, small_rows = record(bench, port, requests // 4)
    shimreport = bench.program("shimreport")
    results = bench.interleave({
        "summary": reading([shimreport, "summary", large], rows),
        "why": reading([shimreport, "why", large], rows),
        "why, a quarter": reading([shimreport, "why", small], small_rows),
        "explain": reading([shimreport, "explain", large], rows),
    }, rounds=bench.pick(3, 1))
    bench.report.table(f"million rows a second, of {rows:,}", results)
    bench.report.table("peak resident MB", results, "resident_mb")
    bench.report.target("why, million rows a second", results["why"].median(), at_least=5)
    bench.report.target("memory, why / a quarter of the rows",
                        results["why"].median("resident_mb")
                        / results["why, a quarter"].median("resident_mb"), at_most=1.1)
