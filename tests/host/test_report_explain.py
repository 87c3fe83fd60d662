"""shimreport explain and compare, on scripted recordings."""

import random

import pytest

from support.scripted import IDLE, MS, NOBODY, SERVER, US, Script, report, shimreport


def interrupts(state):
    return lambda script, tag: script.call(SERVER, state, 5 * MS, "eth0", tag=tag)


def fault_storm(script, tag):
    for _ in range(50):
        script.call(SERVER, "fault", 80 * US, tag=tag)
        script.row(SERVER, "user", 20 * US, tag=tag)


def migration(script, tag):
    script.row(SERVER, "user", US, end_reason="preempted", tag=tag)
    script.row(IDLE, "idle", 5 * MS, charged_tid=101)
    script.row(SERVER, "user", US, runq_ns=10, tag=tag)


STALLS = {
    "user": lambda script, tag: script.row(SERVER, "user", 5 * MS, tag=tag),
    "syscall:fsync": lambda script, tag: script.call(SERVER, "syscall", 5 * MS, "fsync", tag=tag),
    "syscall:futex": lambda script, tag: script.sleep(SERVER, "futex", 5 * MS, MS, tag=tag),
    "runq": lambda script, tag: script.sleep(SERVER, "futex", MS, 5 * MS, tag=tag),
    "preempted": lambda script, tag: script.preempt(SERVER, 5 * MS, tag=tag),
    "irq": interrupts("irq"),
    "softirq": interrupts("softirq"),
    "fault": fault_storm,
    "unobserved": migration,
    "lost": lambda script, tag: script.row(NOBODY, "lost", 5 * MS, lost_events=3),
}


def serve(stalls, tag_of=lambda number: number, usual_ns=100 * US, requests=50):
    """Requests of `usual_ns` in user code and 12 us in write; `stalls` go by their number."""
    script = Script()
    for number in range(1, requests + 1):
        tag = tag_of(number)
        script.call(SERVER, "syscall", US, "accept")
        script.row(SERVER, "user", usual_ns, tag=tag)
        if number in stalls:
            stalls[number](script, tag)
        script.call(SERVER, "syscall", 12 * US, "write", tag=tag)
    script.row(SERVER, "user", US)
    return script


@pytest.mark.parametrize("basic", [False, True], ids=["all columns", "basic columns"])
def test_each_cause_is_named_and_the_parts_add_up(tmp_path, basic):
    path = serve(dict(enumerate(STALLS.values(), 1))).save(tmp_path / "run.csv", basic)
    slow = report("explain", path)["slow"]
    expected = {str(number): cause for number, cause in enumerate(STALLS, 1)}
    if basic:
        expected["4"] = "syscall:futex"  # without runq_ns, the wake-up cannot be placed
    assert {request["tag"]: request["cause"] for request in slow} == expected
    assert slow == sorted(slow, key=lambda request: -request["duration_ns"])
    for request in slow:
        assert request["typical_ns"] == 112 * US
        assert sum(part["time_ns"] for part in request["breakdown"]) == request["duration_ns"]


def test_the_cause_is_what_grew_and_not_what_is_largest(tmp_path):
    path = serve({9: STALLS["preempted"]}, usual_ns=10 * MS).save(tmp_path / "run.csv")
    text = shimreport("explain", path, "--count", 1).stdout
    assert ("Request 9 took 15.0 ms against a typical 10.0 ms; "
            "it spent 5.00 ms more preempted by hog[200].") in text


def test_a_tag_that_is_always_slow_is_set_against_the_others(tmp_path):
    stalls = {number: STALLS["syscall:futex"] for number in range(5, 51, 5)}
    script = serve(stalls, tag_of=lambda number: 2**64 - 1 if number in stalls else 1)
    slow = report("explain", script.save(tmp_path / "run.csv"))["slow"]
    assert {(request["tag"], request["cause"]) for request in slow} == {
        (str(2**64 - 1), "syscall:futex")}


