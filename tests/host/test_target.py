"""What a recording says of its target beyond the rows, and shimobserve --why."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path
from subprocess import PIPE

import pandas as pd
import pytest

from support.counting import run
from support.recorder import CPU, OTHER_CPU, has_hooks, needs_two_cpus, running, wait_until

MS = 1_000_000


class Service:
    """The stuck_threads workload, pinned to CPU."""

    def __init__(self, process):
        self.process = process
        self.tids = {}
        while "ready" not in self.tids:
            name, value = process.stdout.readline().split("=")
            self.tids[name] = int(value)
        self.pid = self.tids.pop("ready")
        wait_until(lambda: Path(f"/proc/{self.pid}/syscall").read_text() != "running\n")

    def order(self, letter):
        """Gives the time at which it was done, unless it has exited."""
        self.process.stdin.write(letter)
        self.process.stdin.flush()
        return int(self.process.stdout.readline().partition("=")[2] or 0)


@pytest.fixture
def service(request):
    elsewhere = getattr(request, "param", CPU)
    with running("taskset", "-c", CPU, "stuck_threads", elsewhere, stdin=PIPE, stdout=PIPE,
                 text=True) as process:
        yield Service(process)


@contextlib.contextmanager
def recording(path, *arguments):
    """Yields the recorder once it has written rows. Afterwards it has ended, and has `messages`."""
    with running("shimobserve", "-o", path, *arguments, stderr=PIPE, text=True) as recorder:
        # A row is written when it ends, and an idle CPU may end none.
        wait_until(lambda: run("taskset", "-c", CPU, "true") and path.exists()
                   and path.read_bytes().count(b"\n") > 1)
        time.sleep(0.1)
        yield recorder
        recorder.terminate()
        recorder.messages = recorder.communicate(timeout=30)[1]


def annotations(path, kind):
    side_file = Path(f"{path}.annotations.csv")
    if not side_file.exists():
        return {}
    table = pd.read_csv(side_file)
    table = table[table.kind == kind]
    assert table.tid.is_unique
    return {row.tid: row for row in table.itertuples()}


def sidecar(path):
    return json.loads(Path(f"{path}.json").read_text())


@pytest.mark.parametrize("flags", [[], ["--cpu", "all"], ["--signals", "sched"]])
def test_a_thread_that_was_blocked_before_the_recording_is_named_with_its_call(service, tmp_path,
                                                                               flags):
    path = tmp_path / "a.csv"
    with recording(path, "--pid", service.pid, "--strict", *flags) as recorder:
        ordered_ns = time.monotonic_ns()
        done_ns = service.order("w")
    assert recorder.returncode == 0, recorder.messages
    blocked, tids = annotations(path, "blocked"), service.tids
    assert {tid: row.detail for tid, row in blocked.items()} == {
        service.pid: "read", tids["reader"]: "read", tids["locked"]: "futex", tids["woken"]: "read",
        tids["elsewhere"]: "read"}
    ends = {tid: row.start_ns + row.duration_ns for tid, row in blocked.items()}
    assert ordered_ns < ends[service.pid] < ends[tids["woken"]] < done_ns
    assert done_ns < ends[tids["locked"]] <= sidecar(path)["end_ns"]
    assert all(sidecar(path)["start_ns"] <= row.start_ns < ordered_ns for row in blocked.values())


def test_a_stopped_process_is_blocked_until_it_is_continued(service, tmp_path):
    path = tmp_path / "a.csv"
    service.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, service.pid, os.WSTOPPED)
    with recording(path, "--pid", service.pid):
        continued_ns = time.monotonic_ns()
        service.process.send_signal(signal.SIGCONT)
        done_ns = service.order("w")
    blocked = annotations(path, "blocked")
    assert [row.detail for row in blocked.values()] == ["stopped"] * 5
    assert all(continued_ns < row.start_ns + row.duration_ns < done_ns for row in blocked.values())


@needs_two_cpus
@pytest.mark.parametrize("service", [OTHER_CPU], indirect=True)
@pytest.mark.parametrize("orders", ["e", "eh"])
def test_a_thread_that_ran_elsewhere_is_unobserved_and_not_blocked(service, tmp_path, orders):
    path = tmp_path / "a.csv"
    with recording(path, "--pid", service.pid, "--cpu", CPU, "--strict") as recorder:
        for order in orders:
            service.order(order)
    tid = service.tids["elsewhere"]
    assert tid not in annotations(path, "blocked")
    unobserved = annotations(path, "unobserved")
    assert list(unobserved) == [tid]
    # Time that a hypervisor steals is in the rows of its second round, and not in its CPU time.
    assert (19 if orders == "e" else 0) * MS <= unobserved[tid].amount_ns < 25 * MS
    # Leaving that CPU out was the user's choice.
    assert recorder.returncode == 0 and "not observed" in recorder.messages


@needs_two_cpus
@pytest.mark.parametrize("service", [OTHER_CPU], indirect=True)
@pytest.mark.parametrize("order", ["a", "v"], ids=["exits there", "comes back"])
def test_a_target_that_leaves_its_cpu_is_loss(service, tmp_path, order):
    path = tmp_path / "a.csv"
    os.sched_setaffinity(service.tids["elsewhere"], {CPU})
    with recording(path, "--pid", service.pid, "--strict") as recorder:
        service.order(order)
    assert sidecar(path)["cpus"] == [CPU]
    assert list(annotations(path, "unobserved")) == [service.pid]
    assert recorder.returncode == 1
    assert any("not observed" in warning for warning in sidecar(path)["warnings"])
    assert "nothing lost" not in run("shimreport", "summary", path).stdout


@needs_two_cpus
def test_a_child_that_lives_and_dies_out_of_sight_is_counted(tmp_path):
    path = tmp_path / "a.csv"
    done = run("shimobserve", "--cpu", CPU, "--strict", "-o", path, "--", "taskset", "-c",
               OTHER_CPU, "sh", "-c", "getppid_loop 100; echo $$")
    facts = done.stdout.split()
    assert done.returncode == 1
    assert set(annotations(path, "unobserved")) == {int(facts[0][4:]), int(facts[-1])}


@needs_two_cpus
def test_a_command_that_was_left_unpinned_gets_a_warning_and_no_failure():
    done = run("shimobserve", "--cpu", CPU, "--no-pin", "--strict", "-o", "/dev/null", "--",
               "taskset", "-c", OTHER_CPU, "true")
    assert done.returncode == 0 and "not observed" in done.stderr


@pytest.mark.parametrize("mode", ["trace", pytest.param("sample", marks=needs_two_cpus)])
def test_threads_forks_and_execs_in_sight_raise_no_alarm(tmp_path, mode):
    path = tmp_path / "a.csv"
    script = "for i in $(seq 50); do env env true | cat; done; echo | thread_crowd 100 5; sleep 0.2"
    done = run("shimobserve", "--cpu", CPU, "--mode", mode, "-o", path, "--", "sh", "-c", script)
    assert done.returncode == 0 and "not observed" not in done.stderr
    assert not annotations(path, "unobserved") and not annotations(path, "blocked")


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_why_prints_what_shimreport_why_does_and_moves_the_commands_output(tmp_path, form):
    path = tmp_path / "a.shim"
    done = run("shimobserve", "--why", *form, "-o", path, "--", "sh", "-c",
               "grep Cpus_allowed_list /proc/self/status; exit 3")
    assert done.returncode == 3
    assert done.stdout == run("shimreport", "why", path, *form).stdout
    assert run("grep", "Cpus_allowed_list", "/proc/self/status").stdout in done.stderr
    assert "does not show wake-ups" not in done.stdout


def test_a_parent_that_waits_in_vfork_is_not_frozen(tmp_path):
    path = tmp_path / "run.csv"
    done = run("shimobserve", "--why", "--source", "bpf", "-o", path, "--", "sh", "-c",
               "echo $$ >\"$0\"; for _ in 1 2 3 4 5; do /bin/true; done", tmp_path / "pid")
    assert done.returncode == 0, done.stderr
    wakeups = pd.read_csv(f"{path}.wakeups.csv")
    sleeps = set(wakeups[wakeups.tid == int((tmp_path / "pid").read_text())].sleep)
    assert "uninterruptible" in sleeps and "frozen" not in sleeps


def test_why_answers_after_ctrl_c_and_leaves_no_file(service, tmp_path):
    with running("shimobserve", "--why", "--source", "bpf", "--pid", service.pid, stdout=PIPE,
                 stderr=PIPE, text=True, cwd=tmp_path,
                 env={**os.environ, "TMPDIR": str(tmp_path)}) as recorder:
        online = Path("/sys/devices/system/cpu/online").read_text().strip()
        assert f"CPU {online} " in recorder.stderr.readline()
        assert any("recording for 10s" in line for line in recorder.stderr)
        assert has_hooks(recorder.pid)
        time.sleep(0.3)
        recorder.send_signal(signal.SIGINT)
        answer = recorder.communicate(timeout=8)[0]
    assert recorder.returncode == 0
    assert "futex" in answer and str(service.tids["locked"]) in answer
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments, status, words", [
    ("--why", 2, "needs a target"),
    ("--why --top -- true", 2, "--top"),
    ("--why --mode sample -- true", 2, "sample"),
    ("--why -o /dev/null -- true", 2, "regular file"),
    ("--why -o - -- true", 2, "regular file"),
    ("--why --pid 4194305", 1, "no process"),
    ("--cgroup no/such/group", 1, "cgroup"),
    ("--cgroup / --pid 1", 2, "--pid"),
    ("--cgroup / -- true", 2, "give one"),
])
def test_a_bad_target_gets_one_line(arguments, status, words):
    done = run("shimobserve", *arguments.split())
    assert done.returncode == status
    assert words in done.stderr and done.stderr.count("\n") == 1
