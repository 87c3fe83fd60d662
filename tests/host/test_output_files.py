"""An output is never damaged in silence, and is replaced only by a run that succeeds."""

import contextlib
import os
import resource
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from support.paths import FIXTURES
from support.scripted import report, shimreport

RECORDING = FIXTURES / "version2.shim"
FORMATS = pytest.mark.parametrize("name", ["run.csv", "run.shim"])
OBSERVE = ["shimobserve", "--cpu", "0", "--signals", "sched"]
NOBODY = 65534


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextlib.contextmanager
def recording_to(path: Path) -> Iterator["subprocess.Popen[str]"]:
    """A recorder that has begun its file, and ends when its standard input is closed."""
    with subprocess.Popen([*OBSERVE, "-o", path, "--", "cat"], stdin=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True) as recorder:
        while not (path.exists() and path.stat().st_size):
            assert recorder.poll() is None, recorder.communicate()[1]
            time.sleep(0.01)
        yield recorder


@FORMATS
def test_a_second_writer_is_refused(name: str, tmp_path: Path) -> None:
    path = tmp_path / name
    with recording_to(path) as first:
        for command in ([*OBSERVE, "-o", path, "--", "true"],
                        ["shimreport", "convert", RECORDING, "-o", path]):
            second = subprocess.run([*map(str, command)], capture_output=True, text=True,
                                    check=False)
            assert second.returncode == 1 and "another process is writing it" in second.stderr
        first.communicate(timeout=60)
    assert first.returncode == 0
    health = report("summary", path)["health"]
    assert health["rows"] > 0 and health["missing"] == health["assumed"] == []


def replace(path: Path) -> None:
    path.with_name("other").write_text("somebody else's")
    path.with_name("other").rename(path)


@FORMATS
@pytest.mark.parametrize("fate, act", [("deleted", Path.unlink), ("replaced", replace)])
def test_a_file_that_disappears_is_a_failure_and_is_rescued(
        name: str, fate: str, act: Callable[[Path], None], tmp_path: Path) -> None:
    path = tmp_path / name
    with recording_to(path) as recorder:
        act(path)
        errors = recorder.communicate(timeout=60)[1]
    assert recorder.returncode == 1
    assert f"was {fate}" in errors and f"saved in {path}.rescued" in errors
    health = report("summary", f"{path}.rescued")["health"]
    assert health["gaps"] == 0 and health["assumed"] == []
    assert path.read_text() == "somebody else's" if fate == "replaced" else not path.exists()


@FORMATS
def test_a_file_that_is_truncated_is_a_failure(name: str, tmp_path: Path) -> None:
    path = tmp_path / name
    with recording_to(path) as recorder:
        os.truncate(path, 0)
        errors = recorder.communicate(timeout=60)[1]
    assert recorder.returncode == 1 and "has truncated it" in errors


def small_files() -> None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))


@pytest.mark.parametrize("tool, name", [("convert", "keep.csv"), ("convert", "keep.shim"),
                                        ("convert", "keep.pftrace"), ("html", "keep.html")])
def test_a_failed_report_leaves_the_earlier_output(tool: str, name: str, tmp_path: Path) -> None:
    shimreport(tool, RECORDING, "-o", tmp_path / name)
    before = contents(tmp_path)
    command = ["shimreport", tool, str(FIXTURES / "version1.shim"), "-o", str(tmp_path / name)]
    for window, limit in ((["--from", "100s"], None), ([], small_files)):
        failed = subprocess.run(command + window, preexec_fn=limit, capture_output=True,
                                check=False)
        assert failed.returncode == 1, failed.stderr
        assert contents(tmp_path) == before


def test_a_failed_shimstat_leaves_the_earlier_output(tmp_path: Path) -> None:
    (tmp_path / "keep").write_text("earlier")
    failed = subprocess.run(
        ["shimstat", "--events", "task-clock", "-o", tmp_path / "keep", "--", "true"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
        capture_output=True, check=False)
    assert failed.returncode == 1
    assert contents(tmp_path) == {"keep": b"earlier"}


def test_a_replaced_file_keeps_its_link_and_mode_and_loses_stale_tables(tmp_path: Path) -> None:
    (tmp_path / "real").touch(0o640)
    (tmp_path / "a.csv").symlink_to("real")
    shimreport("convert", RECORDING, "-o", tmp_path / "a.csv")
    shimreport("convert", FIXTURES / "version1.shim", "-o", tmp_path / "a.csv")
    assert sorted(contents(tmp_path)) == ["a.csv", "a.csv.json", "real"]
    assert (tmp_path / "real").read_bytes() == (FIXTURES / "version1.csv").read_bytes()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o640


def test_convert_does_not_overwrite_a_part_of_its_input(tmp_path: Path) -> None:
    shimreport("convert", RECORDING, "-o", tmp_path / "a.csv")
    shutil.copy(FIXTURES / "version1.csv", tmp_path / "b.csv.tasks.csv")
    for source, target in (("a.csv", "a.csv.tasks.csv"), ("b.csv.tasks.csv", "b.csv")):
        refusal = shimreport("convert", tmp_path / source, "-o", tmp_path / target, status=2)
        assert "would overwrite the recording" in refusal.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_under_sudo_new_outputs_belong_to_the_caller(tmp_path: Path) -> None:
    (tmp_path / "roots.shim").touch()
    as_sudo = {**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
    for command in ([*OBSERVE, "-o", "run.csv", "--", "true"],
                    ["shimreport", "convert", str(RECORDING), "-o", "copy.csv"],
                    ["shimreport", "convert", str(RECORDING), "-o", "roots.shim"],
                    ["shimreport", "html", str(RECORDING), "-o", "page.html"]):
        subprocess.run(command, cwd=tmp_path, env=as_sudo, check=True, capture_output=True)
    owners = {path.name: (path.stat().st_uid, path.stat().st_gid) for path in tmp_path.iterdir()}
    assert owners.pop("roots.shim") == (0, 0)
    assert {"run.csv.json", "copy.csv.tasks.csv"} < set(owners)
    assert set(owners.values()) == {(NOBODY, NOBODY)}