def test_it_says_what_it_could_not_see(tmp_path):
    path = serve({1: STALLS["user"], 2: migration}).save(tmp_path / "run.csv")
    text = shimreport("explain", path).stdout
    assert "5.00 ms passed on a CPU that was not observed" in text
    assert "could hide in a signal that was off: irq, fault" in text


def test_a_request_is_marked_if_its_time_is_an_estimate_and_not_if_only_counts_are(tmp_path):
    script = serve({
        1: lambda script, tag: script.sleep(SERVER, "futex", 5 * MS, tag=tag, quality="estimated"),
        2: lambda script, tag: script.row(SERVER, "user", 4 * MS, tag=tag, quality="estimated"),
        3: lambda script, tag: script.row(SERVER, "user", 3 * MS, tag=tag, quality="estimated",
                                          cycles=7)})
    script.columns.append("cycles")
    slow = report("explain", script.save(tmp_path / "run.csv"))["slow"]
    assert [entry["tag"] for entry in slow if "estimates" in str(entry["caveats"])] == ["1", "2"]


def test_a_request_that_outlasts_the_recording_has_a_lower_bound(tmp_path):
    script = serve({})
    script.row(SERVER, "user", 9 * MS, tag=99)
    request = report("explain", script.save(tmp_path / "run.csv"))["slow"][0]
    assert not request["complete"]
    assert "took at least 9.00 ms" in request["sentence"]


def test_without_tags_it_takes_syscalls_and_waits(tmp_path):
    script = serve({3: STALLS["syscall:futex"], 7: STALLS["preempted"]}, tag_of=lambda _: "")
    path = script.save(tmp_path / "run.csv")
    slow = report("explain", path)["slow"]
    assert [(entry["tag"], entry["cause"], entry["duration_ns"]) for entry in slow[:3]] == [
        (None, "syscall:futex", 6 * MS + 2 * US), (None, "preempted", 5 * MS),
        (None, "syscall:write", 12 * US)]
    assert {part["cause"]: part["time_ns"] for part in slow[0]["breakdown"]}["runq"] == MS
    assert {entry["name"] for entry in report("explain", path, "--name", "accept")["slow"]} == {
        "accept"}


def noisy_run(path, seed, factor, requests=3000):
    draw = random.Random(seed)

    def work(script, tag):
        script.row(SERVER, "user", round(factor * draw.lognormvariate(13, 0.25)), tag=tag)

    stalls = dict.fromkeys(range(1, requests + 1), work)
    return serve(stalls, usual_ns=US, requests=requests).save(path)


def test_compare_gates_on_a_regression(tmp_path):
    before = noisy_run(tmp_path / "before.csv", 1, 1)
    same = noisy_run(tmp_path / "same.csv", 2, 1)
    slower = noisy_run(tmp_path / "slower.csv", 3, 1.2)
    gate = ["--fail-if", "p99>+10%"]
    assert "No change stands out" in shimreport("compare", before, same, *gate).stdout
    assert "failed 'p99>+10%': requests p99" in shimreport(
        "compare", before, slower, *gate, status=1).stderr
    shimreport("compare", slower, before, *gate)

    changes = report("compare", before, slower, "--also-a", same)["changes"]
    assert {change["series"] for change in changes if change["verdict"] == "slower"} == {"requests"}
    median = changes[0]
    assert median["a_count"] == 6000
    assert 0 < median["low_percent"] < 19.5 < median["high_percent"]


def test_a_gate_with_too_little_to_judge_does_not_pass_a_regression(tmp_path):
    before = noisy_run(tmp_path / "before.csv", 1, 1, requests=10)
    slower = noisy_run(tmp_path / "slower.csv", 1, 2, requests=10)
    result = shimreport("compare", before, slower, "--fail-if", "p99>+10%", status=1)
    assert "cannot be judged" in result.stderr
