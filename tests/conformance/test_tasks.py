"""The task table: which rows are one task's, and what is said of each task."""

import json

import pandas as pd

from conformance.evidence import EMPTY, Run, calls, task_rows
from conformance.machines import after

MILLISECOND = 1_000_000
TEXT = ["comm", "title", "command_line", "cgroup"]


def entries(run: Run, name: str) -> pd.DataFrame:
    table = pd.read_csv(run.folder / f"{name}.csv.tasks.csv", keep_default_na=False, dtype=str)
    numbers = [column for column in table if column not in TEXT]
    table[numbers] = table[numbers].replace("", EMPTY).astype("int64")
    return table


def tasks(run: Run, name: str) -> pd.DataFrame:
    """The last entry of each task, in order of birth and then of id."""
    last = entries(run, name).drop_duplicates("task_id", keep="last")
    return last.set_index("task_id", drop=False).rename_axis(None).sort_values(
        ["birth_ns", "task_id"])


def of_process(table: pd.DataFrame, pid: int) -> pd.DataFrame:
    return table[table.pid == pid]


def getppid_calls_by_task(rows: pd.DataFrame, tid: int) -> list[int]:
    return list(calls(task_rows(rows, tid), "getppid").groupby("task_id", sort=False).size())


def times_by_task(rows: pd.DataFrame, tid: int) -> list[int]:
    return list(task_rows(rows, tid).groupby("task_id", sort=False).duration_ns.sum())


@after("tasks")
def test_every_row_of_a_task_has_an_entry_with_its_ids(run: Run) -> None:
    for name in ("lives", "sampled", "family"):
        rows, table = run.rows(name), tasks(run, name)
        assert set(rows[rows.state.isin(["idle", "lost"])].task_id) <= {EMPTY}
        own = rows[(rows.tid > 0)]
        assert list(table.loc[own.task_id].tid) == list(own.tid)
        assert list(table.loc[own.task_id].pid) == list(own.pid)
        assert set(table.parent_task_id) <= {EMPTY, *table.task_id}


@after("tasks")
def test_a_pid_that_is_reused_on_an_unobserved_cpu_is_two_tasks(run: Run) -> None:
    pid = run.facts("lives").reused_pid
    assert getppid_calls_by_task(run.complete_rows("lives"), pid) == [2, 3]
    for name in ("lives", "sampled"):
        hog_ns, newcomer_ns = times_by_task(run.rows(name), run.facts(name).reused_pid)
        assert hog_ns > 80 * MILLISECOND and newcomer_ns > 8 * MILLISECOND

    summary = json.loads(run.text("summary.json"))
    shown = [task["cpu_ns"] for task in summary["tasks"] if task["tid"] == pid]
    assert sorted(shown) == sorted(times_by_task(run.rows("lives"), pid))


@after("tasks")
def test_time_before_an_exec_stays_with_the_old_program(run: Run) -> None:
    facts, rows = run.facts("lives"), run.complete_rows("lives")
    old, new = of_process(tasks(run, "lives"), facts.exec_pid).itertuples()
    assert (old.comm, new.comm, new.command_line) == ("task_lives", "true", "true")
    assert new.parent_task_id == old.task_id
    own = task_rows(rows, facts.exec_pid)
    assert own[own.task_id == old.task_id].duration_ns.sum() > 160 * MILLISECOND
    # The new task begins inside the call, so none of the computing is its own.
    first = own[own.task_id == new.task_id].iloc[0]
    assert (first.detail, first.resumed, first.comm) == ("execve", 1, "true")
    assert set(own[own.start_ns >= first.start_ns].task_id) == {new.task_id}
    assert first.call_start_ns < new.birth_ns <= first.start_ns


@after("tasks")
def test_exec_from_a_second_thread_begins_a_task_whose_parent_is_that_thread(run: Run) -> None:
    facts = run.facts("lives")
    pid = facts.threaded_exec_pid
    born = of_process(tasks(run, "lives"), pid)
    first, second, new = born[born.birth_ns != EMPTY].itertuples()
    assert (first.tid, second.tid, new.tid) == (pid, facts.execing_tid, pid)
    assert (second.parent_task_id, new.parent_task_id) == (first.task_id, second.task_id)
    assert new.command_line == "task_lives exit from a thread"


