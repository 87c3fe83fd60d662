"""This build's costs over those of the build in $SHIM_OTHER_BUILD, in the same rounds."""

import os
from collections.abc import Callable
from pathlib import Path

from harness.bench import Bench, Trial
from harness.observers import Observers, trials_of
from harness.process import Argv, Unavailable, execute, execute_measured, ns_each, pinned
from topics.redis import LOOPBACK, read_result, redis_server
from topics.summary import loop_of


def compare(bench: Bench, title: str, trial_of: Callable[[Bench], Trial], other: Bench) -> None:
    """The other build runs twice, and the difference between its two series shows the noise."""
    results = bench.interleave(
        {"other": trial_of(other), "other again": trial_of(other), "this": trial_of(bench)}, 7)
    bench.report.table(title, results, baseline="other")
    for name in ("this", "other again"):
        bench.report.note(f"{title}: {name} / other",
                          results[name].median() / results["other"].median())


def observing(command: Argv, read: Callable[[str], float], *flags: str) -> Callable[[Bench], Trial]:
    def trial_of(build: Bench) -> Trial:
        return trials_of({"": Observers(build).shimobserve(*flags)}, command,
                         lambda output: {"value": read(output)})[""]
    return trial_of


def reporting(bench: Bench, command: str, suffix: str, *flags: object) -> Callable[[Bench], Trial]:
    """Each build reads a file that it recorded itself."""
    def trial_of(build: Bench) -> Trial:
        recording = bench.scratch / f"{id(build)}{suffix}"
        if not recording.exists():
            execute(Observers(build).shimobserve_argv(recording, [], loop_of(bench, 1_000_000)))
        argv = [build.program("shimreport"), command, recording, *flags]
        return lambda: {"value": 1000 * execute_measured(argv)["seconds"]}
    return trial_of


def run(bench: Bench) -> None:
    if not (folder := os.environ.get("SHIM_OTHER_BUILD")):
        raise Unavailable("set SHIM_OTHER_BUILD to another checkout's build folder")
    other = Bench(Path(folder), bench.scratch)
    loop = pinned(bench.observed_cpu, [bench.program("timed_loop"), "syscall", 100])
    game = pinned(bench.observed_cpu, [bench.program("ping_pong"), 15_000])
    for title, trial_of in {
        "ns a syscall, trace": observing(loop, lambda text: ns_each(text, "turns")),
        "ns a syscall, sample": observing(loop, lambda text: ns_each(text, "turns"),
                                          "--mode", "sample"),
        "ns a pipe round trip": observing(game, lambda text: ns_each(text, "rounds")),
        "ms for summary, .shim": reporting(bench, "summary", ".shim"),
        "ms for summary, CSV": reporting(bench, "summary", ".csv"),
        "ms to write .shim": reporting(bench, "convert", ".shim", "-o", bench.scratch / "o.shim"),
    }.items():
        compare(bench, title, trial_of, other)
    with redis_server(bench) as port:
        client = pinned(bench.observed_cpu, ["redis-benchmark", "-h", LOOPBACK, "-p", port, "--csv",
                                             "-t", "get", "-c", 20, "-n", 15_000])
        compare(bench, "ns a redis request",
                observing(client, lambda text: 1e9 / read_result(text)["value"]), other)
