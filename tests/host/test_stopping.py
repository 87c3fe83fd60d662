"""The recorder stops whatever its output does, and names a lack of descriptors or memory."""

import fcntl
import io
import os
import re
import resource
import signal
import subprocess
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pandas as pd
import pytest

from support.counting import run, with_descriptor_limit
from support.paths import FIXTURES
from support.recorder import CPU, has_hooks, running, wait_until

OBSERVE = ["shimobserve", "--source", "bpf", "--cpu", CPU]
ENDLESS = ["--", "getppid_loop", 10**9, 1000]
# The promise is one second. The rest is for a machine that is busy with other tests.
DETACH_SECONDS = 3


def wait_until_blocked_in(process, *names):
    wchan = Path(f"/proc/{process.pid}/wchan")
    wait_until(lambda: any(name in wchan.read_text() for name in names))


def full_pipe():
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    return open(reader, "rb"), open(writer, "wb")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_recorder_whose_pipe_nobody_reads(number):
    with running(*OBSERVE, *ENDLESS, stdout=PIPE, stderr=PIPE, text=True) as recorder:
        wait_until_blocked_in(recorder, "pipe_write")
        assert has_hooks(recorder.pid)
        recorder.send_signal(number)
        wait_until(lambda: not has_hooks(recorder.pid), DETACH_SECONDS)
        assert recorder.wait(10) == 1
        # The command shares this pipe, so its end shows that the command was ended too.
        assert "truncated" in recorder.stderr.read().splitlines()[-1]


def test_a_duration_ends_a_recorder_whose_standard_error_is_blocked(tmp_path):
    reader, writer = full_pipe()
    with reader, writer, running(*OBSERVE, "--duration", "100ms", "-o", tmp_path / "a.csv",
                                 stderr=writer) as recorder:
        wait_until_blocked_in(recorder, "pipe_write")
        wait_until(lambda: not has_hooks(recorder.pid), DETACH_SECONDS)
        assert recorder.wait(15) == 1


