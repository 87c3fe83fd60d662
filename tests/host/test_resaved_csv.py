"""CSV that comes back from spreadsheets and editors, read by shimreport and by the scripts."""

import csv
import functools
import io
import shutil

import pandas as pd
import pytest

from support.paths import FIXTURES
from support.readers import READERS, Refused, by_shimreport

CLEAN = FIXTURES / "version1.csv"
TEXT = CLEAN.read_text()
HEADER, *ROWS = csv.reader(io.StringIO(TEXT))

pytestmark = pytest.mark.parametrize("reader", READERS)


@functools.cache
def clean_totals():
    return by_shimreport(CLEAN)[0]


def written(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


def edited(edit, *columns, rows=ROWS):
    return [[edit(cell) if name in columns and cell else cell for name, cell in zip(HEADER, row)]
            for row in rows]


def without(*columns):
    header, *rows = ([cell for name, cell in zip(HEADER, row) if name not in columns]
                     for row in [HEADER, *ROWS])
    return written(rows, header)


def sorted_by(column, **options):
    return sorted(ROWS, key=lambda row: int(row[HEADER.index(column)]), **options)


def scientific(cell):
    return f"{int(cell):.1E}"


def save(folder, contents, sidecar):
    path = folder / "resaved.csv"
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    if sidecar:
        shutil.copy(f"{CLEAN}.json", f"{path}.json")
    return path


SAME = {
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no last line end": TEXT[:-1],
    "semicolons": "sep=;\n" + written(delimiter=";"),
    "utf-16 and tabs": written(delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": TEXT.encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
    "windows-1252": TEXT.encode("cp1252"),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "reordered": written([row[::-1] for row in ROWS], HEADER[::-1]),
    "extra columns": written([["7", *row, 'a "b",\nc', "3"] for row in ROWS],
                             ["", *HEADER, "notes", "duration_us"]),
    "upper case": written(header=[name.upper() for name in HEADER]),
    "blank rows": written([[], *ROWS[:5], [""] * len(HEADER), *ROWS[5:], []]),
    "title": 'The "slow run, Monday\n\n' + TEXT,
    "header again": written([*ROWS[:5], HEADER, *ROWS[5:]]),
    "sorted by duration": written(sorted_by("duration_ns", reverse=True)),
    "sorted by cpu": written(sorted_by("cpu", reverse=True)),
    "digit groups": written(edited(lambda cell: f"{int(cell):,}", "start_ns", "duration_ns")),
    "pandas": pd.read_csv(CLEAN).to_csv(na_rep=""),
    "zeros for last digits": written(edited(lambda cell: cell[:-2] + "00", "start_ns",
                                            "call_start_ns")),
    "only offsets": without("start_ns"),
}


@pytest.mark.parametrize("sidecar", [True, False])
@pytest.mark.parametrize("form", SAME)
def test_same_totals_as_the_clean_file(reader, form, sidecar, tmp_path):
    totals, notes = reader(save(tmp_path, SAME[form], sidecar))
    assert totals == clean_totals()
    assert ("no sidecar" in notes) != sidecar


@pytest.mark.parametrize("sidecar", [True, False])
def test_rounded_timestamps_are_rebuilt_from_offsets(reader, sidecar, tmp_path):
    rows = edited(scientific, "start_ns", "call_start_ns", rows=sorted_by("duration_ns"))
    totals, notes = reader(save(tmp_path, written(rows), sidecar))
    assert totals == clean_totals()
    assert 'line 2: start_ns is "5.1E+12"' in notes and "rounded" in notes


def test_the_first_columns_alone_are_enough(reader, tmp_path):
    text = without("end_reason", "runq_ns", "waker_tid", "waker_cpu")
    totals, notes = reader(save(tmp_path, text, False))
    assert totals["tasks"] == clean_totals()["tasks"]
    latencies = {call["name"]: call["max_ns"] for call in totals["syscalls"]}
    # A loss comes before the next row of either task, and may hide more of getppid and write.
    assert latencies == {"read": 25512, "getppid": None, "write": None, "futex": None}
    assert "columns absent: end_reason" in notes and "order of the rows: end_reason" in notes


@pytest.mark.parametrize("sidecar", [True, False])
def test_rows_filtered_out_are_gaps(reader, sidecar, tmp_path):
    rows = [row for row in ROWS if row[HEADER.index("state")] != "idle"]
    totals, notes = reader(save(tmp_path, written(rows), sidecar))
    assert (totals["gaps"], totals["gap_ns"]) == (2, 20011 + 16001)
    assert "2 gaps of 36.0 us" in notes


@pytest.mark.parametrize("sidecar", [True, False])
def test_the_first_and_last_rows_filtered_out_are_gaps(reader, sidecar, tmp_path):
    totals, _ = reader(save(tmp_path, written(ROWS[2:-1]), sidecar))
    assert (totals["gaps"], totals["gap_ns"]) == (3, 1003 + 1201 + 6165)


@pytest.mark.parametrize("sidecar", [True, False])
@pytest.mark.parametrize("text, rows", [(TEXT[:-50], 18), (TEXT[:TEXT.rindex('""x')], 17)],
                         ids=["between cells", "in quotes"])
def test_a_cut_last_line_is_a_gap(reader, sidecar, text, rows, tmp_path):
    totals, notes = reader(save(tmp_path, text, sidecar))
    assert totals["rows"] == rows and totals["gaps"] >= 1
    assert f"line {rows + 2}, the last, is truncated" in notes


def test_a_cut_through_the_last_count_is_not_a_smaller_count(reader, tmp_path):
    text = written(ROWS[:4])[:-3]
    assert reader(save(tmp_path, text, True))[0]["rows"] == 3
    (tmp_path / "resaved.csv.json").unlink()
    assert "line 5 has no line end" in reader(tmp_path / "resaved.csv")[1]


SPOILED = {
    "rounded, without offsets": (
        written(edited(lambda cell: "", "offset_ns", rows=edited(scientific, "start_ns"))),
        r'line 2: start_ns is "5\.1E\+12", .*rounded'),
    "rounded counts": (written(edited(scientific, "cycles")), r"line 2: cycles .*rounded"),
    "no start": (TEXT.replace("5123456789012,", ",", 1), r"line 2: start_ns is empty"),
    "fraction": (TEXT.replace(",803,", ",0.803,"), r"line 4: duration_ns .*not a whole number"),
    "negative": (TEXT.replace(",803,", ",-803,"), r"line 4: duration_ns .*out of range"),
    "ambiguous": (written(delimiter=";").replace(";803;", ";8.000;"), r"line 4: .*ambiguous"),
    "unknown state": (TEXT.replace(",kernel,", ",asleep,"), r"line 6: state .*none of user"),
    "repeated row": (written([*ROWS, ROWS[2]]), r"line (4|21): .*overlaps"),
    "shifted cells": (TEXT.replace(",read,0,", ",re,ad,0,", 1), r"line 4: .*23 cells"),
    "no cpu": (without("cpu"), r"line 1: the header lacks cpu"),
    "two of a column": (TEXT.replace("runq_ns", "tid"), r"two columns are named tid"),
    "long line": (written([*ROWS[:2], ["x" * (1 << 20) + "x"]]), r"line 4: .*limit is 1 MiB"),
    "open quote": (written([row for row in ROWS if row[4] != "200"]).replace(",server", ',"s', 1),
                   r"line 2: a quote is never closed"),
    "another table": ("name,age\nx,1\n", r"not a recording"),
    "workbook": (b"PK\3\4....", r"workbook"),
    "empty": ("", r"is empty"),
}


@pytest.mark.parametrize("form", SPOILED)
def test_what_is_spoiled_is_refused_with_line_and_cause(reader, form, tmp_path):
    contents, message = SPOILED[form]
    with pytest.raises(Refused, match=message) as refusal:
        reader(save(tmp_path, contents, False))
    assert len(str(refusal.value).splitlines()) == 1
