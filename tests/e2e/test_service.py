"""Taking agents out of service, and backing a pool up."""

import signal
import subprocess

from harness import PATIENCE_S, wait_for


def admin(pool, *words, status=0):
    done = subprocess.run([pool.programs / "fallow-coordinator", *words, "--state", pool.coordinator.state],
                          capture_output=True, text=True, check=False, timeout=PATIENCE_S)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def states(user):
    return [agent["state"] for agent in user.json("agents")]


def start_waiting(pool, user, count):
    flag = pool.folder / "go"
    job = user.detach("-k", f"until [ -e {flag} ]; do sleep 0.05; done; echo {{}}", ":::", f"1..{count}")
    wait_for(lambda: user.json("status", job)["running"] == 2)
    return job, flag


def test_a_drained_agent_finishes_its_tasks_and_stays_out_until_reinstated(pool, personal):
    job, flag = start_waiting(pool, personal, 5)
    assert "has 2 to finish" in admin(pool, "drain", "desk1")
    assert states(personal) == ["draining"]
    flag.touch()
    wait_for(lambda: personal.json("status", job)["done"] == 2)
    pool.kill_and_restart(pool.coordinator)
    wait_for(lambda: states(personal) == ["drained"])
    assert personal.json("status", job)["done"] == 2
    admin(pool, "reinstate", "desk1")
    assert personal.out("wait", job) == "1\n2\n3\n4\n5\n"


def test_a_quarantined_agents_tasks_run_elsewhere(pool, personal):
    job, flag = start_waiting(pool, personal, 2)
    assert "2 tasks will run elsewhere" in admin(pool, "quarantine", "desk1")
    flag.touch()
    pool.add_agent(personal_for="ann")
    assert personal.out("wait", job) == "1\n2\n"
    assert {row["host"] for row in personal.json("results", job)} == {"desk2"}
    assert states(personal) == ["quarantined", "online"]


def test_a_removed_agent_is_gone(pool, personal):
    assert 'no agent "ann"' in admin(pool, "drain", "ann", status=2)
    admin(pool, "remove", "ann", status=2)
    admin(pool, "remove", "desk1")
    assert pool.agents[0].process.wait(PATIENCE_S) != 0 and states(personal) == []


def test_a_live_pool_is_backed_up_and_restored_with_its_unfinished_work(pool, personal):
    (personal.work / "big").write_bytes(b"x" * 300000)
    ended = personal.detach("cat", ":::", "big")
    wait_for(lambda: personal.json("status", ended)["state"] == "done")
    job, flag = start_waiting(pool, personal, 4)
    backup = pool.folder / "backup"
    assert "2 jobs and 2 credentials" in admin(pool, "backup", backup)
    assert "exists already" in admin(pool, "backup", backup, status=2)
    assert "is running" in admin(pool, "restore", backup, status=2)
    flag.touch()
    personal.call("remove", ended)
    assert personal.out("wait", job) == "1\n2\n3\n4\n"

    pool.coordinator.stop(signal.SIGKILL)
    assert "replaced-" in admin(pool, "restore", backup)
    pool.kill_and_restart(pool.coordinator)
    assert personal.out("wait", ended) == "x" * 300000
    assert personal.out("wait", job) == "1\n2\n3\n4\n"


def test_a_damaged_backup_changes_nothing(pool, personal):
    (personal.work / "big").write_bytes(b"x" * 300000)
    personal.call("run", "wc", ":::", "big")
    admin(pool, "backup", pool.folder / "backup")
    next((pool.folder / "backup").glob("files/*/*")).write_bytes(b"y" * 300000)
    pool.coordinator.stop()
    before = sorted(pool.coordinator.state.iterdir())
    assert "is damaged" in admin(pool, "restore", pool.folder / "backup", status=1)
    assert "cannot find a backup" in admin(pool, "restore", pool.folder / "ann", status=2)
    assert sorted(pool.coordinator.state.iterdir()) == before
