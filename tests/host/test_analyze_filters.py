"""analyze.py's tasks, filters, windows and stalls, on a recording whose answers are known."""

import csv
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from shimdata import RecordingError, read, select, totals
from shimdata.timeline import draw_timeline
from support.paths import FIXTURES, SCRIPTS
from support.scripted import IDLE, MS, ORIGIN_NS, US, Script, report, shimreport

CONTAINER = "ab12" * 16
SHELL = {"task_id": 1, "pid": 100, "tid": 100, "comm": "sh"}
SERVER = {"task_id": 2, "pid": 100, "tid": 100, "comm": "server"}
HOG = {"task_id": 3, "pid": 200, "tid": 200, "comm": "hog"}
NEWCOMER = {"task_id": 4, "pid": 200, "tid": 200, "comm": "hog"}
SLEEPER = {"task_id": 5, "pid": 300, "tid": 301, "comm": "sleeper"}
ENTRIES = [
    {**SHELL, "in_target": 1, "cgroup": "/web"},
    {**SERVER, "in_target": 1, "cgroup": "/web/inner", "command_line": "server --port 1"},
    {**SERVER, "in_target": 1, "title": "server: idle"},
    {**HOG, "cgroup": f"/system.slice/docker-{CONTAINER}.scope"},
    {**NEWCOMER, "cgroup": "/website"},
    {**SLEEPER, "cgroup": "/"},
]
NOON_NS = 1_800_014_400 * 10 ** 9  # 12:00:00 UTC


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The target execs and serves 200 requests, of which two wait 30 ms each behind a hog."""
    script = Script(["task_id"])
    script.row(IDLE, "idle", 3 * MS, "futex", charged_tid=SLEEPER["tid"])
    script.row(SHELL, "user", 5 * MS)
    stalls = []
    for request in range(200):
        script.row(SERVER, "user", 100 * US, end_reason="preempted" * (request in (50, 150)))
        if request in (50, 150):
            stalls.append(script.now())
            script.row(HOG, "user", 30 * MS, end_reason="preempted")
            script.row(SERVER, "user", 10 * US, runq_ns=30 * MS)
        script.sleep(SERVER, "epoll_wait", MS)
    script.row(HOG, "user", 7 * MS, cpu=1, end_reason="preempted")
    script.row(NEWCOMER, "user", script.now() - script.now(1), cpu=1)
    path = script.save(tmp_path_factory.mktemp("planted") / "planted.csv", has_tasks=True,
                       tables=[{"name": "tasks", "entries": len(ENTRIES)},
                               {"name": "annotations", "entries": 2}],
                       target={"pid": 100, "cgroup": ""}, wall_offset_ns=NOON_NS - ORIGIN_NS)
    with Path(f"{path}.tasks.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["time_ns", "offset_ns", *SHELL, "in_target", "title",
                                       "command_line", "cgroup"], lineterminator="\n")
        writer.writeheader()
        writer.writerows({"time_ns": ORIGIN_NS, "offset_ns": 0, "in_target": 0, **entry}
                         for entry in ENTRIES)
    Path(f"{path}.annotations.csv").write_text(
        "start_ns,duration_ns,offset_ns,kind,cpu,tid,amount_ns\n"
        f"{ORIGIN_NS},{2 * MS},0,unobserved,,100,{MS}\n{ORIGIN_NS},{2 * MS},0,nmi,1,,\n")
    for suffix in (".shim", ".whole.csv"):
        shimreport("convert", path, "-o", path.with_suffix(suffix))
    return path.with_suffix(".whole.csv"), path.with_suffix(".shim"), stalls


def analyze(*arguments, status=0):
    done = subprocess.run([SCRIPTS / "analyze.py", *arguments], capture_output=True, text=True,
                          env={**os.environ, "TZ": "UTC"}, check=False)
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.parametrize("form", [0, 1], ids=["csv", "shim"])
def test_an_exec_and_a_reused_pid_are_separate_tasks(planted, form):
    recording = read(planted[form])
    tasks = totals.by_task(recording).set_index("task_id")
    assert tasks.cpu_ns.to_dict() == {1: 5 * MS, 2: 200 * 102 * US + 20 * US, 3: 67 * MS,
                                      4: 281_420 * US, 5: 0}
    assert tasks.idle_ns.to_dict() == {1: 0, 2: 200 * MS, 3: 0, 4: 0, 5: 3 * MS}
    assert tasks.loc[5, ["pid", "tid", "comm"]].tolist() == [300, 301, "sleeper"]
    assert recording.tasks.loc[2, ["title", "command_line", "cgroup"]].tolist() == [
        "server: idle", "server --port 1", "/web/inner"]


def test_a_task_table_that_is_gone_is_reported(planted, tmp_path):
    for suffix in ("", ".json", ".annotations.csv"):
        shutil.copy(f"{planted[0]}{suffix}", tmp_path)
    recording = read(tmp_path / planted[0].name)
    assert recording.tasks.empty and "tasks.csv" in " ".join(recording.missing)
    assert totals.by_task(recording).cpu_ns.tolist() == [
        task["cpu_ns"] for task in report("summary", tmp_path / planted[0].name)["tasks"]]


@pytest.mark.parametrize("flag, value, task_ids", [
    ("pid", 100, {1, 2}), ("tid", 301, {5}), ("comm", "server", {2}), ("cpu", 1, {3, 4}),
    ("cgroup", "/web", {1, 2}), ("cgroup", "/sys/fs/cgroup/web/inner/", {2}),
    ("cgroup", CONTAINER[:12], {3}), ("cgroup", "/", {1, 2, 3, 4, 5})])
def test_a_filter_gives_shimreports_totals(planted, flag, value, task_ids):
    recording = select(read(planted[0]), **{f"{flag}s": [value]})
    theirs = report("summary", planted[0], f"--{flag}", value)
    assert set(totals.by_task(recording).task_id) == task_ids
    for table, ours, keys in (
            ("tasks", totals.by_task(recording), ["tid", "comm", "cpu_ns", "idle_ns", "calls"]),
            ("syscalls", totals.by_call(recording), ["name", "calls", "cpu_ns", "max_ns"])):
        assert sorted(ours[keys].values.tolist()) == sorted(
            [row[key] for key in keys] for row in theirs[table])


def test_the_target_is_named_and_its_stalls_come_before_the_tables(planted):
    finding, = report("why", planted[1])["findings"]
    assert (finding["culprit"]["comm"], finding["count"]) == ("hog", 2)
    head, stalls, tasks, *_ = analyze(planted[1], "--target", "--no-pictures").stdout.split("\n\n")
    assert "Target: process 100 and its descendants." in head
    assert head.startswith("Not observed: the target also ran for 1.00 ms")
    assert "1. " in stalls and "hog[200]" in stalls
    assert "server: idle" in tasks and "hog" not in tasks


def test_stalls_are_marked_where_they_were_and_the_targets_lanes_come_first(planted):
    findings = report("why", planted[0])["findings"]
    _, stalls, tasks, _ = draw_timeline(read(planted[0]), findings=findings).axes
    marks = [mark.get_extents() for mark in stalls.collections[0].get_paths()]
    assert [mark.x0 for mark in marks] == pytest.approx(
        [(start - ORIGIN_NS) / MS for start in planted[2]], abs=0.2)
    assert [mark.width for mark in marks] == pytest.approx([30, 30], abs=0.2)
    assert [name.get_text() for name in tasks.get_yticklabels()] == [
        "server [100]", "sh [100]", "hog [200]", "hog [200]"]


def test_times_of_day_choose_the_window_that_offsets_do(planted, tmp_path):
    pictures = []
    for begin, end in (("12:00:00.150", "12:00:00.250"), ("150ms", "0.25s")):
        done = analyze(planted[0], "--json", "--from", begin, "--to", end, "-o", tmp_path)
        finding, = json.loads(done.stdout)["findings"]
        assert finding["count"] == 1
        pictures.append((tmp_path / "planted.whole-timeline.png").read_bytes())
    assert pictures[0] == pictures[1]
    assert "outside the recording" in analyze(planted[0], "--from", "13:00", status=1).stderr


def test_a_filter_that_matches_nothing_says_so(planted, tmp_path):
    done = analyze(planted[0], "--comm", "sever", "-o", tmp_path)
    assert "--comm 'sever' matches no task; did you mean 'server'" in done.stderr
    assert "No timeline: no row passes the filter" in done.stderr


@pytest.mark.parametrize("wanted", [{"target": True}, {"cgroups": ["/"]}])
def test_a_recording_without_a_task_table_has_no_target_and_no_cgroups(wanted):
    with pytest.raises(RecordingError, match="needs a task table"):
        select(read(FIXTURES / "version1.csv"), **wanted)
