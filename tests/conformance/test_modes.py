"""The title's command in both modes, sample mode's accuracy, and the options that shape rows."""

import re
import subprocess
import sys

import pytest

from conformance.evidence import EMPTY, INTERRUPTS, starting_within, task_rows, total
from conformance.machines import after
from support.paths import SCRIPTS

MODES = pytest.mark.parametrize("mode", ["trace", "sample"])
SCHED_IDLE = "5"


@after("title")
@MODES
def test_the_titles_command_takes_the_first_route_that_works(run, mode):
    rows = run.rows(mode)
    assert run.source in run.messages(mode)
    assert set(rows.cpu) == {run.cpu}
    assert ("samples" in rows, "observer_cycles" in rows) == (mode == "sample",) * 2

    for event in ("cycles", "instructions"):
        warnings = [line for line in run.warnings(mode) if event in line]
        if total(rows, event) == 0:
            assert set(rows[event]) == {EMPTY}
            assert len(warnings) == 1


@after("title")
@MODES
def test_the_titles_command_shows_who_ran_and_who_slept(run, mode):
    rows = run.rows(mode)
    facts = run.facts(f"{mode}-spinner")
    busy = starting_within(rows, facts["stamp_ns"][0], facts["stamp_ns"][-1])
    spinning = task_rows(busy, facts.spinner_tid)
    assert set(zip(spinning.comm, spinning.state, spinning.detail)) == {("sleeper", "user", "")}
    assert "idle" not in set(busy.state)

    sleeper = run.facts(f"{mode}-sleeper")
    asleep = starting_within(rows, sleeper["stamp_ns"][0], sleeper["stamp_ns"][-1])
    charged = asleep[asleep.charged_tid == sleeper.tid]
    assert set(zip(charged.state, charged.detail)) == {("idle", "clock_nanosleep")}


@after("title")
@MODES
def test_analyze_reads_it(run, mode, tmp_path):
    done = subprocess.run([sys.executable, SCRIPTS / "analyze.py", run.folder / f"{mode}.csv"],
                          cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert re.search(rf"\b{run.facts(f'{mode}-spinner').spinner_tid}\b", done.stdout)
    assert "clock_nanosleep" in done.stdout


@after("split")
@pytest.mark.parametrize("phases", ["milliseconds", "microseconds"])
def test_sample_mode_finds_a_70_30_split(run, phases, figure):
    facts = run.facts(phases)
    own = starting_within(task_rows(run.rows(phases), facts.tid), facts.begin_ns, facts.end_ns)
    # Of a stall the observer saw nothing, and says so.
    seen = own[own.quality != "stalled"]
    percent = 100 * seen.groupby("detail").duration_ns.sum() / seen.duration_ns.sum()
    figure(f"{phases}: percent by call", percent.round(2).to_dict())
    figure(f"{phases}: ns of work, of the short call", (facts.work_ns, facts.short_call_ns))
    assert set(seen.state) == {"user", "syscall"}
    # The way into the kernel and back is the same for both calls, and drops out.
    assert percent["read"] - percent.get("getrandom", 0) == pytest.approx(30, abs=3)


@after("options")
def test_without_the_syscall_signal_a_task_is_running(run):
    rows = run.complete_rows("sched_only")
    assert set(task_rows(rows, run.facts("sched_only").tid).state) == {"running"}
    assert set(rows.state) <= {"running", "kernel", "idle"}


@after("options")
def test_without_the_irq_signal_an_interrupted_task_is_not_taken_for_the_waker(run):
    rows = run.complete_rows("no_irq")
    assert not rows.state.isin(INTERRUPTS).any()
    woken = rows[(rows.tid == run.facts("no_irq").tid) & (rows.runq_ns != EMPTY)]
    assert not woken.empty
    assert run.facts("mid_call").tid not in set(woken.waker_tid)


@after("options")
def test_tick_reads_the_counters_inside_a_long_span(run):
    """cpu-clock counts nanoseconds, so a row's count is its length."""
    facts = run.facts("tick")
    spinning = task_rows(run.complete_rows("tick"), facts.spinner_tid)
    split_by_tick = spinning[spinning.end_reason == ""]
    # A virtual CPU skips the ticks that come while its host does not run it. The spinner has 500.
    between_ticks = split_by_tick[spinning.end_reason.shift()[split_by_tick.index] == ""]
    single = between_ticks.duration_ns[between_ticks.duration_ns.between(0.5e6, 1.5e6)]
    assert len(single) >= 50
    assert single.median() == pytest.approx(1e6, rel=0.05)
    assert not any("throttles" in line for line in run.warnings("tick"))
    assert len(split_by_tick) <= (spinning.end_ns.max() - spinning.start_ns.min()) / 1e6 + 2
    assert total(spinning, "cpu-clock") == pytest.approx(total(spinning, "duration_ns"), rel=0.02)


@after("options")
def test_raw_keeps_each_sample_at_a_jittered_period(run):
    rows = run.rows("raw")
    sampled = rows[rows.quality == "sampled"]
    assert set(sampled.samples) == {1}
    assert sampled.duration_ns.median() == pytest.approx(100_000, rel=0.25)
    assert sampled.duration_ns.quantile(0.9) > 1.05 * sampled.duration_ns.quantile(0.1)


@after("options")
def test_the_observer_is_pinned_elsewhere_at_idle_priority(run):
    observer_cpu = run.sidecar("raw")["observer_cpu"]
    assert observer_cpu != run.cpu
    assert f"CPU {observer_cpu}" in run.messages("raw")
    policies = [line.rpartition(") ")[2].split()[38]
                for line in run.text("raw-threads.txt").splitlines()]
    affinities = [line.split()[1] for line in run.text("raw-affinity.txt").splitlines()]
    assert (SCHED_IDLE, str(observer_cpu)) in zip(policies, affinities)
