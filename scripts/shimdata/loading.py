"""Opens a recording. shimreport first rewrites any file but a whole CSV as we wrote it."""

import contextlib
import json
import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from .csv_table import read_table
from .recording import FIELDS, Info, Recording
from .source import Source

NOT_AS_WRITTEN = (OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError)
MOST_SIDECAR_BYTES = 4 << 20


def load(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The rows of a CSV or .shim file. Warns of what is missing; read() tells more."""
    source = Source(path)
    recording = read_source(source)
    for line in recording.missing:
        warnings.warn(f"{source.name}: {line}", stacklevel=2)
    recording.rows.attrs.update(recording.info)
    return recording.rows


def read(path: str | os.PathLike[str]) -> Recording:
    """A CSV or .shim file, or "-" for standard input. Raises RecordingError."""
    return read_source(Source(path))


def read_source(source: Source) -> Recording:
    # shimreport repairs whatever is odd about a file, or says what is wrong with it.
    with contextlib.suppress(*NOT_AS_WRITTEN):
        if source.stream is None and (recording := _read_if_as_written(Path(source.path))):
            return recording
    with tempfile.TemporaryDirectory(prefix="shimdata-") as folder:
        copy = Path(folder, "copy.csv")
        health = source.ask("convert", "-o", str(copy))["health"]
        recording = _read_csv(copy)
    _restore_size(recording.info, source)
    recording.assumptions, recording.missing = health["assumed"], health["missing"]
    recording.cut = health["cut"]
    recording.gaps = _gaps(recording, at_the_ends=False)
    if recording.gaps.duration_ns.sum() < health["gap_ns"]:
        recording.gaps = _gaps(recording, at_the_ends=True)
    return recording


def _read_if_as_written(path: Path) -> Recording | None:
    info = _sidecar(path)
    if (info["version"], info["complete"], info["bytes"]) != (1, True, path.stat().st_size):
        return None
    recording = _read_csv(path)
    rows = recording.rows
    if set(FIELDS) - set(rows) or len(rows) != info["rows"] or (rows.end_reason == "").all():
        return None
    recording.gaps = _gaps(recording, at_the_ends=False)
    as_described = ((rows.start_ns - rows.offset_ns == info["start_ns"]).all()
                    and rows.cpu.isin(info["cpus"]).all() and (rows.duration_ns > 0).all())
    return recording if as_described and recording.gaps.empty else None


def _restore_size(info: Info, source: Source) -> None:
    """`rows` and `bytes` are to describe the file as it was recorded, and not its copy."""
    info.update(bytes=None, rows=info["rows"] if info["complete"] else None)
    with contextlib.suppress(*NOT_AS_WRITTEN):
        original = _sidecar(Path(source.path))
        if original["start_ns"] == info["start_ns"]:
            info.update(rows=original["rows"], bytes=original["bytes"])


def _sidecar(path: Path) -> Info:
    sidecar = Path(f"{path}.json")
    if not sidecar.is_file() or sidecar.stat().st_size > MOST_SIDECAR_BYTES:
        raise ValueError("no sidecar")
    return json.loads(sidecar.read_bytes())


def _read_csv(path: Path) -> Recording:
    info = _sidecar(path)
    rows = read_table(path, [column["name"] for column in info["columns"]])
    start = rows["start_ns"].to_numpy()
    end = start + rows["duration_ns"].to_numpy()
    if (np.diff(end) <= 0).any():
        rows = rows.take(np.lexsort((start, rows["cpu"].to_numpy(), end)))
        rows.index = pd.RangeIndex(len(rows))
    return Recording(rows, info)


def _gaps(recording: Recording, at_the_ends: bool) -> pd.DataFrame:
    """The time between each CPU's rows, which is negative where they overlap."""
    rows, info = recording.rows, recording.info
    start = rows.start_ns.to_numpy()
    end = start + rows.duration_ns.to_numpy()
    by_cpu = rows.groupby("cpu").indices
    gaps = [np.empty((0, 3), np.int64)]
    for cpu in info["cpus"]:
        own = by_cpu.get(cpu, np.empty(0, np.int64))
        begins = np.append(info["start_ns"], end[own])
        lengths = np.append(start[own], info["end_ns"]) - begins
        lengths[[0, -1]] = np.maximum(lengths[[0, -1]], 0) * at_the_ends
        found = np.flatnonzero(lengths)
        gaps.append(np.column_stack((np.full(len(found), cpu), begins[found], lengths[found])))
    return pd.DataFrame(np.concatenate(gaps), columns=["cpu", "start_ns", "duration_ns"]
                        ).sort_values("start_ns", kind="stable", ignore_index=True)
