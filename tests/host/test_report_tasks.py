"""Reports on recordings that have a task table: lives, cgroups, titles and command lines."""

import csv
import os
import subprocess

import pytest

from support.scripted import IDLE, MS, ORIGIN_NS, Script, report, shimreport

CONTAINER = "3f4e8a" + "0" * 58
POD = f"/kubepods.slice/kubepods-pod1.slice/cri-containerd-{CONTAINER}.scope"
SECRET = "--password=hunter2"
TASK_COLUMNS = ["time_ns", "task_id", "pid", "tid", "birth_ns", "comm", "title", "command_line",
                "cgroup"]


def save_table(path, columns, entries):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(entries)


@pytest.fixture
def recording(tmp_path):
    script = Script(["task_id"])
    entries = []

    def born(pid, comm, cgroup, tid=None, **fields):
        task = {"task_id": len(entries) + 1, "pid": pid, "tid": tid or pid, "comm": comm}
        entries.append({**task, "time_ns": script.now(), "birth_ns": script.now(),
                        "cgroup": cgroup, **fields})
        return task

    hog = born(200, "hog", "/batch/a")
    script.row(hog, "user", 900 * MS, end_reason="exited")
    script.row(IDLE, "idle", 10 * MS, charged_tid=200)
    script.row(born(200, "sh", "/batch/ab"), "user", 200 * MS)
    script.row(born(200, "sh", "/batch/ab", command_line=f"sh {SECRET}"), "user", 30 * MS)
    script.row(born(200, "pool", "/batch/ab", tid=201), "user", 5 * MS)
    backend = born(300, "postgres", "/batch", title="postgres: alice shop SELECT")
    script.row(backend, "user", 7 * MS)
    entries.append({**entries[-1], "time_ns": script.now(), "cgroup": POD})
    script.row(backend, "user", 60 * MS)
    path = script.save(tmp_path / "run.csv")
    save_table(f"{path}.tasks.csv", TASK_COLUMNS, entries)
    return path


def times(rows, key):
    return [(row[key], row["cpu_ns"] // MS) for row in rows]


def test_a_reused_pid_and_an_exec_are_lines_of_their_own(recording):
    summary = report("summary", recording)
    assert times(summary["tasks"], "comm") == [
        ("hog", 900), ("sh", 200), ("postgres", 67), ("sh", 30), ("pool", 5)]
    assert times(summary["processes"], "threads") == [(1, 900), (1, 200), (1, 67), (2, 35)]
    assert summary["tasks"][0]["idle_ns"] == 10 * MS
    [task] = report("summary", recording, "--from", "901ms", "--to", "902ms")["tasks"]
    assert (task["comm"], task["cgroup"], task["idle_ns"]) == ("hog", "/batch/a", MS)


def test_a_moved_task_counts_in_each_cgroup_for_its_time_there(recording):
    cgroups = report("summary", recording, "--by", "cgroups")["cgroups"]
    assert times(cgroups, "cgroup") == [
        ("/batch/a", 900), ("/batch/ab", 235), (POD, 60), ("/batch", 7)]
    assert [row["container"] for row in cgroups] == [None, None, CONTAINER, None]
    assert f"  {CONTAINER[:12]}  " in shimreport("summary", recording, "--by", "cgroup").stdout


def test_the_cgroup_filter(recording):
    for wanted, expected_ms in [("/batch/a", 900), ("/batch", 1142), ("/", 1202), ("3f4e8a", 60),
                                (CONTAINER, 60), ("/sys/fs/cgroup/batch/", 1142)]:
        tasks = report("summary", recording, "--cgroup", wanted)["tasks"]
        assert sum(task["cpu_ns"] for task in tasks) == expected_ms * MS, wanted
    said = shimreport("summary", recording, "--cgroup", "/bacth/ab").stderr
    assert "--cgroup '/bacth/ab' matches no task; did you mean '/batch/ab'" in said


def test_cgroups_need_a_task_table(recording):
    os.remove(f"{recording}.tasks.csv")
    assert "needs a task table" in shimreport("summary", recording, "--by", "cgroups",
                                              status=1).stderr


def test_the_terminal_shows_titles_and_json_keeps_comm(recording):
    text = shimreport("summary", recording).stdout
    assert "postgres: alice shop SELECT" in text and SECRET not in text
    for form in ("--json", "--csv"):
        plain = shimreport("summary", recording, form).stdout
        assert "postgres" in plain and "alice" not in plain and SECRET not in plain
        asked = shimreport("summary", recording, form, "--command-lines").stdout
        assert "alice" in asked and SECRET in asked


def test_a_perfetto_trace_has_command_lines_only_on_request(recording, tmp_path):
    for flags in ([], ["--command-lines"]):
        shimreport("convert", recording, "-o", tmp_path / "run.pftrace", *flags)
        trace = (tmp_path / "run.pftrace").read_bytes()
        assert b"/batch/ab" in trace
        assert (SECRET.encode() in trace, b"alice" in trace) == (bool(flags), bool(flags))


@pytest.mark.parametrize("name", ["copy.csv", "copy.shim"])
def test_a_copy_keeps_command_lines_unless_told_not_to(recording, tmp_path, name):
    for flags in ([], ["--no-command-lines"]):
        shimreport("convert", recording, "-o", tmp_path / name, *flags)
        tasks = shimreport("summary", tmp_path / name, "--csv", "--command-lines").stdout
        assert POD in tasks and (SECRET in tasks, "alice" in tasks) == (not flags, not flags)


def test_time_that_the_target_ran_unobserved_comes_first(recording):
    save_table(f"{recording}.annotations.csv",
               ["start_ns", "duration_ns", "kind", "tid", "amount_ns"],
               [{"start_ns": ORIGIN_NS, "duration_ns": 1000 * MS, "kind": "unobserved", "tid": 300,
                 "amount_ns": 400 * MS}])
    text = shimreport("summary", recording).stdout
    assert text.startswith("Not observed: the target also ran for 400 ms")
    assert "nothing lost" not in text
    assert report("summary", recording, "--to", "250ms")["health"]["unobserved_ns"] == 100 * MS


def test_evidence_that_the_kernel_does_not_offer_is_named(tmp_path):
    script = Script()
    script.row(IDLE, "idle", MS)
    text = shimreport("summary", script.save(tmp_path / "run.csv", unavailable=["stolen time"]))
    assert "Not available on this kernel: stolen time." in text.stdout
    assert "wakeup" not in text.stdout and "delay" not in text.stdout


def peak_bytes(path, *flags):
    """/usr/bin/time's figure. A child of this large process would start with our own peak."""
    done = subprocess.run(["/usr/bin/time", "-f", "%M", "shimreport", "summary", path, *flags],
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True)
    return 1024 * int(done.stderr.split()[-1])


def test_summary_takes_under_1_kb_a_task(tmp_path):
    def churn(count):
        script = Script()
        for pid in range(1000, 1000 + count):
            task = {"pid": pid, "tid": pid, "comm": f"job{pid}"}
            script.call(task, "syscall", pid, "read", runq_ns=pid, waker_tid=pid - 1, waker_cpu=0)
            script.row(task, "user", pid, end_reason="exited")
            script.row(IDLE, "idle", pid, charged_tid=pid)
        shimreport("convert", script.save(tmp_path / "run.csv"), "-o", tmp_path / f"{count}.shim")
        return tmp_path / f"{count}.shim"

    few, many = churn(10_000), churn(40_000)
    for flags in ([], ["--json", "--by", "tasks"], ["--csv"]):
        assert (peak_bytes(many, *flags) - peak_bytes(few, *flags)) / 30_000 < 1000, flags
