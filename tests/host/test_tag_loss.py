"""Every tag is shown or counted as unseen, or else the recording says that it cannot tell."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import pytest

from support.paths import FIXTURES, SCRIPTS

pytestmark = pytest.mark.skipif(os.geteuid() != 0 or not {0, 1} <= os.sched_getaffinity(0),
                                reason="it takes root, and CPUs 0 and 1")

UNKNOWN = "unknown number of tags"
FEW_ROWS = ("--signals", "sched")


class Recording:
    def __init__(self, folder, *argv, prefix=()):
        self.path = folder / "tags.csv"
        done = subprocess.run([*prefix, "shimobserve", "--cpu", "1", "--observer-cpu", "0",
                               "--strict", "-o", self.path, *map(str, argv)],
                              capture_output=True, text=True, timeout=120, check=False)
        self.status, self.messages = done.returncode, done.stderr
        assert self.path.exists(), self.messages
        self.info = json.loads((folder / "tags.csv.json").read_text())
        rows = pd.read_csv(self.path, usecols=["duration_ns", "comm", "tag"])
        own = rows[rows.comm.str.startswith("tagged_", na=False)]
        self.held_ns = own.groupby("tag").duration_ns.sum()
        self.seen = len(self.held_ns)
        self.unseen = self.info["unseen_tags"]
        self.is_lower_bound = self.info.get("unseen_tags_is_lower_bound", False)

    def check_adds_up_to(self, tags):
        assert (self.seen + self.unseen, self.is_lower_bound) == (tags, False), self.messages
        if self.unseen:
            assert self.status == 1 and "passed unseen" in self.messages

    def check_says_unknown(self):
        assert self.is_lower_bound and self.status == 1 and UNKNOWN in self.messages
        assert any(UNKNOWN in warning for warning in self.info["warnings"])


def output_of(*argv, **options):
    return subprocess.run(argv, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def old_library(tmp_path_factory):
    """The start of a command line that runs a program with the first release's library."""
    library = tmp_path_factory.mktemp("tags") / "old.so"
    output_of("cc", "-O2", "-shared", "-fPIC", FIXTURES / "tag_library_0.1.c", "-o", library)
    return ("env", f"LD_PRELOAD={library}")


@contextmanager
def busy_task_on(cpu):
    with subprocess.Popen(["taskset", "-c", str(cpu), "sh", "-c", "echo; while :; do :; done"],
                          stdout=subprocess.PIPE) as task:
        try:
            task.stdout.readline()
            yield
        finally:
            task.kill()


@pytest.mark.parametrize("stop", [(), ("env", "STOP_PARENT_MS=2000")], ids=["running", "stopped"])
def test_the_tags_of_6000_short_lived_children_are_all_shown(tmp_path, stop):
    recording = Recording(tmp_path, *FEW_ROWS, "--", *stop, "tagged_forks", 4, 1500)
    recording.check_adds_up_to(6000)
    assert recording.seen == 6000


def test_tags_in_lost_rows_are_counted(tmp_path):
    recording = Recording(tmp_path, "--buffer", "256K", "--",
                          "env", "STOP_PARENT_MS=1", "tagged_forks", 4, 200)
    recording.check_adds_up_to(800)
    assert 0 < recording.seen < 800


def test_children_with_no_free_descriptor_are_shown(tmp_path):
    recording = Recording(tmp_path, *FEW_ROWS, "--", "tagged_forks", 4, 100, 3)
    recording.check_adds_up_to(400)
    assert recording.seen == 400


def test_a_recorder_with_few_descriptors_takes_in_a_burst(tmp_path):
    def limited(count):
        return ("prlimit", f"--nofile={count}")

    def can_start(count):
        return subprocess.run([*limited(count), "shimobserve", "--cpu", "1", *FEW_ROWS, "-o",
                               tmp_path / "trial.csv", "--", "true"],
                              capture_output=True, check=False).returncode == 0

    count = next(filter(can_start, range(16, 128, 4)))
    recording = Recording(tmp_path, *FEW_ROWS, "--", "env", "STOP_PARENT_MS=1",
                          "tagged_forks", 4, 100, prefix=limited(count + 2))
    recording.check_adds_up_to(400)
    assert recording.seen == 400


@pytest.mark.parametrize("argv", [
    pytest.param(("tagged_forks", 1, 20, 0), id="no descriptors at all"),
    # The kernel lets a user have only RLIMIT_NOFILE descriptors in unread messages.
    pytest.param(("env", "STOP_PARENT_MS=1", "tagged_forks", 1, 50, 8, 12345), id="in flight"),
    pytest.param(("unshare", "--net", "tagged_forks", 1, 50), id="another network namespace")])
def test_a_process_that_cannot_hand_over_its_tags_is_reported(tmp_path, argv):
    Recording(tmp_path, "--", *argv).check_says_unknown()


def test_the_old_library_still_works(tmp_path, old_library):
    recording = Recording(tmp_path, "--", *old_library, "tagged_forks", 4, 50)
    recording.check_adds_up_to(200)
    assert recording.seen == 200


@pytest.mark.parametrize("descriptors", [3, 4])
def test_the_old_library_without_descriptors_is_reported(tmp_path, old_library, descriptors):
    recording = Recording(tmp_path, "--", *old_library, "tagged_forks", 1, 20, descriptors)
    recording.check_says_unknown()


def test_a_full_accept_queue_is_reported_by_every_reader(tmp_path, old_library):
    # In a network namespace of its own, where a queue can be made short.
    short_queues = ("unshare", "--net", "sh", "-c",
                    'echo 50 >/proc/sys/net/core/somaxconn && exec "$@"', "sh")
    stopped = (*FEW_ROWS, "--", "env", "STOP_PARENT_MS=1")
    Recording(tmp_path, *stopped, "tagged_forks", 1, 150, prefix=short_queues).check_adds_up_to(150)
    Recording(tmp_path, *stopped, "tagged_forks", 1, 200, prefix=short_queues).check_says_unknown()
    recording = Recording(tmp_path, *stopped, *old_library, "tagged_forks", 1, 100,
                          prefix=short_queues)
    recording.check_says_unknown()
    assert recording.seen == 51

    converted = tmp_path / "tags.shim"
    output_of("shimreport", "convert", recording.path, "-o", converted)
    for report in ("summary", "explain"):
        assert f"Unseen: an {UNKNOWN}" in output_of("shimreport", report, converted)
        health = json.loads(output_of("shimreport", report, converted, "--json"))["health"]
        assert health["unseen_tags_is_lower_bound"] is True and health["unseen_tags"] == 0
    assert UNKNOWN in output_of(sys.executable, SCRIPTS / "analyze.py", recording.path,
                                cwd=tmp_path)


@pytest.mark.parametrize("mode", ["trace", "sample"])
def test_requests_are_seen_while_the_observers_cpu_is_busy(tmp_path, mode):
    with busy_task_on(0):
        recording = Recording(tmp_path, "--mode", mode, "--", "tagged_service", 3000, 50, 5, 100)
    recording.check_adds_up_to(3000)
    assert recording.seen >= 2970
    # The workload stalls these for 5 ms.
    assert {500, 1000, 1500, 2000, 2500} <= set(recording.held_ns.index)


def test_polling_that_is_forced_counts_what_it_misses_as_loss(tmp_path):
    with busy_task_on(0):
        recording = Recording(tmp_path, "--tags", "poll", "--", "tagged_service", 3000, 50, 0, 100)
    recording.check_adds_up_to(3000)
    assert recording.unseen > 0
