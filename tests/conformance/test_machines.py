"""Hotplug, cpusets, isolated CPUs, one CPU and many, and clocks."""

import pytest

from conformance.evidence import (EMPTY, between_marks, calls, check_loop, count_calls, returns,
                                  starting_within, total)
from conformance.machines import after


@after("hotplug")
def test_an_offline_cpu_is_a_lost_row_and_recording_goes_on(run):
    rows = run.rows("trace")
    went_ns, returning_ns = run.facts("went").end_ns, run.facts("returning").begin_ns
    offline = rows[(rows.end_ns > went_ns) & (rows.start_ns < returning_ns)]
    assert set(zip(offline.state, offline.detail, offline.lost_events)) == {("lost", "offline", 0)}
    assert any("offline" in line for line in run.warnings("trace"))
    check_loop(rows, run.facts("before"))
    check_loop(rows, run.facts("after"))
    assert "offline" in run.refusal("offline")


@after("hotplug")
def test_after_hotplug_a_count_is_right_or_else_empty_and_reported(run):
    facts = run.facts("touch_pages")
    own = between_marks(run.rows("trace"), facts.tid)
    if set(own["page-faults"]) == {EMPTY}:
        assert any("page-faults" in line for line in run.warnings("trace"))
    else:
        assert total(own, "page-faults") == facts.pages


@after("hotplug")
def test_an_observer_that_loses_its_own_cpu_says_so_and_keeps_its_file(run):
    """The kernel moves it to another CPU. It goes on, and SIGTERM ends it in good order."""
    rows = run.rows("sample", status=0)
    warning = f"the observer's CPU {run.other_cpu} went offline"
    assert any(warning in line for line in run.warnings("sample"))
    assert any(warning in text for text in run.sidecar("sample")["warnings"])
    assert run.sidecar("sample")["complete"]
    assert run.facts("sleeper").tid in set(rows.tid)


@after("cpusets")
def test_the_observer_stays_in_its_cpuset_and_a_forbidden_cpu_is_refused(run):
    check_loop(run.complete_rows("within"), run.facts("within"))
    assert run.sidecar("within")["observer_cpu"] == run.other_cpu
    for name in ("forbidden_command", "forbidden_observer"):
        assert "cpuset" in run.refusal(name)


@after("isolated")
def test_an_isolated_cpu_can_be_observed_but_is_not_taken_for_the_observer(run):
    assert run.text("isolated.txt") == f"{run.cpu}\n"
    check_loop(run.complete_rows("trace"), run.facts("trace"))
    assert run.sidecar("beside")["observer_cpu"] not in (0, run.cpu)


@after("one_cpu")
def test_a_single_cpu_can_be_traced_and_the_observer_shows_in_its_own_rows(run):
    rows = run.complete_rows("trace")
    check_loop(rows, run.facts("getppid_loop"))
    assert run.facts("trace").tid in set(rows.charged_tid)
    assert "shimobserve" in set(rows.comm)


@after("one_cpu")
def test_a_single_cpu_cannot_be_sampled(run):
    """The observer would see nothing but itself."""
    assert "trace" in run.refusal("sample")


@after("all_cpus")
def test_every_cpu_has_its_own_rows(run):
    rows = run.complete_rows("trace")
    facts = run.facts("trace")
    assert sorted(set(rows.cpu)) == list(range(run.cpu + 1))
    made = calls(rows[rows.tid.isin(facts["tid"])], "getppid")
    assert made.groupby(["cpu", "tid"]).size().to_dict() == {
        (cpu, tid): cpu + 1 for cpu, tid in enumerate(facts["tid"])}


@after("clocks")
def test_cause_precedes_effect_across_cpus_without_the_tsc(run):
    assert run.text("trace-clock.txt") == "hpet\n"
    rows = run.complete_rows("trace")
    game = run.facts("trace-ping_pong")
    ping, pong = between_marks(rows, game.ping_tid), between_marks(rows, game.pong_tid)
    assert count_calls(ping) == count_calls(pong) == {"read": game.rounds, "write": game.rounds}
    for sender, receiver in ((ping, pong), (pong, ping)):
        assert (calls(sender, "write").start_ns.values
                < returns(receiver, "read").end_ns.values).all()
    assert game.begin_ns < ping.start_ns.min() and ping.end_ns.max() < game.end_ns


@after("clocks")
@pytest.mark.parametrize("name", ["sample", "distrusted"])
def test_samples_stay_on_the_monotonic_clock_without_the_tsc(run, name):
    facts = run.facts(name)
    rows = run.rows(name)
    stamps = facts["stamp_ns"]
    blocked = rows[(rows.tid == facts.tid) & (rows.end_reason == "blocked")]
    for span in zip(stamps, stamps[1:]):
        assert starting_within(blocked.assign(start_ns=blocked.end_ns), *span).shape[0] >= 1
    assert facts.tid in set(starting_within(rows, stamps[0], stamps[-1]).charged_tid)
