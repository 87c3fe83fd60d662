"""shimobserve --top, on a pseudo-terminal and into a pipe."""

import fcntl
import json
import os
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import time

import pytest

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="recording needs root")

CPU = str(max(os.sched_getaffinity(0)))
ENTER, LEAVE, HOME = "\033[?1049h\033[?25l", "\033[?25h\033[?1049l", "\033[H"
# A frame runs from the cursor's going home to the clearing of what is left below.
FRAME = re.compile(r"\033\[H(.*?)\033\[J", re.DOTALL)


class Screen:
    """shimobserve --top with a terminal of its own."""

    def __init__(self, *arguments):
        self.master, self.slave = os.openpty()
        self.resize(100, 40)
        self.mode_before = termios.tcgetattr(self.slave)
        self.seen = b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", "shimobserve", "--top", "--cpu", CPU, *arguments],
            stdin=self.slave, stdout=self.slave, stderr=self.slave,
            env={**os.environ, "TERM": "xterm"})

    def resize(self, columns, lines):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def read(self):
        while select.select([self.master], [], [], 0.05)[0]:
            self.seen += os.read(self.master, 65536)
        return self.seen.decode()

    def frame(self, wanted):
        """The lines of the first frame from now on that `wanted` accepts."""
        self.seen = self.seen[self.seen.rfind(HOME.encode()):] if self.seen else b""
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            for frame in FRAME.findall(self.read()):
                lines = re.split("\r+\n", frame.replace("\033[2K", ""))
                if wanted(lines):
                    return lines
        pytest.fail(f"no such frame came: {self.seen[-3000:]!r}")

    def ends_restored(self):
        deadline = time.monotonic() + 30
        while self.process.poll() is None and time.monotonic() < deadline:
            self.read()
        text = self.read()
        assert text.rfind(LEAVE) > text.rfind(ENTER)
        assert termios.tcgetattr(self.slave) == self.mode_before
        return self.process.returncode


@pytest.fixture
def screen():
    made = []

    def make(*arguments):
        made.append(Screen(*arguments))
        return made[-1]

    yield make
    for each in made:
        each.process.terminate()
        os.close(each.master)
        os.close(each.slave)
        each.process.wait()


def showing(text):
    return lambda lines: any(text in line for line in lines)


def test_it_draws_fits_pauses_and_quits(screen):
    # The name would clear the screen if it were not escaped.
    top = screen("--", "sh", "-c", r"printf '\033[2Jx' > /proc/self/comm; "
                                   "while :; do : < /dev/null; done")
    lines = top.frame(showing(r"\x1b[2Jx"))
    assert {"CPUs", "Tasks", "Syscalls"} <= set(lines)
    assert showing("openat")(lines)
    assert "\033" not in "".join(lines)
    assert len(lines) <= 40 and max(map(len, lines)) < 100
    assert not termios.tcgetattr(top.slave)[3] & termios.ECHO

    os.write(top.master, b" ")
    top.frame(showing("PAUSED"))
    top.resize(40, 12)
    assert showing("CPUs")(top.frame(lambda lines: len(lines) <= 12 and max(map(len, lines)) < 40))

    os.write(top.master, b"q")
    assert top.ends_restored() == 0


@pytest.mark.parametrize("ending", [b"\x03", b"\x1c", signal.SIGTERM], ids=["^C", "^\\", "TERM"])
def test_every_ending_restores_the_terminal(screen, ending):
    top = screen()
    top.frame(showing("Recording"))
    if isinstance(ending, bytes):
        os.write(top.master, ending)
    else:
        top.process.send_signal(ending)
    assert top.ends_restored() == 0


def test_an_error_is_printed_on_the_restored_terminal(screen):
    top = screen("--tags", "off", "--", "no-such-program")  # tags would put off the first frame
    assert top.ends_restored() == 1
    assert "cannot run" in top.read().rpartition(LEAVE)[2]


def frames_of(*arguments):
    return subprocess.run(["shimobserve", "--top", "--cpu", CPU, *arguments], capture_output=True,
                          text=True, timeout=60, check=True).stdout


# Sleeps and works briefly fifty times, and then computes for 200 ms.
VICTIM = """
import time
open("/proc/self/comm", "w").write("victim")
for _ in range(50):
    time.sleep(0.002)
until = time.thread_time() + 0.2
while time.thread_time() < until:
    sum(range(100_000))
time.sleep(0.002)
"""


def test_it_shows_only_the_target_and_its_stalls():
    loop = "printf bystander > /proc/self/comm; while :; do sleep 0.05; done"
    with subprocess.Popen(["taskset", "-c", CPU, "sh", "-c", loop]) as bystander:
        try:
            frames = frames_of("--", sys.executable, "-S", "-c", VICTIM)
        finally:
            bystander.kill()
    assert re.search(r"(?m)^  victim +\d+ +\d+ ", frames), frames
    assert not re.search(r"(?m)^  bystander ", frames), frames
    assert re.search(r"(?m)^  \d\d:\d\d:\d\d\.\d{3}  \d+ stalls? of .*\b[12]\d\d ms.* "
                     r"victim\[\d+\] was on the CPU in user code", frames), frames


def test_it_takes_filters_and_says_when_they_match_nothing():
    frames = frames_of("--name", "getppid", "--comm", "getppid_loop", "--comm", "getppid_lop", "--",
                       "sh", "-c", "exec getppid_loop 1000 0 > /dev/null")
    assert re.search(r"(?m)^Syscalls\n.*\n  getppid +1,000 .*\n\n", frames)
    assert "--comm 'getppid_lop' matches no task; did you mean 'getppid_loop'?" in frames


def test_into_a_pipe_the_frames_add_up_to_the_recording(tmp_path):
    recording = tmp_path / "run.shim"
    done = subprocess.run(["shimobserve", "--top", "--cpu", CPU, "-o", recording, "--", "sh", "-c",
                           "exec getppid_loop 30000 4000 > /dev/null"],
                          capture_output=True, text=True, timeout=60, check=True)
    assert "\033" not in done.stdout
    calls = re.findall(r"^  getppid +([\d,]+) ", done.stdout, re.MULTILINE)
    assert len(calls) >= 2
    target = re.search(r"Only pid (\d+)", done.stdout)[1]
    summary = subprocess.run(["shimreport", "summary", "--json", "--pid", target, recording],
                             capture_output=True, check=True).stdout
    recorded = {each["name"]: each["calls"] for each in json.loads(summary)["syscalls"]}
    assert sum(int(count.replace(",", "")) for count in calls) == recorded["getppid"] >= 30000
