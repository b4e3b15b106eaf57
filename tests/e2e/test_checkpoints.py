"""Tasks that save their state and resume from it; time limits; seeds."""

import contextlib
import signal
import sqlite3
import time

import pytest
from conftest import require_root
from harness import is_running, wait_for
from test_owner import is_advancing, start_guest
from test_terms import add_desktop

# Counts to 6, and rewrites two files after step 3. A first attempt then goes a step further and hangs.
COUNTER = """
n=$(cat state/n 2>/dev/null || echo 0)
test "$n" = "$(cat state/deep/twin 2>/dev/null || echo 0)" || exit 9
first=$n
echo "from $n with seed $1" >&2
while ((n++ < 6)); do
    echo "step $n"; echo "step $n" >> log
    if ((n == 3)); then
        head -c 300000 /dev/zero > state/bulk; echo $n > state/n; mkdir state/deep; echo $n > state/deep/twin
    fi
    if ((n == 4 && first == 0)); then touch stray; sleep 7591; fi
done
"""
STEPS = "".join(f"step {n}\n" for n in range(1, 7))

# Saves only when asked, and then does what its argument says. It ends once it has been started so many times.
ASKED = """
import os, signal, sys, time
then, last = sys.argv[1], int(sys.argv[2])
n = int(open("state/n").read()) + 1 if os.listdir("state") else 1
print("start", n, flush=True)
def save(*_):
    if then != "fail":
        with open("state/n", "w") as file:
            file.write(str(n))
    if then == "crash":
        os.abort()
    if then != "stay":
        print("bye")
        sys.exit(0 if then == "exit" else 3)
if n < last:
    signal.signal(signal.SIGUSR1, save)
    if then == "stay":
        os.spawnlp(os.P_NOWAIT, "sleep", "sleep", "7592")
    while True:
        time.sleep(1)
"""


def query(pool, text):
    with contextlib.closing(sqlite3.connect(f"file:{pool.coordinator.state}/pool.db?mode=ro", uri=True)) as database:
        return database.execute(text).fetchall()


def kept(pool):
    return query(pool, "SELECT hash FROM checkpoint")


def assert_no_checkpoint_is_left(pool):
    assert not kept(pool)
    assert not query(pool, "SELECT 1 FROM file WHERE hash NOT IN (SELECT hash FROM job_file)")
    wait_for(lambda: not list(pool.coordinator.state.glob("files/*/*")))


def start_counter(user, *options):
    (user.work / "count").write_text(COUNTER)
    job = user.detach("--checkpoint", "state", *options, "bash", "count", "{seed}", ":::", "x")
    wait_for(lambda: is_running("sleep 7591"))
    return job


def asked(user, *options):
    (user.work / "asked.py").write_text(ASKED)
    return ["--checkpoint", "state", "--checkpoint-signal", "USR1", *options]


def test_a_task_resumes_elsewhere_after_every_part_is_killed_and_gives_what_one_run_gives(pool, remote):
    job = start_counter(remote, "--checkpoint-every", "0.2")
    wait_for(lambda: kept(pool))
    pool.agents[0].stop(signal.SIGKILL)
    pool.kill_and_restart(pool.coordinator)
    pool.add_agent(personal_for="ann")

    result = remote.call("wait", job)
    assert result.stdout.decode() == STEPS == (remote.work / "log").read_text()
    first, second = [line.split() for line in result.stderr.decode().splitlines() if line.startswith("from")]
    assert (first[1], second[1]) == ("0", "3") and first[-1] == second[-1]
    assert sorted(path.name for path in remote.work.iterdir()) == ["count", "log"]
    assert_no_checkpoint_is_left(pool)


