"""A target that leaves the observed CPUs or never runs, a blocked output, and a throttled tick."""

import pandas as pd
import pytest

from conformance.evidence import calls, check_loop, task_rows
from conformance.machines import after


def annotations(run, name, kind):
    table = pd.read_csv(run.folder / f"{name}.csv.annotations.csv")
    return table[table.kind == kind]


@after("stuck_output")
def test_the_module_removes_its_hooks_and_keeps_the_rings_for_a_late_reader(run):
    facts = run.facts("detached")
    assert (facts.live, facts.words_move, facts.ring_moves) == (0, 0, 0)
    check_loop(run.complete_rows("late"), run.facts("late"))


@after("out_of_sight")
@pytest.mark.parametrize("name, remedy", [("cpuset", "--cpu all"), ("online", "came online")])
def test_a_command_that_runs_on_an_unobserved_cpu_is_loss(run, name, remedy):
    facts = run.facts(name)
    assert len(calls(run.rows(name, status=1), "getppid")) < facts.calls
    unobserved = annotations(run, name, "unobserved")
    assert list(unobserved.tid) == [facts.tid]
    assert 0 < unobserved.amount_ns.sum() <= unobserved.duration_ns.sum()
    assert any(remedy in warning for warning in run.sidecar(name)["warnings"])


@after("out_of_sight")
def test_a_frozen_cgroups_thread_is_stopped(run):
    run.rows("frozen")
    blocked = annotations(run, "frozen", "blocked")
    assert list(zip(blocked.tid, blocked.detail)) == [(run.facts("sleep").tid, "stopped")]
    assert blocked.duration_ns.sum() >= 250e6


@after("out_of_sight")
def test_a_throttled_tick_is_loss(run):
    """The kernel allows 500 ticks a second, and 2,000 are asked for."""
    spinning = task_rows(run.rows("throttled", status=1), run.facts("throttled").spinner_tid)
    assert len(spinning) < 0.5 * spinning.duration_ns.sum() / 500e3
    assert any("perf_event_max_sample_rate is 500" in warning
               for warning in run.sidecar("throttled")["warnings"])