def test_a_signal_ends_a_recorder_whose_fifo_has_no_reader(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with running(*OBSERVE, "-o", tmp_path / "fifo", stderr=PIPE, text=True) as recorder:
        wait_until_blocked_in(recorder, "wait_for_partner", "fifo_open")
        assert not has_hooks(recorder.pid)
        recorder.terminate()
        assert recorder.wait(10) == 1
        assert "output" in recorder.stderr.read()


@pytest.mark.parametrize("mode", ["trace", "sample"])
def test_a_late_and_slow_reader_gets_everything_though_the_hooks_are_gone(mode):
    with running(*OBSERVE, "--mode", mode, "--", "getppid_loop", 5000, 100, stdout=PIPE,
                 stderr=PIPE) as recorder:
        wait_until_blocked_in(recorder, "pipe_write")
        wait_until(lambda: not has_hooks(recorder.pid))
        recorder.terminate()
        text = b""
        for _ in range(5 if mode == "trace" else 0):  # for longer than it waits for no reader
            text += os.read(recorder.stdout.fileno(), 8192)
            time.sleep(0.5)
        text += recorder.stdout.read()
        messages = recorder.stderr.read().decode()
        assert recorder.wait() == 0, messages
    rows = pd.read_csv(io.BytesIO(text))
    own = rows[rows.tid == int(re.search(r"tid=(\d+)", messages)[1])]
    assert own.end_reason.eq("exited").sum() == 1
    if mode == "trace":
        assert (own.detail.eq("getppid") & own.resumed.eq(0)).sum() == 5000


def test_a_signal_detaches_while_a_write_hangs_on_a_frozen_file_system(tmp_path):
    image, folder = tmp_path / "image", tmp_path / "disk"
    folder.mkdir()
    if (run("mkfs.ext4", "-q", image, "64M").returncode != 0
            or run("mount", "-o", "loop", image, folder).returncode != 0):
        pytest.skip("this machine cannot mount an ext4 image")
    try:
        with running(*OBSERVE, "-o", folder / "a.shim", *ENDLESS, stderr=DEVNULL) as recorder:
            wait_until(lambda: (folder / "a.shim").exists() and (folder / "a.shim").stat().st_size)
            subprocess.run(["fsfreeze", "--freeze", folder], check=True)
            try:
                wait_until_blocked_in(recorder, "percpu_rwsem", "sb_start_write")
                recorder.terminate()
                wait_until(lambda: not has_hooks(recorder.pid), DETACH_SECONDS)
            finally:
                subprocess.run(["fsfreeze", "--unfreeze", folder], check=True)
            assert recorder.wait(10) == 128 + signal.SIGTERM  # the command's
        assert "Missing" not in run("shimreport", "summary", folder / "a.shim").stdout
    finally:
        run("umount", "--lazy", folder)


@pytest.mark.parametrize("closed", [">&- 2>&-", "<&- >&- 2>&-", "2>&-"])
def test_closed_standard_descriptors_leave_outputs_whole(tmp_path, closed):
    script = f"""
        shimobserve --cpu {CPU} -o a.csv -- sh -c '[ ! -e /proc/$$/fd/2 ]' {closed}
        head -c -20 a.csv >truncated.csv
        shimreport convert truncated.csv -o b.csv {closed}
        shimreport html truncated.csv -o c.html {closed}"""
    assert run("sh", "-ec", script, cwd=tmp_path).returncode == 0
    for name, start in [("a.csv", b"start_ns,"), ("b.csv", b"start_ns,"), ("c.html", b"<!")]:
        contents = (tmp_path / name).read_bytes()
        assert contents.startswith(start) and b"\0" not in contents
        assert not re.search(rb"shim(observe|report): (warning|tracing|wrote)", contents)


def test_a_closed_standard_output_is_an_error_for_a_tool_that_needs_it():
    for command in (f"shimobserve --cpu {CPU} -- true",
                    f"shimreport summary {FIXTURES}/version1.csv"):
        done = run("sh", "-c", f"{command} >&-")
        assert done.returncode == 1 and "standard output" in done.stderr


def test_the_recorder_raises_its_descriptor_limit_and_the_command_gets_the_original():
    done = run(*OBSERVE, "--strict", "-e", "page-faults", "-o", "/dev/null", "--", "sh", "-c",
               "ulimit -n", preexec_fn=with_descriptor_limit(16))
    assert (done.returncode, done.stdout) == (0, "16\n"), done.stderr


# Without the capability, a hard limit holds for root too.
UNRAISABLE = ["setpriv", "--bounding-set", "-sys_resource"]
TOOLS = {
    "shimobserve": [*OBSERVE, "-e", "page-faults", "--buffer", "1M", "-o", "/dev/null",
                    "--", "true"],
    "shimreport": ["shimreport", "summary", FIXTURES / "version1.shim"],
    "shimstat": ["shimstat", "-e", "page-faults", "--", "true"],
}


@pytest.mark.parametrize("tool", TOOLS)
def test_too_few_descriptors_are_named_with_a_limit_that_works(tool):
    limit, refusals = 5, 0
    while (done := run(*UNRAISABLE, *TOOLS[tool],
                       preexec_fn=with_descriptor_limit(limit, limit))).returncode != 0:
        advice = re.fullmatch(rf"{tool}: too few file descriptors.* (\d+) with ulimit -n\n",
                              done.stderr)
        assert advice and refusals < 2, done.stderr
        limit, refusals = int(advice[1]), refusals + 1
    assert refusals > 0 and "warning" not in done.stderr


@pytest.mark.parametrize("tool", ["shimobserve", "shimreport"])
def test_too_little_memory_is_named(tool, tmp_path):
    command, refusals = TOOLS[tool], 0
    if tool == "shimreport":
        run(*OBSERVE, "-o", tmp_path / "a.shim", "--", "getppid_loop", 50_000)
        command = ["shimreport", "html", tmp_path / "a.shim", "-o", "/dev/null"]
    for kilobytes in (int(1000 * 1.15**step) for step in range(60)):
        limit = (kilobytes * 1024,) * 2
        done = run(*command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, limit))
        if done.returncode == 0:
            break
        if f"{tool}: " in done.stderr and "shared libraries" not in done.stderr:
            assert re.search("memory.*ulimit -d", done.stderr.splitlines()[-1]), done.stderr
            assert done.returncode == 1
            refusals += 1
    assert done.returncode == 0 and refusals > 0
