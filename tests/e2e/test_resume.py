"""`fallow run --resume`, on a pool and embedded alike. Tasks print their values, so stdout tells which ran."""

import os
import signal
import subprocess

import pytest
from harness import PATIENCE_S, wait_for


def write(user, name, text):
    """File times move in ticks, so this waits until they are past all that has happened."""
    probe = user.work.parent / "tick"

    def stamp():
        probe.touch()
        return probe.stat().st_ctime_ns

    for _ in range(2):
        before = stamp()
        wait_for(lambda: stamp() > before)
    (user.work / name).write_text(text)


def resume(user, *words, **options):
    return user.out("run", "-k", "--resume", *words, **options).split()


def test_only_what_failed_or_changed_runs_again(user):
    write(user, "job.sh", "echo $1; grep good $1\n")
    for name, text in (("a", "good"), ("b", "bad"), ("c", "good")):
        write(user, name, text)
    job = ["sh job.sh {} > {}.out && echo {}", ":::", "a", "b", "c"]
    assert user.out("run", "-k", *job, status=1).split() == ["a", "c"]
    assert resume(user, *job, status=1) == []

    write(user, "b", "good")
    assert resume(user, *job) == ["b"]
    assert user.json("status", "last")["done"] == 3
    assert resume(user, *job) == []

    times = (user.work / "a").stat()
    write(user, "a", "good, and with its old time")
    os.utime(user.work / "a", ns=(times.st_atime_ns, times.st_mtime_ns))
    (user.work / "c.out").unlink()
    write(user, "d", "good")
    assert resume(user, job[0], stdin=b"d\nc\nb\na\n") == ["d", "c", "a"]

    write(user, "job.sh", "echo better\n")
    result = user.call("run", "-k", "--resume", *job)
    assert result.stdout == b"a\nb\nc\n" and b"job.sh has changed" in result.stderr


def test_another_command_or_variable_is_other_work(embedded):
    assert resume(embedded, "echo", ":::", "a") == ["a"]
    assert resume(embedded, "echo", ":::", "a") == []
    assert resume(embedded, "echo", "-n", ":::", "a") == ["a"]
    assert resume(embedded, "--env", "N=1", "echo", ":::", "a") == ["a"]
    assert resume(embedded, "--env", "N=2", "echo", ":::", "a") == ["a"]
    assert embedded.out("run", "echo", ":::", "a") == "a\n"


def test_tasks_keep_their_numbers_and_repeated_values_count_apart(user):
    assert resume(user, "echo", "{#}{}", ":::", "a", "b") == ["1a", "2b"]
    assert resume(user, "echo", "{#}{}", ":::", "a", "c", "b") == ["2c", "3b"]
    assert resume(user, "echo", ":::", "x", "x") == ["x", "x"]
    assert user.out("run", "--resume", "echo", ":::", "x", "x", "x") == "x\n"


def test_skips_all_through_a_large_job_outlast_a_restart(pool, shared):
    shared.call("run", "true", ":::", "1", "8192", "8193", "20000")
    pool.agents[0].stop()
    job = shared.detach("--resume", "true", ":::", "1..20000")
    pool.kill_and_restart(pool.coordinator)
    status = shared.json("status", job)
    assert (status["tasks"], status["done"]) == (20000, 4)


def test_a_result_is_done_only_once_it_has_come_home(user):
    for value in "ab":
        job = user.detach("echo", ":::", value)
        wait_for(lambda: user.json("status", job)["state"] == "done")
    assert user.out("wait", job) == "b\n"
    assert resume(user, "echo", ":::", "a", "b") == ["a"]


def test_a_cancelled_job_is_taken_up_where_it_stopped(user):
    job = ["-j1", "echo {}; test {} != slow || sleep 600", ":::", "a"]
    with user.start("run", "-k", *job, "slow") as process:
        assert process.stdout.readline() == b"a\n"
        process.send_signal(signal.SIGINT)
        process.wait(PATIENCE_S)
    assert resume(user, *job, "b") == ["b"]


def test_a_script_that_is_corrected_while_its_job_runs_has_changed(embedded):
    write(embedded, "job.sh", "echo $1; while test $1 = b -a ! -e go; do sleep 0.02; done\n")
    job = ["sh", "job.sh", ":::", "a", "b"]
    with embedded.start("run", "-k", "-j1", *job) as process:
        assert process.stdout.readline() == b"a\n"
        write(embedded, "new.sh", "echo $1\n")
        (embedded.work / "new.sh").rename(embedded.work / "job.sh")
        write(embedded, "go", "")
        process.wait(PATIENCE_S)
    assert resume(embedded, *job) == ["a", "b"]


def test_tasks_that_append_are_not_run_again(user):
    user.call("run", "-j1", "echo {} >> log", ":::", "a", "b")
    user.call("run", "--resume", "-j1", "echo {} >> log", ":::", "a", "b", "c")
    user.call("run", "--resume", "-j1", "echo {} >> log", ":::", "a", "b", "c")
    assert (user.work / "log").read_text() == "a\nb\nc\n"


@pytest.mark.parametrize("swap", ["ln -sfn new way", "rm way; mv new way"])
def test_a_task_whose_folder_was_swapped_runs_again(user, swap):
    subprocess.run("mkdir old new; echo 1 > old/d; echo 2 > new/d; ln -s old way; sleep 0.02", shell=True,
                   cwd=user.work, check=True)
    assert user.out("run", "cat", ":::", "way/d") == "1\n"
    subprocess.run(f"sleep 0.02; {swap}", shell=True, cwd=user.work, check=True)
    assert user.out("run", "--resume", "cat", ":::", "way/d") == "2\n"
