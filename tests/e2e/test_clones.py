"""Agents whose state folder has been copied, as a disk image does."""

import os
import signal
import subprocess
import time

import pytest
from conftest import require_root
from harness import PATIENCE_S, Daemon, wait_for


@pytest.fixture
def original(pool):
    require_root()
    return pool.add_agent("--dedicated", "--cores", "1")


def take_image(agent):
    """The agent is stopped first, so that no file vanishes under the copy."""
    wait_for((agent.state / "worker" / "identity").exists)
    agent.stop()
    subprocess.run(["cp", "-a", agent.state, agent.state.with_name("image")], check=True)


def start_clone(pool, name, machine_id=""):
    subprocess.run(["cp", "-a", pool.folder / "image", pool.folder / name], check=True)
    prefix = []
    if machine_id:
        if not os.path.exists("/etc/machine-id"):
            pytest.skip("this machine has no machine-id")
        (pool.folder / "machine-id").write_text(machine_id)
        prefix = ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc/machine-id; exec "$@"',
                  pool.folder / "machine-id"]
    clone = Daemon([*prefix, pool.programs / "fallow-agentd", "--name", name, "--dedicated", "--cores", "1"],
                   pool.folder / name)
    pool.agents.append(clone)
    return clone


def admin_command(pool, *words):
    return subprocess.check_output([pool.programs / "fallow-coordinator", *words, "--state", pool.coordinator.state],
                                   text=True)


def connected(pool):
    rows = map(str.split, admin_command(pool, "credentials").splitlines())
    return sorted(row[2] for row in rows if row[1] == "agent" and row[-1] == "connected")


def test_clones_that_nothing_tells_apart_leave_the_original_its_name_and_its_task(pool, original):
    take_image(original)
    original.start()
    ann = pool.add_user("ann")
    job = ann.detach("touch started; until [ -e go ]; do sleep 0.1; done; rm started go; echo {}", ":::", "once")
    work = wait_for(lambda: next(original.state.glob("cells/*/work/started"), None)).parent

    clones = [start_clone(pool, name) for name in ("twin", "triplet")]
    wait_for(lambda: connected(pool) == ["desk1", "triplet", "twin"], "three agents")
    assert "clone" not in original.log and "agent twin joins as a clone of desk1" in pool.coordinator.log
    (work / "go").touch()
    assert ann.out("wait", job) == "once\n"

    clones[0].stop()
    clones[0].start()
    wait_for(lambda: clones[0].log.count("as twin,") == 2, "the clone to come back as itself")


def test_a_clone_on_another_machine_knows_it_by_itself(pool, original):
    take_image(original)
    clone = start_clone(pool, "other", "0123456789abcdef" * 2)
    wait_for(lambda: connected(pool) == ["other"], "the clone")
    original.start()
    wait_for(lambda: connected(pool) == ["desk1", "other"], "both")
    assert "as desk1" not in clone.log and "clone" not in original.log


def test_an_agent_that_restarts_behind_a_dead_connection_is_no_clone(pool, original):
    take_image(original)
    original.start()
    wait_for(lambda: pool.coordinator.log.count("agent desk1 is here") == 2)
    worker = int(subprocess.check_output(["pgrep", "-P", str(original.process.pid)]))
    os.kill(worker, signal.SIGSTOP)
    try:
        again = start_clone(pool, "again")
        wait_for(lambda: pool.coordinator.log.count("agent desk1 is here") == 3, "the take-over")
        assert "clone" not in again.log
    finally:
        os.kill(worker, signal.SIGKILL)


@pytest.mark.parametrize("bar", ["revoked", "refused"])
def test_a_clone_can_be_kept_out(pool, original, bar):
    take_image(original)
    if bar == "revoked":
        admin_command(pool, "revoke", "desk1")
    else:
        pool.coordinator.command.append("--refuse-clones")
        pool.kill_and_restart(pool.coordinator)
    clone = start_clone(pool, "other", "0123456789abcdef" * 2)
    assert clone.process.wait(PATIENCE_S) == 2 and "Ask its admin for a token" in clone.log

    clone.command += ["--join", pool.invite("agent")]
    clone.start()
    wait_for(lambda: connected(pool) == ["other"], "the clone, with a token")


@pytest.mark.parametrize("command, left", [("revoke", []), ("remove", ["other"])])
def test_clones_go_with_an_original_that_is_distrusted_and_not_with_one_that_retires(pool, original, command, left):
    take_image(original)
    start_clone(pool, "other", "0123456789abcdef" * 2)
    wait_for(lambda: "other" in connected(pool), "the clone")
    admin_command(pool, command, "desk1")
    assert connected(pool) == left


def test_a_token_lasts_as_long_as_it_was_made_to(pool):
    token = pool.invite("user", "--expires", "1s")
    time.sleep(1.1)
    assert "has expired" in pool.add_user("ann").err("login", token, status=2)
