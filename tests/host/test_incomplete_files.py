"""What a file lacks is neither made up, nor counted twice, nor forgotten by a copy."""

import shutil
from pathlib import Path
from typing import Any

import pytest

from support.paths import FIXTURES
from support.scripted import report, shimreport

CASES = FIXTURES / "resaved"
# trimmed.csv lacks the first row and the last of each CPU, and so covers this much less.
TRIMMED_NS = 1201 + 1003 + 4462 + 6165


def health_of(*arguments: object) -> Any:
    return report("summary", *arguments)["health"]


def converted(source: Path, target: Path, *window: str) -> Path:
    shimreport("convert", source, "-o", target, *window)
    return target


@pytest.mark.parametrize("first, second", [("a.shim", "b.csv"), ("a.csv", "b.shim")])
def test_gaps_travel_through_every_conversion(first: str, second: str, tmp_path: Path) -> None:
    path = CASES / "trimmed.csv"
    for name in (first, second):
        path = converted(path, tmp_path / name)
        health = health_of(path)
        assert (health["gaps"], health["gap_ns"]) == (4, TRIMMED_NS)
        assert health["missing"].count(
            "in the file that this was made from, 4 of 19 rows are missing") == 1


def test_a_copy_of_a_window_has_the_gaps_within_it(tmp_path: Path) -> None:
    start = health_of(converted(CASES / "trimmed.csv", tmp_path / "a.shim", "--from", "1us", "--to",
                                "20us"))
    assert (start["gaps"], start["gap_ns"]) == (2, 201 + 3)
    inside = health_of(converted(CASES / "gap.csv", tmp_path / "b.shim", "--from", "8ms"))
    assert (inside["gaps"], inside["gap_ns"]) == (1, 2000)


@pytest.mark.parametrize("name", ["copy.csv", "copy.shim"])
def test_a_copy_of_a_truncated_file_says_so(name: str, tmp_path: Path) -> None:
    source = tmp_path / "short.csv"
    source.write_bytes((FIXTURES / "version1.csv").read_bytes()[:-50])
    health = health_of(converted(source, tmp_path / name))
    assert health["cut"] and (health["gaps"], health["gap_ns"]) == (1, 6165)


@pytest.mark.parametrize("name", ["copy.csv", "copy.shim"])
def test_a_copy_of_a_damaged_file_says_so(name: str, tmp_path: Path) -> None:
    damaged = bytearray((FIXTURES / "version2.shim").read_bytes())
    damaged[damaged.index(b"\x89SHIM", 1) + 60] ^= 1
    source = tmp_path / "damaged.shim"
    source.write_bytes(damaged)
    health = health_of(converted(source, tmp_path / name))
    assert (health["damaged_chunks"], health["gaps"], health["gap_ns"]) == (1, 2, 2 * 40_000)
    assert "entries of the table tasks are missing" in "\n".join(health["missing"])


def test_a_call_that_ends_at_a_gap_has_no_latency(tmp_path: Path) -> None:
    for path in (CASES / "gap.csv", converted(CASES / "gap.csv", tmp_path / "a.shim")):
        summary = report("summary", path)
        assert [(call["name"], call["calls"], call["max_ns"]) for call in summary["syscalls"]] == [
            ("read", 1, None)]
        assert summary["health"]["gap_ns"] == 8_000_000


def test_two_windows_share_one_loss() -> None:
    before = health_of(CASES / "lost-row.csv", "--to", "6ms")
    after = health_of(CASES / "lost-row.csv", "--from", "6ms")
    assert (before["lost"], after["lost"]) == (500, 500)


@pytest.mark.parametrize("name, column", [("text-column.csv", "label1"),
                                          ("number-column.csv", "install")])
def test_a_column_of_the_users_own_is_no_counter(name: str, column: str, tmp_path: Path) -> None:
    summary = report("summary", CASES / name)
    clean = report("summary", shutil.copy(FIXTURES / "version1.csv", tmp_path))
    assert summary["tasks"] == clean["tasks"]
    assert list(summary["tasks"][0]["counters"]) == ["cycles", "instructions"]
    assert f"columns ignored: {column}" in summary["health"]["assumed"]
