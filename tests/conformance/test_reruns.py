"""Scenarios that were run again because the kernel skipped a BPF hook: see scenarios/run.sh."""

import os
import shutil
import subprocess

import pytest

from conformance.machines import MACHINES, RUNNER
from support.paths import SOURCE

NEWEST = next(machine for machine in MACHINES if machine.name == "newest")
SKIPPED = "kernel skipped BPF hooks"


@pytest.mark.guest
@pytest.mark.kernels
def test_few_scenarios_are_run_again_and_only_for_a_reported_skip(runs, record_property):
    runs.wanted[NEWEST].update(NEWEST.thorough)
    assert runs.run_missing(NEWEST) is None
    discarded = {job: runs.get(NEWEST, job).discarded_runs() for job in NEWEST.thorough}
    counts = {job: len(folders) for job, folders in discarded.items() if folders}
    record_property("reruns", counts)
    print(f"figure: reruns = {counts}")
    for job, folders in discarded.items():
        for folder in folders:
            assert job.startswith("bpf/"), "the module skips no hook"
            assert (folder / "status").read_text() == "0\n", f"the scenario in {folder} failed"
            assert any(SKIPPED in file.read_text() for file in folder.glob("*.err"))
    # More would mean that a skip is the rule, and that the runs we judge are the lucky ones.
    on_bpf = sum(job.startswith("bpf/") for job in NEWEST.thorough)
    assert sum(counts.values()) <= on_bpf // 2, counts


@pytest.mark.parametrize("skips, reruns", [(0, 0), (2, 2), (9, 3)])
def test_the_runner_bounds_its_reruns_and_keeps_every_run(tmp_path, skips, reruns):
    shutil.copy(SOURCE / RUNNER, tmp_path)
    (tmp_path / "one.sh").write_text(f"""
        echo >>{tmp_path}/runs
        wc -l <{tmp_path}/runs >number
        [ "$(cat number)" -gt {skips} ] || echo {SKIPPED} >trace.err
        """)
    subprocess.run(["sh", tmp_path / "run.sh", tmp_path, "bpf/example"], check=True,
                   env={**os.environ, "RERUNS_AFTER_A_SKIP": "3"})
    kept = {file.parent.name: int(file.read_text()) for file in tmp_path.glob("bpf/*/number")}
    assert kept == {"example": reruns + 1,
                    **{f"example.skipped-{number}": number for number in range(1, reruns + 1)}}
