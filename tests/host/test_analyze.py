"""scripts/analyze.py and its loader."""

import csv
import os
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest

from analyze import RecordingError, load, read
from shimdata import totals
from shimdata.charts import draw_ipc, draw_latencies
from shimdata.recording import FIELDS, QUALITIES, STATES
from shimdata.timeline import draw_timeline, share_by_slice
from support.paths import BIN, FIXTURES, SCRIPTS
from support.readers import by_scripts, by_shimreport
from support.scripted import HOG, IDLE, MS, NOBODY, SERVER, US, Script, report

ANALYZE = SCRIPTS / "analyze.py"


def run(*argv, **options):
    return subprocess.run(argv, capture_output=True, text=True, check=False, **options)


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    """Several chunks and blocks of sample rows, with reused tids, odd names and 64-bit numbers."""
    chance = random.Random(2015)
    names = ["a,b", 'say "x"', "two\nlines", "'=1+1", "\\xff", "NA", "123", "日本", "x" * 40]
    path = tmp_path_factory.mktemp("varied") / "varied.csv"
    start = origin = 10 ** 16 + 1
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, [*FIELDS, "samples", "cpc", "cycles", "app.level"])
        writer.writeheader()
        for number in range(40_000):
            state, tid = chance.choice(STATES), chance.choice([None, 11, 12, 13])
            duration = chance.randrange(1, 1 << chance.randrange(1, 20))
            row = {"pid": tid and 100 + number // 15_000, "tid": tid, "comm": chance.choice(names)}
            if state == "idle":
                row = {"pid": 0, "tid": 0, "comm": "idle", "charged_tid": tid}
            elif state == "lost":
                row = {"lost_events": chance.randrange(100)}
            writer.writerow({
                **row, "start_ns": start, "duration_ns": duration, "offset_ns": start - origin,
                "cpu": 5, "state": state, "detail": chance.choice(names), "samples": 1 + number,
                "resumed": chance.randrange(2), "quality": chance.choice(QUALITIES),
                "tag": chance.choice([None, chance.getrandbits(64)]),
                "cpc": chance.choice([None, "0.9901"]), "app.level": chance.randrange(-9, 9),
                "cycles": chance.choice([None, chance.getrandbits(48)])})
            start += duration
    subprocess.run([BIN / "shimreport", "convert", path, "-o", path.with_suffix(".shim")],
                   check=True, capture_output=True)
    return path


def test_totals_are_those_worked_out_by_hand():
    found, notes = by_scripts(FIXTURES / "version1.shim")
    server = next(task for task in found["tasks"] if task["tid"] == 101)
    assert server["user_ns"] == 1201 + 2003 + 6165
    assert server["syscall_ns"] == 803 + 701 + 3109
    assert (server["idle_ns"], server["interrupted_ns"], server["calls"]) == (20011, 907, 2)
    assert server["counters"]["cycles"] == 3600 + 2400 + 2100 + 6000 + 3300 + 9300
    assert server["idle_counters"] == {"cycles": 300, "instructions": 100}
    read_call = next(call for call in found["syscalls"] if call["name"] == "read")
    assert (read_call["calls"], read_call["max_ns"]) == (1, 26012 + 701 - 1201)
    assert (found["lost"], notes) == (12, "")


def test_both_formats_load_alike(varied):
    for path in (FIXTURES / "version1.csv", varied):
        assert load(path).equals(load(path.with_suffix(".shim")))
    with varied.open(newline="") as file:
        tags = [int(row["tag"] or 0) for row in csv.DictReader(file)]
    assert load(varied).tag.fillna(0).tolist() == tags


def test_totals_equal_shimreports(varied):
    for path in (FIXTURES / "version1.shim", varied, varied.with_suffix(".shim")):
        assert by_scripts(path)[0] == by_shimreport(path)[0]


def test_a_damaged_shim_file_gives_its_good_chunks(varied, tmp_path):
    data = bytearray(varied.with_suffix(".shim").read_bytes())
    data[5000] ^= 1
    path = tmp_path / "damaged.shim"
    path.write_bytes(data[:-10])
    with pytest.warns(UserWarning) as warned:
        assert len(load(path)) == 40_000 - 32_768
    for words in ("checksum is wrong", "truncated inside a chunk", "1 gap", "did not end in order"):
        assert any(words in str(warning.message) for warning in warned)
    assert by_scripts(path)[0] == by_shimreport(path)[0]


def test_the_code_that_reads_files_stays_small():
    modules = {path.stem: path.read_text() for path in (SCRIPTS / "shimdata").glob("*.py")}
    readers = {name for name, text in modules.items()
               if any(call in text for call in ("open(", "read_bytes", "read_text", "read_csv"))}
    assert readers == {"csv_table", "loading", "source"}
    assert sum(modules[name].count("\n") for name in [*readers, "recording"]) < 300


@pytest.fixture
def installed(tmp_path):
    """Runs a copy of the scripts, laid out as installed, with nothing on PATH."""
    folder = tmp_path / "share/shimobserve"
    shutil.copytree(SCRIPTS / "shimdata", folder / "shimdata")
    shutil.copy(ANALYZE, folder)
    return lambda path, **env: run(sys.executable, folder / "analyze.py", path, "--no-pictures",
                                   env={"PATH": "/nowhere", **env})


def test_only_a_csv_as_we_wrote_it_opens_without_shimreport(installed):
    done = installed(FIXTURES / "version1.csv")
    assert done.returncode == 0 and "By task" in done.stdout
    assert "Stalls were not looked for" in done.stdout
    done = installed(FIXTURES / "version1.shim")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "version1.shim needs shimreport" in done.stderr
    assert installed(FIXTURES / "version1.shim", PATH=str(BIN)).returncode == 0


def test_the_installed_scripts_find_the_shimreport_of_their_prefix(installed, tmp_path):
    (tmp_path / "bin").symlink_to(BIN)
    assert installed(FIXTURES / "version1.shim").returncode == 0


@pytest.mark.parametrize("before, after, outcome", [
    (",803,", ",801,", "1 gap of 2 ns"), (",803,", ",809,", "overlaps"),
    (",803,", ",8.3,", "not a whole number"), (",kernel,", ",asleep,", "none of user")])
def test_an_edit_that_keeps_the_size_is_noticed(before, after, outcome, tmp_path):
    path = tmp_path / "edited.csv"
    path.write_text((FIXTURES / "version1.csv").read_text().replace(before, after))
    shutil.copy(FIXTURES / "version1.csv.json", f"{path}.json")
    try:
        said = " ".join(read(path).missing)
    except RecordingError as error:
        said = str(error)
    assert outcome in said


@pytest.mark.parametrize("name", ["version1.csv", "version1.shim"])
@pytest.mark.parametrize("command", ['cat "$1" | "$0" - $2', '"$0" <(cat "$1") $2'])
def test_a_pipe_is_read_like_its_file(command, name):
    done = run("bash", "-c", command, ANALYZE, FIXTURES / name, "--no-pictures")
    assert done.returncode == 0 and "19 rows over 40.0 us" in done.stdout


def test_a_call_before_a_gap_has_no_latency_in_either_tool(tmp_path):
    script = Script()
    script.row(SERVER, "user", US)
    script.row(SERVER, "syscall", US, "read", call_start_ns=script.now())
    script.clocks[0] += 8 * MS
    script.row(SERVER, "user", US)
    path = script.save(tmp_path / "gap.csv", basic=True)
    assert totals.latencies(read(path)).empty
    assert [call["max_ns"] for call in report("summary", path)["syscalls"]] == [None]


def test_a_tid_that_comes_back_after_its_exit_is_another_task(tmp_path):
    script = Script()
    script.row(HOG, "user", 925 * MS, end_reason="exited")
    script.row(IDLE, "idle", 7 * MS, charged_tid=HOG["tid"])
    script.row({**HOG, "comm": "newcomer"}, "user", MS)
    path = script.save(tmp_path / "reused.csv")
    assert totals.by_task(read(path))[["comm", "cpu_ns", "idle_ns"]].values.tolist() == [
        ["hog", 925 * MS, 7 * MS], ["newcomer", MS, 0]]
    assert by_scripts(path)[0] == by_shimreport(path)[0]


def test_without_a_task_table_an_exec_shows_by_its_change_of_name(tmp_path):
    script = Script()
    script.row(HOG, "user", 200 * MS)
    script.row({**HOG, "comm": "renamed"}, "user", MS)
    script.call({**HOG, "comm": "true"}, "syscall", US, "execve")
    path = script.save(tmp_path / "exec.csv")
    assert totals.by_task(read(path))[["comm", "cpu_ns"]].values.tolist() == [
        ["renamed", 201 * MS], ["true", US]]
    assert by_scripts(path)[0] == by_shimreport(path)[0]


def wide_recording(path, cpus):
    """CPU 0 loses a moment, and the last CPU is in a syscall. The others compute, and then idle."""
    script = Script()
    for cpu in range(cpus):
        task = {"pid": 100, "tid": 100 + cpu, "comm": "worker"}
        script.row(task, "syscall" if cpu == cpus - 1 else "user", MS, cpu=cpu)
        script.row(NOBODY if cpu == 0 else IDLE, "lost" if cpu == 0 else "idle", 10, cpu=cpu)
        script.row(IDLE, "idle", MS - 10, cpu=cpu)
    return read(script.save(path))


@pytest.mark.parametrize("cpus", [256, 4096])
def test_the_timeline_of_many_cpus_has_about_as_many_parts_as_that_of_four(cpus, tmp_path):
    few, many = (draw_timeline(wide_recording(tmp_path / "wide.csv", count)) for count in (4, cpus))
    assert len(many.findobj()) < 2 * len(few.findobj())
    assert many.get_figheight() < 15


def test_a_thin_lane_shows_its_main_state_and_any_loss(tmp_path):
    top = draw_timeline(wide_recording(tmp_path / "wide.csv", 256)).axes[0]
    pixels = top.images[0].get_array()
    colours = [bytes(pixels[place].tolist()).hex()
               for place in ((0, 0), (-1, 0), (-1, -1), (0, 500), (-1, 500))]
    assert colours == ["0072b2", "e69f00", "e4e4e4", "000000", "e4e4e4"]
    assert [name.get_text() for name in top.get_yticklabels()][:2] == ["CPU 0", "CPU 16"]


def test_no_name_can_reorder_a_table_or_a_label(tmp_path):
    name = "\u202e\u2067\x9b$\\x$"
    script = Script(["cycles", "instructions"])
    script.call({**SERVER, "comm": name}, "syscall", MS, name, cycles=2, instructions=1)
    path = script.save(tmp_path / "\u202e.csv")
    done = run(ANALYZE, path, "--no-pictures")
    assert done.stdout.isascii() and "\\xe2\\x80\\xae\\xe2\\x81\\xa7\\xc2\\x9b$" in done.stdout
    for draw in (draw_timeline, draw_latencies, draw_ipc):
        figure = draw(read(path))
        figure.savefig(tmp_path / "picture.png", dpi=20)
        labels = "".join(part.get_text() for part in figure.findobj() if hasattr(part, "get_text"))
        assert "\\xe2\\x80\\xae" in labels and not set(labels) & set(name[:3])


def test_a_slice_of_the_timeline_shows_its_exact_share():
    shares = share_by_slice(np.array([0, 12, 15]), np.array([5, 13, 35]), np.arange(0., 41, 10))
    assert shares.tolist() == [0.5, 0.6, 1.0, 0.5]


def test_prints_loss_first_and_draws_three_pictures_under_a_python_without_pandas(tmp_path):
    bare = tmp_path / "python3"
    bare.symlink_to(sys.executable)
    assert run(bare, "-S", "-c", "import pandas").returncode != 0
    done = run(bare, "-S", ANALYZE, FIXTURES / "version1.csv", "-o", tmp_path / "pictures",
               env={**os.environ, "LC_ALL": "C"})
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Lost: 12 events")
    for words in ("By task", "By syscall", "Idle, by", "IPC", "1.09"):
        assert words in done.stdout
    for name in ("timeline", "latency", "ipc"):
        assert (tmp_path / f"pictures/version1-{name}.png").read_bytes().startswith(b"\x89PNG")


def test_says_why_a_picture_is_not_drawn_and_keeps_names_inert(tmp_path):
    path = tmp_path / "plain.csv"
    path.write_text("start_ns,duration_ns,cpu,pid,tid,comm,state\n1,5,0,7,7,\x1b[2J$\\x$,running\n")
    (tmp_path / "plain-ipc.png").write_text("from an earlier recording")
    done = run(ANALYZE, path)
    assert done.returncode == 0, done.stderr
    assert "\\x1b[2J" in done.stdout and "\x1b" not in done.stdout
    assert "the syscall signal was off" in done.stderr
    assert "--events cycles,instructions" in done.stderr
    assert [picture.name for picture in tmp_path.glob("*.png")] == ["plain-timeline.png"]


def test_a_recording_without_rows_is_no_failure(tmp_path):
    path = tmp_path / "none.csv"
    path.write_text(",".join(FIELDS) + "\n")
    assert read(path).rows.empty
    done = run(ANALYZE, path)
    assert done.returncode == 0 and "there are no rows" in done.stderr


def test_a_missing_file_gets_one_line(tmp_path):
    done = run(ANALYZE, tmp_path / "absent.csv")
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1 and "No such file" in done.stderr


@pytest.mark.parametrize("mode, name", [("trace", "real.shim"), ("sample", "real.csv")])
def test_a_real_recording_gives_the_same_totals_in_both_readers(mode, name, tmp_path):
    path = tmp_path / name
    done = run("shimobserve", "--cpu", "all", "--mode", mode, "--events", "page-faults", "-o", path,
               "--", "getppid_loop", "5000")
    assert done.returncode == 0, done.stderr
    found, notes = by_scripts(path)
    assert found == by_shimreport(path)[0]
    assert notes == "" and "getppid_loop" in [task["comm"] for task in found["tasks"]]
