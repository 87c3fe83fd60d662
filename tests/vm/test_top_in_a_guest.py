"""shimobserve --top on CPUs that have nothing else to do, which only a guest can promise."""

import re

import pytest

from support.guest import run_in_guest

pytestmark = pytest.mark.guest


# With no command, so that a kernel thread that takes over a CPU's idle time is listed too.
SCRIPT = """
shimobserve --top --cpu 1-3 --duration 3200ms 2>/tmp/messages &
observer=$!
until grep -qs tracing /tmp/messages; do sleep 0.1; done
for cpu in 1 2 3; do taskset -c $cpu sleep 9 & done
wait $observer
"""


def tasks_of(frame):
    """Whether each task of a frame was on a CPU in it, by its name and tid."""
    table = re.search(r"(?ms)^Tasks\n(.*?)^$", frame + "\n")
    if table is None:
        return {}
    heading, *rows = (re.split(r"  +", line.strip()) for line in table[1].splitlines())
    tasks = (dict(zip(heading, row)) for row in rows)
    return {(task["task"], task["tid"]): task.get("on CPU", "0") != "0" for task in tasks}


def test_a_task_that_sleeps_through_a_frame_keeps_its_name():
    output = run_in_guest(SCRIPT, "--append", "isolcpus=1-3")
    frames = [tasks_of(frame) for frame in output.split(" s | CPU")[1:]]
    # Such a task is listed only for the idle time that it is charged.
    asleep = {task for frame in frames[1:] for task, has_run in frame.items() if not has_run}
    awake = {task for frame in frames for task, has_run in frame.items() if has_run}
    assert asleep & awake, output
    assert all(name != "-" and tid.isdigit() for name, tid in asleep & awake), output
    assert not {tid for name, tid in asleep - awake} & {tid for _, tid in awake}, output
