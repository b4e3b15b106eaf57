"""The table of tasks, logs, --results and --joblog; retrying, holding, removing, and one job after another."""

import base64
import csv
import fcntl
import io
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from harness import children_of, wait_for


def table(user, job="last"):
    text = user.call("results", job).stdout.decode(errors="surrogateescape")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_script(user, text):
    (user.work / "step.sh").write_text(f"#!/bin/sh\n{text}\n")
    (user.work / "step.sh").chmod(0o755)


def wait_for_state(user, job, state):
    wait_for(lambda: user.json("status", job)["state"] == state, state)


def test_the_table_tells_how_each_task_ended(user):
    before = time.time()
    user.call("run", "eval {1}; echo {seed}", ":::", "dd if=/dev/zero of=/dev/null bs=128M count=1", "exit 3",
              "kill -9 $$", ":::", "x", status=1)
    rows = user.json("results", "last")
    assert [(row["task"], row["value2"], row["status"], row["exit_status"], row["signal"]) for row in rows] == [
        (1, "x", "done", 0, None), (2, "x", "failed", 3, None), (3, "x", "failed", None, 9)]
    assert rows[0]["peak_memory_bytes"] > 128 << 20 > rows[1]["peak_memory_bytes"] > 0
    assert rows[0]["run_s"] > 0 == rows[0]["frozen_s"] and rows[0]["host"]
    assert before - 1 < datetime.fromisoformat(rows[0]["start"]).timestamp() < time.time() + 1
    assert user.out("logs", "last", "1") == f"{rows[0]['task_seed']}\n"
    assert list(table(user)[0]) == list(rows[0])


def test_values_stay_text_in_the_table(embedded):
    plain = ['a "b", c', "two\nlines\r", "", "-1", "+2.5e-3", "é;\x1b[0m", "\udcff"]
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "-inf", "-"]
    embedded.call("run", "true", ":::", *plain, *formulas)
    assert [row["value1"] for row in table(embedded)] == plain + ["'" + text for text in formulas]
    rows = embedded.json("results", "last")
    assert [row["value1"] for row in rows] == plain[:-1] + ["\ufffd"] + formulas
    assert base64.b64decode(rows[6]["value1_base64"]) == b"\xff"


