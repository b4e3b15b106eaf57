"""`fallow overflow` on a real Slurm, and the agent's options that pilots use."""

import contextlib
import os
import re
import shutil
import signal
import sqlite3
import subprocess

import pytest
from conftest import NOBODY
from harness import CRASH, PATIENCE_S, Daemon, Pool, wait_for
from slurm import Slurm, missing

BRISK = "--patience", "0.1", "--idle", "1"


@pytest.fixture(scope="module")
def cluster(top):
    if reason := missing():
        pytest.skip(reason)
    with Slurm(top / "slurm") as cluster:
        yield cluster


@pytest.fixture
def site(cluster, programs, folder):
    """A pool with no agents, on the cluster's network."""
    with Pool(programs, folder, prefix=cluster.enter) as pool:
        yield pool
        if jobs := cluster.jobs():
            cluster.run("scancel", *jobs)
        wait_for(lambda: not cluster.jobs())


@pytest.fixture
def ann(cluster, site):
    """A user of the cluster, who has no root."""
    (site.folder / "ann").mkdir()
    (site.folder / "ann").chmod(0o777)
    user = site.add_user("ann", prefix=[*cluster.enter, *NOBODY])
    user.work.chmod(0o777)
    return user


@contextlib.contextmanager
def overflow(user, *options):
    """Gives the process, and a function that reads what it has said so far."""
    log = user.work.parent / "overflow.log"
    with log.open("wb") as file, user.start("overflow", *BRISK, *options, stderr=file) as process:
        try:
            yield process, log.read_text
        finally:
            process.terminate()
    assert not CRASH.search(log.read_text()), log.read_text()


def script(user, name, text):
    path = user.work.parent / name
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_a_backlog_finishes_on_slurm_alone_and_leaves_nothing(cluster, site, ann):
    scratch = ann.work.parent / "it's $(touch gotcha)\n#SBATCH --partition=closed"
    job = ann.detach("-k", "echo", ":::", *map(str, range(40)))
    ann.call("overflow", *BRISK, "--pilots", "3", "--cores", "2", "--scratch", scratch)

    assert ann.out("wait", job).split() == list(map(str, range(40)))
    assert not cluster.jobs() and not list(scratch.iterdir()) and not (ann.work / "gotcha").exists()
    assert not list(ann.home.glob("pilots.1/*/*.*"))
    wait_for(lambda: "pilot-" not in ann.out("agents"))
    ann.detach("--cores", "64", "true", ":::", "x")

    site.coordinator.stop()
    with contextlib.closing(sqlite3.connect(site.coordinator.state / "pool.db")) as store:
        with store:
            store.execute("UPDATE invitation SET expires_unix_s = expires_unix_s - 1000")
        site.coordinator.start()
        wait_for(lambda: not store.execute("SELECT * FROM pilot").fetchall())
        assert store.execute("SELECT name FROM member").fetchall() == [("ann",)]


def test_queued_pilots_are_counted_across_restarts_and_cancelled(cluster, site, ann):
    options = "--extra", "--partition=closed", "--pilots", "9", "--cores", "2"
    held = ann.detach("true", ":::", *"abcdefgh")
    ann.call("hold", held)
    site.add_user("bob", prefix=cluster.enter).detach("true", ":::", *"abcdefgh")
    ann.detach("-j", "3", "true", ":::", *"abcdefgh")
    wide = ann.detach("--cores", "3", "true", ":::", "a")
    with overflow(ann, *options) as (process, said):
        wait_for(lambda: said().count("submitted") == 2)
        assert f"job {wide} is not for pilots: its tasks need more cores" in said()
        assert "another `fallow overflow`" in ann.err("overflow", status=2)
        process.kill()

    with overflow(ann, *options) as (process, said):
        wait_for(lambda: "is not for pilots" in said())
        site.kill_and_restart(site.coordinator)
        wait_for(lambda: "the pool is back" in said())
        ann.detach("true", ":::", "a", "b")
        wait_for(lambda: "submitted" in said())
        assert len(cluster.jobs()) == 3
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_S) == 0
    assert said().count("cancelled") == 3 and not cluster.jobs()


def test_queued_pilots_keep_to_the_limit_and_go_with_the_backlog(cluster, ann):
    job = ann.detach("true", ":::", *"abcdefgh")
    with overflow(ann, "--extra", "--partition=closed", "--pilots", "2") as (process, said):
        wait_for(lambda: said().count("submitted") == 2)
        ann.call("cancel", job)
        assert process.wait(PATIENCE_S) == 0
    assert said().count("submitted") == said().count("cancelled") == 2 and not cluster.jobs()