@after("tasks")
def test_a_rename_begins_no_task(run: Run) -> None:
    pid = run.facts("lives").renamed_pid
    assert getppid_calls_by_task(run.complete_rows("lives"), pid) == [2]
    assert list(of_process(tasks(run, "lives"), pid).comm) == ["renamed"]


@after("tasks")
def test_brief_processes_have_their_parent_and_command_line(run: Run) -> None:
    facts, table = run.facts("lives"), tasks(run, "lives")
    parent = of_process(table, facts.pid).iloc[-1]
    assert parent.command_line == f"task_lives all {run.cpu} {run.other_cpu}"
    assert len(facts["brief_pid"]) == 20
    for number, pid in enumerate(facts["brief_pid"]):
        forked, execed = of_process(table, pid).itertuples()
        assert (forked.parent_task_id, forked.command_line) == (parent.task_id, parent.command_line)
        assert execed.command_line == f"task_lives exit number {number}"
        assert (forked.parent_pid, execed.parent_pid) == (facts.pid, facts.pid)
        assert forked.cgroup == execed.cgroup == parent.cgroup != ""
        assert forked.title == execed.title == ""


@after("tasks")
def test_a_long_command_line_is_truncated(run: Run) -> None:
    task = of_process(tasks(run, "lives"), run.facts("lives").long_pid).iloc[-1]
    assert task.command_line == "task_lives exit ".ljust(1024, "x") + "..."


@after("tasks")
def test_titles_follow_the_process_and_leave_its_command_line(run: Run) -> None:
    own = of_process(entries(run, "lives"), run.facts("lives").titled_pid)
    assert list(own.title.drop_duplicates()) == ["", "job: one", "job: two"]
    assert set(own.command_line) == {f"task_lives all {run.cpu} {run.other_cpu}"}
    old = of_process(tasks(run, "family"), run.facts("members").titled_pid).iloc[0]
    assert (old.title, old.command_line) == ("job: old", "")


@after("tasks")
def test_tasks_outside_the_pid_namespace_are_told_apart(run: Run) -> None:
    rows, table = run.rows("lives"), tasks(run, "lives")
    hidden = rows[(rows.tid == EMPTY) & (rows.comm == "sleeper")]
    assert hidden.task_id.nunique() == 2
    assert set(table.loc[hidden.task_id].command_line) == {""}


@after("tasks")
def test_the_target_of_a_command_is_all_its_descendants(run: Run) -> None:
    facts, table = run.facts("lives"), tasks(run, "lives")
    # The namespace holds the recorder, which is process 1, and the command's family.
    # The command's process runs the recorder's code until its exec.
    family = (table.pid > 1) & (table.comm != "shimobserve")
    assert set(table[family].in_target) == {1}
    assert set(table[~family].in_target) == {0}
    daemon = of_process(table, facts.daemon_pid).iloc[-1]
    assert (daemon.command_line, daemon.parent_pid) == ("task_lives exit daemon", 1)


@after("tasks")
def test_the_target_of_a_pid_has_its_earlier_descendants_but_not_the_recorder(run: Run) -> None:
    facts, members = run.facts("family"), run.facts("members")
    rows, table = run.rows("family"), entries(run, "family")
    at_start = table[(table.offset_ns == 0) & (table.in_target == 1)]
    assert {facts.pid, members.pid, *members["sleeper_tid"]} <= set(at_start.tid)
    assert set(of_process(table, members.daemon_pid).in_target) == {1}
    for pid in (facts.recorder_pid, run.facts("outsider").tid):
        assert pid in set(rows.pid)
        assert set(of_process(table, pid).in_target) == {0}
    # Its entry from the start is the one that its rows use.
    member, = of_process(tasks(run, "family"), members.pid).query("tid == pid").itertuples()
    assert set(task_rows(rows, members.pid).task_id) == {member.task_id}
    assert (member.command_line, member.parent_pid) == ("task_lives family gate", facts.pid)


