"""--from and --to as times of day, and filters that match nothing."""

from datetime import datetime, timezone

import pytest

from support.scripted import HOG, IDLE, MS, ORIGIN_NS, SERVER, Script, report, shimreport

SECOND = 1000 * MS


def ten_seconds_from(tmp_path, *utc):
    script = Script()
    for _ in range(10):
        script.row(SERVER, "user", SECOND)
    epoch_ns = int(datetime(*utc, tzinfo=timezone.utc).timestamp()) * SECOND
    return script.save(tmp_path / "run.csv", wall_offset_ns=epoch_ns - ORIGIN_NS)


@pytest.fixture(autouse=True)
def central_europe(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")


def kept_ns(path, *window):
    return report("summary", path, *window)["cpus"][0]["time_ns"]


def test_times_as_logs_write_them(tmp_path):
    path = ten_seconds_from(tmp_path, 2026, 12, 25, 10, 23, 0)
    for text in ["11:23:01.256", "2026-12-25 11:23:01.256", "2026-12-25 11:23:01,256000",
                 "2026-12-25T10:23:01.256Z", "2026-12-25T05:23:01.256-05:00",
                 "2026-12-25 10:23:01.256 UTC", "2026-12-25 11:23:01.256 CET",
                 "25 Dec 2026 11:23:01.256", "Dec 25 11:23:01.256", "10:23:01.2560000001Z"]:
        assert kept_ns(path, "--to", text) == 1256 * MS, text
    for text in ["11:23:07", "2026/12/25 11:23:07", "[25/Dec/2026:15:53:07 +0530]"]:
        assert kept_ns(path, "--from", text) == 3 * SECOND, text
    assert kept_ns(path, "--from", "2s", "--to", "11:23:03") == SECOND


def test_a_window_across_midnight_and_the_new_year(tmp_path):
    path = ten_seconds_from(tmp_path, 2026, 12, 31, 22, 59, 55)
    assert kept_ns(path, "--from", "23:59:59", "--to", "00:00:02") == 3 * SECOND
    assert kept_ns(path, "--from", "Jan  1 00:00:01") == 4 * SECOND


@pytest.mark.parametrize("utc_hour", [0, 1])
def test_the_hour_that_repeats_when_summer_time_ends(tmp_path, utc_hour):
    path = ten_seconds_from(tmp_path, 2026, 10, 25, utc_hour, 30, 0)
    assert kept_ns(path, "--to", "2026-10-25 02:30:04") == 4 * SECOND


def test_a_time_outside_the_recording_gives_its_range(tmp_path):
    path = ten_seconds_from(tmp_path, 2026, 12, 25, 10, 23, 0)
    span = "outside the recording, which runs from 2026-12-25 11:23:00.000 to 11:23:10.000 CET"
    for window in (["--from", "10:23:01"], ["--from", "11:23:11"], ["--to", "12:23:01"],
                   ["--to", "2026-12-24 11:23:01"], ["--from", "10:23:01", "--to", "10:23:02"]):
        done = shimreport("summary", path, *window, status=1)
        assert span in done.stderr and done.stderr.count("\n") == 1 and not done.stdout
    overlapping = ["--from", "11:22:58", "--to", "11:23:02"]
    assert span in shimreport("summary", path, *overlapping).stderr
    assert kept_ns(path, *overlapping) == 2 * SECOND
    for window in (["--from", "11:23:05", "--to", "11:23:04"], ["--from", "25:00:00"],
                   ["--from", "2026-02-30 11:23:01"], ["--from", "11:23:01 PST"]):
        shimreport("summary", path, *window, status=2)


def test_why_leaves_out_the_files_that_do_not_hold_the_time(tmp_path):
    paths = []
    for minute in (22, 23, 24):
        (tmp_path / str(minute)).mkdir()
        paths.append(ten_seconds_from(tmp_path / str(minute), 2026, 12, 25, 10, minute, 0))
    done = shimreport("why", *paths, "--from", "11:23:01", "--to", "11:23:03")
    assert "2 rows over 2.00 s" in done.stdout and done.stderr.count("is left out") == 2
    shimreport("why", *paths, "--from", "11:25:01", status=1)


@pytest.fixture
def small(tmp_path):
    script = Script()
    script.call(SERVER, "syscall", MS, "write", tag=7, tag_name="lookup")
    script.row({"pid": 300, "tid": 300, "comm": "systemd-journal"}, "user", MS)
    script.row(HOG, "user", MS, end_reason="blocked")
    script.row(IDLE, "idle", 5 * MS, charged_tid=HOG["tid"])
    return script.save(tmp_path / "run.csv")


def test_a_time_of_day_needs_a_wall_clock(small):
    assert "no wall clock" in shimreport("summary", small, "--to", "11:23:01", status=1).stderr


def test_idle_time_charged_to_a_task_from_before_the_window_has_its_name(small):
    for only in ([], ["--comm", "hog"], ["--pid", "200"]):
        summary = report("summary", small, "--from", "4ms", *only)
        assert [(task["comm"], task["pid"], task["idle_ns"]) for task in summary["tasks"]] == [
            ("hog", 200, 4 * MS)]
        assert summary["idle"][0]["comm"] == "hog"


@pytest.mark.parametrize("command", ["summary", "explain", "why", "html", "compare"])
def test_every_command_says_that_a_filter_matches_nothing(small, tmp_path, command):
    more = {"html": ["-o", tmp_path / "run.html"], "compare": [small]}.get(command, [])
    said = shimreport(command, small, *more, "--comm", "sever").stderr
    assert said.count("--comm 'sever' matches no task; did you mean 'server'?") == (
        2 if command == "compare" else 1)
    assert "needs a task table" in shimreport(command, small, *more, "--cgroup", "/a",
                                              status=1).stderr


def test_what_a_filter_may_have_meant(small):
    for flags, words in [
            (["--comm", "systemd-journald"], "15 bytes of a name); did you mean 'systemd-journal'"),
            (["--pid", "101"], "a thread of process 100, so try --tid"),
            (["--tid", "100"], "a process, so try --pid"),
            (["--pid", "100,999"], "--pid 999 matches no task"),
            (["--name", "lokup"], "did you mean 'lookup'?"),
            (["--name", "hog"], "try --comm"),
            (["--comm", "hog", "--name", "write"], "no row passes the filter")]:
        assert words in shimreport("summary", small, *flags).stderr
    for flags in (["--pid", "100,200"], ["--name", "7"], ["--comm", "server", "--name", "write"]):
        assert shimreport("summary", small, *flags).stderr == ""