def test_the_table_of_a_large_waiting_job_comes_in_pages(pool):
    ann = pool.add_user("ann")
    ann.detach("true", ":::", *map(str, range(100)), ":::", *map(str, range(90)))
    assert [(row["task"], row["value1"], row["value2"], row["status"]) for row in table(ann)] == [
        (str(n + 1), str(n // 90), str(n % 90), "waiting") for n in range(9000)]
    with ann.start("results", "last") as process:
        process.stdout.close()
        assert process.wait() == 141


def test_results_and_joblog_are_gnu_parallels(shared):
    if not shutil.which("parallel"):
        pytest.skip("GNU parallel is not installed")
    words = ["printf %s {1}; echo {2} >&2; exit {2}", ":::", "a/b", "c d", "e\\f", "g\th", "", ":::", "0", "2"]
    subprocess.run(["parallel", "--will-cite", "--results", "theirs", "--joblog", "theirs.log", *words],
                   cwd=shared.work, env={**shared.env, "HOME": str(shared.home)}, capture_output=True, check=False)
    job = shared.detach("--results", "ours", "--joblog", "ours.log", *words)
    assert shared.out("wait", job, status=1) == ""
    assert tree(shared.work / "ours") == tree(shared.work / "theirs") != {}

    def log(name):
        header, *lines = [line.split("\t") for line in (shared.work / name).read_text().splitlines()]
        return header, sorted((line[0], line[6], line[7]) for line in lines)
    shared.call("wait", job, status=1)
    assert log("ours.log") == log("theirs.log")


def test_no_value_leads_out_of_the_results_folder_and_nothing_is_destroyed(embedded):
    long = "x" * 2000
    embedded.call("run", "--results", "r", "--joblog", "log", "echo", ":::", "..", "../..", "/tmp", long + "1",
                  long + "2", "twice", "twice", "a\nb", ":::", "..")
    files = tree(embedded.work)
    assert len(files.pop("log").splitlines()) == 9
    assert len(files) == 21 and all(name.startswith("r/1/") for name in files)
    assert files["r/1/\\../2/\\../stdout"] == b".. ..\n"
    assert "replaced" in embedded.err("run", "--results", "r", "echo new", ":::", "..", ":::", "..")
    assert b".. ..\n" in tree(embedded.home / "jobs").values()
    assert "fallow results" in embedded.err("run", "--results", "r.csv", "true", ":::", "1", status=2)
    assert "no folder" in embedded.err("run", "--results", "log", "true", ":::", "1", status=2)


def test_logs_show_finished_and_running_tasks(user):
    user.call("run", "seq {}; echo err {} >&2", ":::", "2", "50000")
    numbers = "".join(f"{n + 1}\n" for n in range(50000))
    logs = user.call("logs", "last")
    assert (logs.stdout.decode(), logs.stderr) == ("1\n2\n" + numbers, b"err 2\nerr 50000\n")
    assert "only 2 tasks" in user.err("logs", "last", "3", status=2)

    job = user.detach("seq 50000; echo busy >&2; sleep {}", ":::", "7661")
    wait_for(lambda: "busy" in user.err("logs", job, "1"))
    wait_for(lambda: user.out("logs", job, "1") == numbers[-16384:])
    assert table(user)[0]["status"] == "running"
    user.call("remove", job)


@pytest.mark.parametrize("order", [[], ["-k"]])
def test_retry_runs_what_failed_with_the_files_of_today(user, order):
    write_script(user, 'echo old "$@"; test -e "$1"')
    for name in "ac":
        (user.work / name).touch()
    first = user.out("run", *order, "--joblog", "log", "./step.sh {} {#} {seed}", ":::", *"abcd", status=1)
    seeds = {line.split()[1]: line.split()[3] for line in first.splitlines()}
    write_script(user, 'echo new "$@"; test -e "$1"')
    (user.work / "d").touch()
    again = user.out("retry", "last", status=1)
    assert sorted(again.splitlines()) == [f"new b 2 {seeds['b']}", f"new d 4 {seeds['d']}"]
    (user.work / "b").touch()
    assert user.out("retry", "--detach", "1") == "1\n"
    assert user.out("wait", "1") == f"new b 2 {seeds['b']}\n"
    assert [row["status"] for row in table(user)] == ["done"] * 4
    assert len((user.work / "log").read_text().splitlines()) == 1 + 4 + 2 + 1
    assert user.out("retry", "1") == ""


def test_a_retry_in_order_delivers_before_it_ends_and_takes_up_cancelled_tasks(shared):
    write_script(shared, 'echo "$1"; case $1 in b) exit 1;; d) sleep 7662;; esac')
    job = shared.detach("-k", "./step.sh", ":::", *"abcd")
    wait_for(lambda: [row["status"] for row in table(shared)] == ["done", "failed", "done", "running"])
    assert "has not ended" in shared.err("retry", job, status=2)
    shared.call("cancel", job)
    write_script(shared, 'echo "$1 again"; case $1 in d) sleep 7662;; esac')
    with shared.start("retry", job) as process:
        assert [process.stdout.readline() for _ in range(3)] == [b"a\n", b"c\n", b"b again\n"]
        shared.call("remove", job)
        assert process.wait() == 1


def test_an_agent_that_missed_a_retry_does_not_go_on_with_the_old_script(pool):
    ann = pool.add_user("ann")
    agent = pool.add_agent(personal_for="ann")
    write_script(ann, "echo old; sleep 7663")
    job = ann.detach("./step.sh", ":::", "1")
    wait_for(lambda: ann.out("logs", job) == "old\n")
    processes = [agent.process.pid, *children_of(agent.process.pid)]
    for pid in processes:
        os.kill(pid, signal.SIGSTOP)
    try:
        pool.kill_and_restart(pool.coordinator)
        ann.call("cancel", job)
        write_script(ann, "echo new")
        ann.call("retry", "--detach", job)
    finally:
        for pid in processes:
            os.kill(pid, signal.SIGCONT)
    assert ann.out("wait", job) == "new\n"


def test_holds_and_waits_survive_a_restart(pool):
    ann = pool.add_user("ann")
    held = ann.detach("echo", ":::", "first")
    later = ann.detach("--after", "last", "echo", ":::", "second")
    ann.call("hold", held)
    pool.kill_and_restart(pool.coordinator)
    pool.add_agent(personal_for="ann")
    assert ann.out("run", "echo", ":::", "other") == "other\n"
    assert [(job["state"], job["done"], job["after"]) for job in ann.json("jobs")[:2]] == [
        ("held", 0, None), ("waiting", 0, 1)]
    assert "waiting, after 1" in ann.out("jobs")
    assert "fallow release 1" in ann.out("why", held) and "after job 1" in ann.out("status", later)
    ann.call("release", held)
    assert ann.out("wait", later) == "second\n"
    assert ann.json("status", held)["state"] == "done"


def test_a_hold_lets_running_tasks_finish_and_starts_no_more(embedded):
    job = embedded.detach("-j", "1", "touch began; until test -e go; do sleep 0.05; done; echo {}", ":::", *"abc")
    wait_for((embedded.work / "began").exists)
    embedded.call("hold", job)
    wait_for(lambda: [row["status"] for row in table(embedded, job)] == ["running", "waiting", "waiting"])
    (embedded.work / "go").touch()
    wait_for(lambda: embedded.json("status", job)["done"] == 1)
    embedded.call("run", "true", ":::", "1")
    assert [row["status"] for row in table(embedded, job)] == ["done", "waiting", "waiting"]
    embedded.call("release", job)
    assert embedded.out("wait", job) == "a\nb\nc\n"


def test_a_later_job_gets_the_earlier_ones_files_or_is_cancelled(pool):
    ann = pool.add_user("ann")
    (ann.work / "made").write_text("stale\n")
    maker = ann.detach("echo {} > made", ":::", "fresh")
    reader = ann.detach("--after", maker, "cat", ":::", "made")
    failing = ann.detach("false", ":::", "1")
    second = ann.detach("--after", failing, "echo", ":::", "anyway")
    third = ann.detach("--after", second, "true", ":::", "1")
    pool.add_agent(personal_for="ann")

    wait_for(lambda: "fallow wait 1" in ann.out("why", reader))
    with ann.start("wait", reader) as process:
        ann.call("wait", maker)
        assert process.communicate()[0] == b"fresh\n" and process.returncode == 0
    assert ann.out("run", "--after", maker, "cat", ":::", "made") == "fresh\n"

    wait_for_state(ann, third, "cancelled")
    assert "job 3, which it waited for, did not succeed" in ann.err("wait", second, status=1)
    assert "without success" in ann.err("run", "--after", failing, "true", ":::", "1", status=2)
    assert ann.out("retry", second) == "anyway\n"


def test_remove_deletes_now_and_only_its_user_reaches_a_job(pool):
    ann, bob = pool.add_user("ann"), pool.add_user("bob")
    (ann.work / "large").write_bytes(b"x" * 100_000)
    job = ann.detach("cat", ":::", "large")
    for command in ["results", "logs", "retry", "hold", "release", "remove"]:
        assert "you have no job 1" in bob.err(command, job, status=2)
    assert "you have no job 1" in bob.err("run", "--after", job, "true", ":::", "1", status=2)
    assert bob.json("jobs") == [] and tree(pool.coordinator.state / "files")

    ann.call("remove", job)
    assert ann.json("jobs") == [] and not tree(pool.coordinator.state / "files")
    pool.coordinator.stop()
    with closing(sqlite3.connect(pool.coordinator.state / "pool.db")) as store:
        for name in ["input", "file", "job_file", "axis_page", "job_spec"]:
            assert store.execute(f"SELECT count(*) FROM {name}").fetchone() == (0,)


def test_a_resumed_table_job_names_its_columns_and_keeps_earlier_results(user):
    (user.work / "runs.csv").write_text("Size,status\n1,x\n2,y\n")
    words = ["run", "--resume", "--params", "runs.csv", "--results", "out", "echo {size}"]
    user.call(*words)
    user.call(*words)
    assert [(row["Size"], row["value2"], row["status"]) for row in user.json("results", "last")] == [
        ("1", "x", "skipped"), ("2", "y", "skipped")]
    assert sorted(path.read_text() for path in user.work.glob("out/**/stdout")) == ["1\n", "2\n"]


def test_a_retry_still_notices_a_file_that_stayed_at_home_and_can_add_it(remote):
    (remote.work / "read.sh").write_text("cat my.ini 2>/dev/null; echo end\n")
    (remote.work / "my.ini").write_text("setting\n")
    assert "--in my.ini" in remote.err("run", "bash", "read.sh", ":::", "x", status=1)
    assert "--in my.ini" in remote.err("retry", "last", status=1)
    assert remote.out("retry", "last", "--in", "my.ini") == "setting\nend\n"


def test_only_admins_see_a_desktops_name_beside_its_frozen_time(pool, shared):
    line = ["--joblog", "log", "test {} = slow && sleep 7664", ":::", "fails", "slow"]
    job = shared.detach(*line)
    wait_for(lambda: [row["status"] for row in table(shared)] == ["failed", "running"])
    [host] = {row["host"] for row in table(shared)}
    assert re.fullmatch(r"machine \d+", host) and host in shared.out("plan", job)
    assert host in shared.err("logs", job, "2") and f"failed on {host} " in shared.out("status", job)
    shared.call("cancel", job)
    assert f"failed on {host} " in shared.err("wait", job, status=1) and host in (shared.work / "log").read_text()

    root = pool.add_user("root", "admin")
    assert "failed on desk1" in root.out("status", job)
    root.call("run", "true", ":::", "1")
    assert table(root)[0]["host"] == "desk1"
    for _ in range(2):
        shared.call("run", "true", ":::", "1")
    assert len({table(shared, number)[0]["host"] for number in "134"}) > 1


def test_a_later_job_gets_files_that_come_home_while_it_is_being_read(personal):
    (personal.work / "made").write_text("stale\n")
    (personal.work / ".hint").touch()
    maker = personal.detach("echo {} > made", ":::", "fresh")
    with personal.start("run", "--after", maker, "cat made {}") as later:
        later.stdin.write(b".hint\n")
        later.stdin.flush()
        assert b".hint stays at home" in later.stderr.readline()  # so `made` has been read
        personal.call("wait", maker)
        assert later.communicate()[0] == b"fresh\n" and later.returncode == 0


def test_a_later_job_waits_until_appends_have_been_joined(shared):
    maker = shared.detach("echo {} >> log", ":::", "a", "b")
    later = shared.detach("--after", maker, "cat", ":::", "log")
    folder = os.open(shared.work, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)  # as another job does that is joining its own
    with shared.start("wait", maker) as first:
        wait_for(lambda: re.search(rf"-> FLOCK .* {first.pid} ", Path("/proc/locks").read_text()))
        why = shared.out("why", later)
        os.close(folder)
        assert first.wait() == 0 and "must come home first" in why
    assert shared.out("wait", later) == "a\nb\n"