@after("tasks")
def test_no_command_lines_keeps_a_secret_out_of_every_file(run: Run) -> None:
    def written(name: str) -> bytes:
        run.rows(name)
        return b"".join(path.read_bytes() for path in run.folder.glob(f"{name}.*"))

    assert b"task_lives exit hunter2" in written("secret")
    assert b"hunter2" not in written("secret--no-command-lines")
    table = tasks(run, "secret--no-command-lines")
    assert set(table.command_line) == set(table.title) == {""}
    assert "task_lives" in set(table[table.in_target == 1].comm)


@after("task_flood")
def test_lost_task_events_are_reported_and_merge_no_tasks(run: Run) -> None:
    facts, rows = run.facts("flood"), run.rows("flood", status=1)
    assert "forks, execs, exits or cgroup moves" in run.messages("flood")
    assert getppid_calls_by_task(rows, facts.reused_pid) == [2, 3]
    table = tasks(run, "flood")
    unseen = of_process(table, facts.exec_pid)
    assert list(unseen.comm) == ["task_lives", "true"]
    assert set(unseen.birth_ns) == {EMPTY}
    later = of_process(table, facts.later_pid).iloc[-1]
    assert (later.command_line, later.in_target) == ("task_lives exit later", 1)


@after("blocked_proc")
def test_a_blocked_read_of_proc_holds_up_nothing_else(run: Run) -> None:
    facts, table = run.facts("pids"), tasks(run, "trace")
    assert facts.blocked_pid in set(run.complete_rows("trace").pid)
    assert of_process(table, facts.blocked_pid).iloc[-1].command_line == ""
    assert of_process(table, facts.other_pid).iloc[-1].command_line == "sleeper 1000 100001"


@after("cgroups")
def test_a_task_is_in_a_cgroup_target_while_it_is_in_or_below_it(run: Run) -> None:
    container = f"/app/docker-{'0123456789abcdef' * 4}.scope"
    for name in ("version1", "version2"):
        facts, table = run.facts(f"{name}-pids"), entries(run, name)

        def places(pid: int) -> list[tuple[str, int]]:
            own = of_process(table, pid).query("cgroup != ''")
            return list(dict.fromkeys(zip(own.cgroup, own.in_target)))

        assert facts.asleep_pid not in set(run.rows(name).pid)
        assert places(facts.asleep_pid) == [("/app/inner", 1)]
        assert places(facts.beside_pid) == [("/apple", 0)]
        assert places(facts.visitor_pid) == [("/", 0), ("/app", 1), ("/apple", 0)]
        assert places(facts.contained_pid) == [("/", 0), (container, 1)]
        child = table[table.parent_pid == facts.contained_pid]
        assert places(child.pid.iloc[0]) == [(container, 1)]
        assert places(facts.pid) == [("/", 0)]
        if name == "version2":
            assert places(facts.born_pid) == [("/app/inner", 1)]
    assert "0123456789ab" in run.text("summary.txt")


@after("cgroups")
def test_a_cgroup_of_a_hierarchy_that_does_not_control_cpu_time_is_refused(run: Run) -> None:
    assert "version 1" in run.refusal("hidden")


@after("postgres")
def test_postgresql_backends_have_their_titles_and_are_in_the_target(run: Run) -> None:
    facts, table = run.facts("pids"), entries(run, "trace")
    server = of_process(table, facts.pid).iloc[-1]
    assert "/postgres -D server/data" in server.command_line and server.title == ""
    early, late = of_process(table, facts.early_pid), of_process(table, facts.late_pid)
    assert early.iloc[-1].title == "postgres: postgres postgres [local] idle"
    assert "postgres: postgres template1 [local] SELECT" in set(late.title)
    assert late.iloc[-1].command_line == server.command_line
    assert "postgres: checkpointer" in set(table.title)
    family = table[table.parent_pid == facts.pid]
    assert set(family.in_target) == {1}
    assert {facts.early_pid, facts.late_pid} <= set(family.pid)