def test_a_task_that_slurm_kills_with_its_pilot_runs_again(cluster, ann):
    mark = ann.work.parent / "started"
    job = ann.detach(f"test -e {mark} || {{ touch {mark}; sleep 1000; }}; echo {{}}", ":::", "done")
    with overflow(ann):
        wait_for(mark.exists)
        cluster.run("scancel", *cluster.jobs("running"))
        assert ann.out("wait", job) == "done\n"


def test_a_refusal_is_passed_on_and_retried_ever_more_slowly(ann):
    ann.detach("true", ":::", "a")
    with overflow(ann, "--extra", "--partition=nowhere") as (_, said):
        wait_for(lambda: said().count("Trying again") >= 2)
    assert "invalid partition specified: nowhere" in said()
    assert re.findall(r"Trying again in (\d)", said())[:2] == ["1", "2"]


def test_pilots_that_die_at_start_are_given_up_with_their_last_words(pool):
    """With commands that answer as TORQUE's do, from the user's file."""
    ann = pool.add_user("ann")
    qsub = script(ann, "qsub", 'echo "$1" >> asked; sh > "$2" 2>&1; echo 17.head.example.org')
    (ann.home / "overflow.conf").write_text(
        f"submit = {qsub} ppn={{cores}},walltime={{time}} {{log}}\nstatus = true\ncancel = false\n"
        "cores = 8\ntime = 90m\nagent = /nowhere/fallow-agentd\n")
    ann.detach("true", ":::", "a")
    said = ann.err("overflow", *BRISK, status=1)
    assert "batch job 17.head.example.org ended before it joined the pool" in said
    assert "/nowhere/fallow-agentd: not found" in said and "no more are submitted" in said
    assert (ann.work / "asked").read_text() == "ppn=8,walltime=01:30:00\n" * 3


def test_a_pilot_that_loses_its_task_has_failed_though_the_task_no_longer_waits(pool):
    """The batch system reports the first one's end only once the second has the task."""
    ann = pool.add_user("ann")
    starts, looks, pids = (ann.work / name for name in ("starts", "looks", "pids"))
    starts.touch()
    submit = script(ann, "submit", "cat > script; sh script > $1 2>&1 & echo $! >> pids; wc -l < pids")
    status = script(ann, "status", "echo >> looks; seq $(wc -l < starts) 9")
    ann.detach(f"echo {{}} >> {starts}; sleep 1000", ":::", "a")
    with overflow(ann, "--submit", f"{submit} {{log}}", "--status", status, "--cancel", "true", "--idle", "60",
                  "--time", "2m", "--scratch", ann.work) as (_, said):
        wait_for(lambda: starts.read_text() and looks.exists())
        before = len(looks.read_text())
        wait_for(lambda: len(looks.read_text()) >= before + 2)
        os.kill(int(pids.read_text().split()[0]), signal.SIGTERM)
        wait_for(lambda: re.search("batch job 1 (has )?ended", said()))
    os.kill(int(pids.read_text().split()[1]), signal.SIGTERM)
    wait_for(lambda: not list(ann.work.glob("fallow-agent.*")))
    assert "batch job 1 ended with no task done" in said()


def take_token(user):
    """Of a pilot that stays queued."""
    user.detach("true", ":::", "a")
    kept = user.work / "script"
    with overflow(user, "--submit", "sh -c 'cat > script; echo 1'", "--status", "echo 1", "--cancel", "true") as (
            _, said):
        wait_for(lambda: "submitted" in said())
    return re.search(r"^fallow1\.\S+$", kept.read_text(), re.M)[0]


def run_agent(pool, token, *options):
    done = subprocess.run([pool.programs / "fallow-agentd", "--join", token, "--temporary", "--state",
                           pool.folder / "scratch", *options], capture_output=True, text=True, timeout=PATIENCE_S)
    assert not CRASH.search(done.stderr) and not list((pool.folder / "scratch").iterdir()), done.stderr
    return done.stderr


def test_a_pilots_token_works_once_and_only_for_its_users_jobs(pool):
    ann, bob = pool.add_user("ann"), pool.add_user("bob")
    bob.detach("true", ":::", "a")
    token = take_token(ann)
    assert "without a task" in run_agent(pool, token, "--leave-idle", "2")
    assert [user.json("jobs")[0]["done"] for user in (ann, bob)] == [1, 0]
    assert "has been used already" in run_agent(pool, token)


def test_a_pilots_token_goes_with_the_credential_that_asked_for_it(pool):
    ann = pool.add_user("ann")
    token = take_token(ann)
    ann.call("logout")
    assert "has been revoked" in run_agent(pool, token)