def test_a_half_written_save_is_never_kept(pool):
    require_root()
    shared = pool.add_user("ann")
    line = """if test -e state/a; then cat state/a state/b; exit; fi
        echo 1 > state/a; echo 1 > state/b; until test -e GATE/go; do sleep 0.05; done
        echo 2 > state/a; { echo -n half; sleep 2; sleep 7593; } > state/b # {}"""
    gate = pool.folder / "gate"
    gate.mkdir()
    agent = pool.add_agent("--dedicated", "--folder", str(gate))
    job = shared.detach("--checkpoint", "state", "--checkpoint-every", "0.2", line.replace("GATE", str(gate)),
                        ":::", "x")
    wait_for(lambda: kept(pool))
    (gate / "go").touch()
    wait_for(lambda: is_running("sleep 7593"))
    agent.stop()
    agent.start()
    assert shared.out("wait", job) == "1\n1\n"


def test_each_save_replaces_the_last_and_a_cancelled_job_leaves_none(pool, personal):
    line = "while :; do head -c 99999 /dev/urandom > state/x/n; sleep 0.05; done # {}"
    job = personal.detach("--checkpoint", "state/{}/", "--checkpoint-every", "0.2", line, ":::", "x")
    first = wait_for(lambda: kept(pool))
    wait_for(lambda: kept(pool) != first)
    assert query(pool, "SELECT count(*), min(size) > 99999 FROM file") == [(1, 1)]
    personal.call("cancel", job)
    assert_no_checkpoint_is_left(pool)


def test_an_exit_after_an_asked_save_is_not_the_result(remote):
    options = asked(remote, "--checkpoint-every", "0.2")
    out = remote.out("run", *options, "python3 asked.py {} 3 | cat", ":::", "exit")
    assert out == "start 1\nbye\nstart 2\nbye\nstart 3\n"


def test_an_exit_with_no_save_and_a_crash_are_the_result(personal):
    options = asked(personal, "--checkpoint-every", "0.2")
    result = personal.call("run", *options, "python3", "asked.py", "{}", "3", ":::", "fail", "crash", status=1)
    assert b"start 2" not in result.stdout
    assert personal.json("status", "last")["failed"] == 2


def test_a_stopped_agent_first_asks_for_a_save(pool, remote):
    job = remote.detach(*asked(remote), "python3", "asked.py", "{}", "2", ":::", "stay")
    wait_for(lambda: is_running("sleep 7592"))
    pool.agents[0].stop()
    assert pool.agents[0].process.returncode == 0 and kept(pool)
    pool.add_agent(personal_for="ann")
    assert remote.out("wait", job) == "start 1\nstart 2\n"


@pytest.mark.alone
def test_eviction_thaws_a_frozen_guest_that_saves_on_a_signal(pool):
    owner = add_desktop(pool)
    ann = pool.add_user("ann")
    job = ann.detach(*asked(ann), "python3", "asked.py", "{}", "2", ":::", "stay")
    wait_for(lambda: is_running("sleep 7592"))
    other = start_guest(ann)
    owner.call("pause", "10m")
    wait_for(lambda: not is_advancing(other))
    assert not kept(pool)

    owner.call("pause")
    wait_for(lambda: not is_running("sleep 7592"))
    owner.call("resume")
    assert ann.out("wait", job) == "start 1\nstart 2\n"


@pytest.mark.alone
def test_eviction_sends_the_last_save_of_a_guest_that_stays_frozen(pool):
    owner = add_desktop(pool)
    ann = pool.add_user("ann")
    job = start_counter(ann)
    spool = pool.agents[0].state / "worker" / "spool"
    wait_for(lambda: any(b"from 0" in path.read_bytes() for path in spool.iterdir()))
    assert not kept(pool)

    owner.call("pause")
    wait_for(lambda: kept(pool))
    owner.call("resume")
    assert ann.out("wait", job) == STEPS


def test_a_forecast_shutdown_brings_a_checkpoint(pool):
    require_root()
    agent = pool.add_agent("--dedicated", "--cores", "1", prefix=["env", "TZ=UTC"])
    agent.stop()
    now = int(time.time()) // 600 * 600
    # For six weeks it has been on for one slot in every four, and it has just come on again.
    slots = [(now - 600 * back, 254 if back % 4 else 0) for back in range(1, 6 * 1008)]
    with contextlib.closing(sqlite3.connect(agent.state / "worker" / "history.db")) as database, database:
        database.executemany("INSERT OR REPLACE INTO slot VALUES (?, 0, ?)", slots)
    agent.start()
    start_counter(pool.add_user("ann"), "--checkpoint-every", "2d")
    # An agent looks ahead every ten minutes, and whenever it registers.
    pool.kill_and_restart(pool.coordinator)
    assert wait_for(lambda: kept(pool))


