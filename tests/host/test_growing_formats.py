"""A later release's files: grown_recorder has one more column, table, annotation and kind of sleep.

It differs from this release only in the model's headers: see tests/unit/formats/grown.
"""

import csv
import subprocess
from pathlib import Path

import pytest

from support.paths import FIXTURES
from support.scripted import report, shimreport

ORIGINAL = FIXTURES / "version2.csv"


def table(path: Path | str) -> list[dict[str, str]]:
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(params=["grown.csv", "grown.shim"])
def grown(request: pytest.FixtureRequest, tmp_path: Path) -> Path:
    path: Path = tmp_path / request.param
    subprocess.run(["grown_recorder", ORIGINAL, path], check=True)
    return path


def test_the_later_release_reads_back_what_it_added(grown: Path, tmp_path: Path) -> None:
    again = tmp_path / "again.csv"
    subprocess.run(["grown_recorder", grown, again], check=True)
    assert [row["depth"] for row in table(again)] == [
        str(int(row["duration_ns"]) % 7) for row in table(ORIGINAL)]
    assert [lock["path"] for lock in table(f"{again}.locks.csv")] == ["/run/a.lock"]
    assert [entry["sleep"] for entry in table(f"{again}.wakeups.csv")].count("parked") == 1
    assert [entry["kind"] for entry in table(f"{again}.annotations.csv")].count("frozen") == 1


def test_this_release_reads_the_rest(grown: Path, tmp_path: Path) -> None:
    rest = tmp_path / "rest.csv"
    health = report("convert", grown, "-o", rest)["health"]
    for suffix in ("", ".tasks.csv", ".annotations.csv"):
        assert table(f"{rest}{suffix}") == table(f"{ORIGINAL}{suffix}")
    wakeups = table(f"{rest}.wakeups.csv")
    assert [entry["sleep"] for entry in wakeups if entry["tid"] == "4242"] == [""]
    assert [entry for entry in wakeups if entry["tid"] != "4242"] == table(
        f"{ORIGINAL}.wakeups.csv")

    assert health["missing"] == []
    for unknown in ("depth", "table locks", "parked", "frozen"):
        assert unknown in "\n".join(health["assumed"])
    shimreport("summary", grown)