def test_a_pilot_has_no_clones(pool):
    command = [pool.programs / "fallow-agentd", "--leave-idle", "60"]
    pool.agents.append(Daemon([*command, "--join", take_token(pool.add_user("ann"))], pool.folder / "pilot"))
    identity = pool.agents[0].state / "worker/identity"
    wait_for(lambda: identity.exists() and "is here" in pool.coordinator.log)
    (pool.folder / "copy/worker").mkdir(parents=True)
    shutil.copy(identity, pool.folder / "copy/worker")
    pool.agents.append(copy := Daemon(command, pool.folder / "copy"))
    assert copy.process.wait(PATIENCE_S) == 2 and "does not know this credential" in copy.log


def test_an_admin_can_forbid_pilots(pool):
    ann = pool.add_user("ann")
    token = take_token(ann)
    pool.coordinator.command.append("--refuse-pilots")
    pool.kill_and_restart(pool.coordinator)
    assert "takes no pilots" in ann.err("overflow", status=2)
    assert "takes no pilots" in run_agent(pool, token)


def test_an_agent_that_cannot_reach_the_pool_leaves(pool):
    token = pool.invite("agent", "--for", "ann")
    pool.coordinator.stop()
    assert "without the pool" in run_agent(pool, token, "--leave-idle", "0.3")


def test_a_temporary_folder_goes_after_an_error_at_start(pool):
    assert "token" in run_agent(pool, "nonsense")


@pytest.mark.parametrize("grant", [{"SLURM_MEM_PER_NODE": "200"},
                                   {"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_ON_NODE": "2"}])
def test_a_pilot_offers_only_the_memory_that_it_was_granted(pool, monkeypatch, grant):
    ann = pool.add_user("ann")
    for size in "150M", "300M":
        ann.detach("--mem", size, f"touch {pool.folder}/{{}}", ":::", size)
    for name, value in grant.items():
        monkeypatch.setenv(name, value)
    run_agent(pool, pool.invite("agent", "--for", "ann"), "--leave-idle", "2", "--leave-within", "1h")
    assert [path.name for path in pool.folder.glob("*0M")] == ["150M"]


def test_a_job_that_needs_more_memory_than_a_pilot_has_is_named(pool):
    ann = pool.add_user("ann")
    small = ann.detach("--mem", "150M", "--cores", "2", "true", ":::", "a")
    large = ann.detach("--mem", "300M", "true", ":::", "a")
    gate = pool.folder / "ended"
    submit = script(ann, "submit", f"cat > {gate}.sh; (SLURM_MEM_PER_NODE=200 sh {gate}.sh; touch {gate}) "
                                   ">/dev/null 2>&1 </dev/null & echo 7")
    with overflow(ann, "--pilots", "1", "--idle", "3", "--submit", submit, "--status", "echo 7",
                  "--cancel", "true") as (_, said):
        wait_for(lambda: "Ask the cluster" in said() or gate.exists())
        assert f"job {large} needs 300.0 MiB for each task, and batch job 7 has 200.0 MiB" in said()
        assert f"job {small} needs" not in said()
    wait_for(gate.exists)


def test_an_agent_whose_time_is_up_sends_its_checkpoints(pool):
    ann = pool.add_user("ann")
    job = ann.detach("--checkpoint", "saved", "--checkpoint-signal", "USR1",
                     "cat saved/state && exit; trap 'mkdir -p saved; echo resumed > saved/state' USR1; "
                     "while :; do sleep 0.05 || :; done; : {}", ":::", "a")
    assert "time is nearly up" in run_agent(pool, pool.invite("agent", "--for", "ann"), "--leave-within", "4")
    pool.add_agent(personal_for="ann")
    assert ann.out("wait", job) == "resumed\n"


def test_an_agent_starts_no_task_that_it_has_no_time_for(pool):
    ann = pool.add_user("ann")
    starts = pool.folder / "starts"
    ann.detach(f"echo {{}} >> {starts}; sleep 1.6", ":::", "a", "b")
    run_agent(pool, pool.invite("agent", "--for", "ann"), "--cores", "1", "--leave-within", "4")
    assert len(starts.read_text().split()) == 1


@pytest.mark.parametrize("options, complaint", [
    ((), "you are in none"), (("--time", "1:00:00"), "such as 90s"), (("--extra", "'a"), "every quote closed")])
def test_a_wrong_call_is_explained(embedded, options, complaint):
    assert complaint in embedded.err("overflow", *options, status=2)