def test_the_folder_starts_empty_for_each_task_and_stays_away_from_home(remote):
    (remote.work / "state").mkdir()
    (remote.work / "state" / "old").write_text("old")
    out = remote.out("run", "-k", "--checkpoint", "state", "ls state; echo {} | tee state/n", ":::", *"abcde")
    assert out.split() == list("abcde")
    assert [path.name for path in remote.work.rglob("*")] == ["state", "old"]


def test_with_no_pool_the_folder_is_simply_made(embedded):
    options = ["--checkpoint", "state/{#}", "--checkpoint-signal", "sigusr1", "--checkpoint-every", "1m"]
    embedded.call("run", *options, "echo {} > state/{#}/n", ":::", "a", "b")
    assert (embedded.work / "state" / "2" / "n").read_text() == "b\n"
    embedded.call("run", "--checkpoint", "s{2}", "true", ":::", "a", ":::", "1", "2")
    for folder, *sources in ["same", ":::", "a", "b"], ["s{1}", ":::", "a", "b", ":::", "1", "2"], ["same"]:
        assert "each other's saves" in embedded.err("run", "--checkpoint", folder, "true", *sources, status=2)
    assert "--checkpoint names no folder" in embedded.err("run", "--checkpoint", "{}", "true", ":::", "..", status=1)


@pytest.mark.parametrize("options, told", [
    (["--checkpoint", "../state"], "below the working one"),
    (["--checkpoint", "."], "below the working one"),
    (["--checkpoint", "s", "--checkpoint-signal", "KILL"], "takes USR1"),
    (["--checkpoint-every", "5m"], "--checkpoint DIR"),
    (["--time-limit", "soon"], "--time-limit takes a time"),
    (["--seed", "-1"], "--seed"),
])
def test_a_wrong_option_is_named(embedded, options, told):
    assert told in embedded.err("run", *options, "true", ":::", "x", status=2)


def test_a_task_that_passes_its_time_limit_is_stopped_and_told(user):
    assert "time limit of 0.3s; ask for more with --time-limit" in user.err(
        "run", "--time-limit", "0.3", "sleep", ":::", "7594", status=1)
    wait_for(lambda: not is_running("sleep 7594"))
    assert user.out("run", "--time-limit", "1h", "sleep 0.3; echo {}", ":::", "fits") == "fits\n"


@pytest.mark.alone
def test_time_frozen_does_not_count_toward_the_limit(pool):
    owner = add_desktop(pool)
    ann = pool.add_user("ann")
    job = ann.detach("--time-limit", "2", "sleep", ":::", "7595")
    wait_for(lambda: ann.json("status", job)["failed"] or owner.json("here")[0]["guests"])
    owner.call("pause", "10m")
    if not owner.json("here")[0]["guests"]:
        pytest.skip("the limit passed before the pause")
    time.sleep(2.5)
    assert ann.json("status", job)["failed"] == 0
    owner.call("resume")
    assert "--time-limit" in ann.err("wait", job, status=1)


def test_seeds_differ_between_tasks_and_jobs_unless_the_series_is_named(personal):
    def seeds(*options):
        return personal.out("run", "-k", *options, "echo", "{seed}", ":::", "a", "b", ":::", "1", "2").split()

    named = seeds("--seed", "7")
    assert len(set(seeds() + seeds() + named)) == 12
    assert seeds("--seed", "7") == named
    (personal.work / f"in{named[3]}").write_text("shipped")
    line = "cat in{seed} 2>/dev/null || true"
    assert personal.out("run", "--seed", "7", line, ":::", "a", "b", ":::", "1", "2") == "shipped"
