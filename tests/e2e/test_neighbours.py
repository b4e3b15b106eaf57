"""Pools that lend cores to each other."""

import contextlib
import json
import random
import signal
import subprocess
import time

import pytest
from conftest import require_root
from harness import Pool, is_running, wait_for
from network import Network
from test_checkpoints import COUNTER, STEPS, query
from test_mpi import count_running


@pytest.fixture
def pools(programs, folder):
    """Makes a pool with one agent of so many cores, or none."""
    require_root()
    with contextlib.ExitStack() as stack:
        def make(name, cores=0, **options):
            pool = stack.enter_context(Pool(programs, folder / name, **options))
            if cores:
                pool.add_agent("--dedicated", "--cores", str(cores), prefix=options.get("prefix", ()))
            return pool
        yield make


def lent(pool):
    return json.loads(pool.admin("lend", "--json").stdout)


def test_only_jobs_that_opt_in_go_there_and_they_run_as_at_home(pools):
    home, other = pools("home"), pools("other", 2)
    other.lend(home, 2)
    ann = home.add_user("ann")
    stays = ann.detach("echo", ":::", "private")
    data = random.Random(1).randbytes(700000)
    (ann.work / "big").write_bytes(data)
    for n in range(1, 21):
        (ann.work / f"{n}.in").write_text(f"{n}\n")

    line = "cat {}.in big > {}.out; echo {#} {seed}; test {} != 7"
    result = ann.call("run", "--neighbours", "-k", "--seed", "5", line, ":::", "1..20", status=1)

    assert all((ann.work / f"{n}.out").read_bytes() == f"{n}\n".encode() + data for n in range(1, 21))
    assert ann.json("status", "last")["failed"] == 1
    assert ann.json("status", stays)["state"] == "waiting" and lent(other)[0]["tasks"] == 20
    assert [(agent["name"], agent["pool"]) for agent in ann.json("agents")] == [("other", True)]
    wait_for(lambda: not list(other.coordinator.state.glob("incoming/*")), "the lent files to go")
    home.add_agent("--dedicated")
    assert ann.out("run", "-k", "--seed", "5", "echo {#} {seed}", ":::", "1..20") == result.stdout.decode()


def test_a_neighbour_keeps_to_its_share_and_to_idle_cores(pools):
    home, other = pools("home"), pools("other", 4)
    other.lend(home, 3)
    ann, bob = home.add_user("ann"), other.add_user("bob")
    jobs = [ann.detach("--neighbours", "echo hello; sleep 7801 # {}", ":::", "1..9") for _ in range(2)]
    wait_for(lambda: count_running("sleep 7801") == 3)
    time.sleep(1)
    assert count_running("sleep 7801") == 3
    wait_for(lambda: any("hello" in ann.out("logs", job, "1", status=None) for job in jobs))

    bob.detach("sleep 7802 # {}", ":::", "1..9")
    wait_for(lambda: is_running("sleep 7802"))
    for job in jobs:
        ann.call("cancel", job)
    job = ann.detach("--neighbours", "sleep 7803 # {}", ":::", "1..9")
    wait_for(lambda: count_running("sleep 7802") == 4)
    assert not is_running("sleep 7801") and not is_running("sleep 7803")

    bob.call("cancel", "last")
    wait_for(lambda: count_running("sleep 7803") == 3)
    pids = subprocess.check_output(["pgrep", "-fx", "sleep 7803"]).split()
    assert other.admin("lend", "home", "1").returncode == 0
    wait_for(lambda: count_running("sleep 7803") == 1)
    assert subprocess.check_output(["pgrep", "-fx", "sleep 7803"]).strip() in pids
    other.admin("lend", "home", "0")
    wait_for(lambda: not is_running("sleep 7803"))
    assert ann.json("status", job)["failed"] == 0


def test_a_failure_comes_home_although_the_other_machine_is_busy(pools):
    home, other = pools("home"), pools("other", 1)
    other.add_user("bob").detach("sleep", ":::", "7806")
    wait_for(lambda: is_running("sleep 7806"))
    other.add_agent("--dedicated", "--cores", "1")
    other.lend(home, 1)
    ann = home.add_user("ann")
    assert "1 of 3" in ann.err("run", "--neighbours", "test {} != 2", ":::", "1..3", status=1)
    assert "largest machine" in ann.err("run", "--neighbours", "--cores", "2", "true", ":::", "x", status=2)


def test_a_visitor_that_loses_its_machine_queues_behind_the_lenders_users(pools):
    home, other = pools("home"), pools("other", 1)
    other.lend(home, 1)
    home.add_user("ann").detach("--neighbours", "sleep", ":::", "7807")
    wait_for(lambda: is_running("sleep 7807"))
    other.add_user("bob").detach("sleep", ":::", "7808")
    other.kill_and_restart(other.agents[0])
    wait_for(lambda: is_running("sleep 7808"))


