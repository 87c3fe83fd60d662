"""What a user learns from one tool holds for the others: flags, units and messages."""

import subprocess

import pytest

from support.paths import FIXTURES, SCRIPTS

RECORDING = FIXTURES / "version1.csv"
OBSERVE = ["shimobserve", "--cpu", "0"]
SUMMARY = ["shimreport", "summary", RECORDING]
ANALYZE = [SCRIPTS / "analyze.py", RECORDING, "--no-pictures"]


def refusal(*command):
    """The one line of a usage error, without the tool's name."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    return done.stderr.split(": ", 1)[1]


@pytest.mark.parametrize("mistake, tools, words", [
    ("--duration 5", [OBSERVE, ["shimstat", "--pid", "1"], ["shimnuma"]], "and a unit"),
    ("--from 5", [SUMMARY, ANALYZE], "and a unit"),
    ("--from 2m --to 119s", [SUMMARY, ANALYZE], "is not after"),
    ("--from 25:61", [SUMMARY, ANALYZE], "not a time of day"),
    ("--tid 7,x", [SUMMARY, ANALYZE], "not an id"),
    ("--cpu 3-1", [SUMMARY, ANALYZE], "not a list of CPUs"),
    ("--rows 0", [SUMMARY, ANALYZE], "1 or more"),
    ("--pid -3", [OBSERVE, ["shimstat"]], "not a process id"),
    ("--pid 1 -- true", [OBSERVE, ["shimstat"]], "give one"),
    ("true", [OBSERVE, ["shimstat"]], "put -- before"),
    ("--json --csv", [["shimstat", "--pid", "1"], SUMMARY], "does not go with"),
    ("--events cylces", [OBSERVE, ["shimstat", "--pid", "1"], ["shimnuma"]], "cycles"),
])
def test_one_mistake_gets_one_answer(mistake, tools, words):
    answer, = {refusal(*tool, *mistake.split()) for tool in tools}
    assert words in answer


@pytest.mark.parametrize("tool", [OBSERVE, SUMMARY, ANALYZE, ["shimstat"], ["shimnuma"]],
                         ids=["shimobserve", "shimreport", "analyze", "shimstat", "shimnuma"])
def test_no_tool_takes_an_abbreviation_that_a_later_flag_would_break(tool):
    assert "--help" in refusal(*tool, "--vers")