def test_tasks_go_one_hop_and_never_loop(pools):
    home, middle, far = pools("home"), pools("middle"), pools("far", 1)
    middle.lend(home, 2)
    home.lend(middle, 2)
    far.lend(middle, 2)
    ann = home.add_user("ann")
    job = ann.detach("--neighbours", "echo", ":::", "x")
    assert middle.add_user("bob").out("run", "--neighbours", "echo", ":::", "near") == "near\n"
    assert ann.json("status", job)["state"] == "waiting"
    middle.add_agent("--dedicated")
    assert ann.out("wait", job) == "x\n" and lent(far)[0]["tasks"] == 1


@pytest.mark.parametrize("victim", ["home", "other"])
def test_every_result_comes_once_when_a_pool_is_killed(pools, victim):
    every = {name: pools(name, 2) for name in ("home", "other", "third")}
    for name in "other", "third":
        every[name].lend(every["home"], 2)
    ann = every["home"].add_user("ann")
    job = ann.detach("--neighbours", "sleep 0.1; echo {}", ":::", "1..120")
    wait_for(lambda: lent(every["other"])[0]["tasks"] >= 4)
    if victim == "home":
        every["home"].kill_and_restart(every["home"].coordinator)
    else:
        every["other"].coordinator.stop(signal.SIGKILL)
    assert sorted(map(int, ann.out("wait", job).split())) == list(range(1, 121))


def test_a_checkpoint_comes_home_and_lending_outlasts_a_restart(pools):
    home, other = pools("home"), pools("other", 1)
    other.lend(home, 1)
    ann = home.add_user("ann")
    (ann.work / "count").write_text(COUNTER.replace("7591", "7805"))
    job = ann.detach("--neighbours", "--checkpoint", "state", "--checkpoint-every", "0.2", "bash", "count", ":::", "x")
    wait_for(lambda: query(home, "SELECT hash FROM checkpoint"))
    pid = subprocess.check_output(["pgrep", "-fx", "sleep 7805"])
    home.kill_and_restart(home.coordinator)
    wait_for(lambda: ann.json("status", job)["running"])
    assert subprocess.check_output(["pgrep", "-fx", "sleep 7805"]) == pid

    other.kill_and_restart(other.coordinator)
    result = ann.call("wait", job)
    assert result.stdout.decode() == STEPS and "from 3" in result.stderr.decode()


def test_a_task_that_fits_no_machine_there_comes_back(pools):
    home, other = pools("home"), pools("other", 1)
    other.add_agent("--dedicated", "--cores", "1")
    other.lend(home, 2)
    ann = home.add_user("ann")
    job = ann.detach("--neighbours", "--cores", "2", "echo", ":::", "wide")
    wait_for(lambda: lent(other)[0]["used_cores"] == 2)
    wait_for(lambda: lent(other)[0]["used_cores"] == 0)
    home.add_agent("--dedicated", "--cores", "2")
    assert ann.out("wait", job) == "wide\n"


def test_large_inputs_stay_on_this_side_of_a_slow_link(pools):
    with Network(["here"], ["there"]) as network:
        home = pools("home", 1, host=network.addresses["here"], prefix=network.enter["here"])
        other = pools("other", 2, host=network.addresses["there"], prefix=network.enter["there"])
        network.slow_down(8)
        other.lend(home, 2)
        assert lent(other)[0]["link_bytes_per_s"] < 2e6
        ann = home.add_user("ann", prefix=network.enter["here"])
        (ann.work / "big").write_bytes(random.Random(2).randbytes(60 << 20))
        job = ann.detach("--neighbours", "--cost", "1", "test -s big; sleep {}", ":::", "3", "3", "3")
        wait_for(lambda: is_running("sleep 3"))
        time.sleep(1)
        assert not list(other.coordinator.state.glob("incoming/*"))
        ann.call("cancel", job)
        ann.detach("--neighbours", "--hide-rest", "--cost", "1", "sleep", ":::", "7804", "7804", "7804")
        wait_for(lambda: count_running("sleep 7804") == 3)


def test_both_admins_must_agree(pools):
    home, other = pools("home"), pools("other", 1)
    for words, status, cause in [
        (["home", "2"], 2, "does not lend to home"),
        (["home", "2", home.invite("agent")], 2, "invite pool"),
        (["home", "2", other.invite("pool")], 2, "this pool's own"),
        (["home", "many"], 2, "CORES"),
    ]:
        done = other.admin("lend", *words)
        assert done.returncode == status and cause in done.stderr
    other.lend(home, 1)
    assert "no quota" in other.admin("quota", "pool:home", "1G").stderr
    assert "already, as home" in other.admin("lend", "again", "9", home.invite("pool")).stderr
    assert "lend" in home.add_user("ann").err("login", home.invite("pool"), status=2)
    assert "revoked" in home.admin("remove", "other").stdout
    wait_for(lambda: "revoked" in other.admin("lend").stdout)
