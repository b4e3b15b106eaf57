"""Tasks that fail, hosts that fail them, damaged files and full disks."""

import contextlib
import hashlib
import os
import signal
import subprocess

import chaos
import pytest
from conftest import require_root
from harness import wait_for

# A personal agent's tasks see the machine's files, and their working folder lies in its state folder.
HOST = "$(pwd | grep -o 'desk[0-9]')"


def user_of_agents(pool, count, cores="1"):
    for _ in range(count):
        pool.add_agent("--cores", cores, personal_for="ann")
    return pool.add_user("ann")


def words_of(path):
    return path.read_text().split() if path.exists() else []


def states_of(user):
    return [agent["state"] for agent in user.json("agents")]


def test_retries_are_further_runs_and_only_the_last_is_delivered(embedded):
    line = "echo >> {}; wc -l < {}; test $(wc -l < {}) -ge {}"
    done = embedded.call("run", "-k", "--retries", "2", line, ":::", "1", "3", "4", status=1)
    assert done.stdout.split() == [b"1", b"3", b"3"]
    assert "1 of 3 tasks failed" in done.stderr.decode()


def test_a_retry_prefers_another_host(pool):
    ann = user_of_agents(pool, 2)
    ann.call("run", "--retries", "2", f"echo {HOST} >> {pool.folder}/runs; exit {{}}", ":::", "1", status=1)
    runs = words_of(pool.folder / "runs")
    assert len(runs) == 3 and runs[0] != runs[1]


@pytest.mark.parametrize("halt", ["2", "soon,fail=2", "now,fail=2"])
def test_a_halted_job_starts_no_more_tasks(pool, halt):
    ann = user_of_agents(pool, 1, cores="2")
    done = ann.call("run", "-k", "-j1", "--halt", halt, "echo {#}; exit {}", ":::", *"010100", status=1)
    assert done.stdout.split() == [b"1", b"2", b"3", b"4"]
    assert "halted, as --halt asked, with 2 of its tasks unfinished" in done.stderr.decode()


def test_halting_soon_waits_for_running_tasks_and_halting_now_does_not(pool):
    ann = user_of_agents(pool, 1, cores="2")
    line = (f"cd {pool.folder}; if test {{}} = bad; then until rm started; do sleep 0.02; done; exit 1; fi; "
            "touch started; until test -e go; do sleep 0.02; done; echo {}")
    assert ann.out("run", "--halt", "now,fail=1", line, ":::", "slow", "bad", status=1) == ""
    job = ann.detach("--halt", "1", line, ":::", "slow", "bad", "late")
    wait_for(lambda: ann.json("status", job)["failed"])
    (pool.folder / "go").touch()
    assert ann.out("wait", job, status=1) == "slow\n"


def test_a_halt_that_is_not_understood_is_refused(embedded):
    for text in "now,success=1", "soon,fail=10%", "now,fail=0", "-1", "":
        assert "--halt takes" in embedded.err("run", "--halt", text, "true", ":::", "1", status=2)


def test_a_broken_host_fails_nothing_is_quarantined_and_comes_back(pool):
    ann = user_of_agents(pool, 2)
    values = [str(n) for n in range(40)]
    line = (f"if test {HOST} = desk1; then echo >> {pool.folder}/failed; exit 1; fi; "
            f"until test $(wc -l < {pool.folder}/failed) -ge 3; do sleep 0.02; done; echo {{}}")
    (pool.folder / "failed").touch()
    process = ann.start("run", "-k", line, ":::", *values)
    wait_for(lambda: "quarantined agent desk1" in pool.coordinator.log)
    assert states_of(ann) == ["quarantined", "online"] or "trying agent desk1" in pool.coordinator.log
    assert process.communicate()[0].decode().split() == values and process.returncode == 0

    meet = f"touch {pool.folder}/{HOST}.ran; until ls {pool.folder}/desk1.ran; do sleep 0.1; done # {{}}"
    ann.call("run", meet, ":::", "1", "2")
    assert states_of(ann) == ["online", "online"]


def test_a_mistyped_job_quarantines_nobody(pool):
    ann = user_of_agents(pool, 3)
    line = f"echo {{}} >> {pool.folder}/runs; no-such-program"
    assert "30 of 30 tasks failed" in ann.err("run", line, ":::", *map(str, range(30)), status=1)
    assert max(map(words_of(pool.folder / "runs").count, map(str, range(30)))) <= 3
    assert "quarantined" not in pool.coordinator.log


def lose_hosts(pool, ann, how, count):
    """Each agent that starts the task is ended in that way, and started again."""
    runs = pool.folder / "runs"
    job = ann.detach(f"echo {HOST} >> {runs}; until test -e {pool.folder}/go; do sleep 0.05; done; echo {{}}",
                     ":::", "through")
    for n in range(count):
        wait_for(lambda: len(words_of(runs)) > n)
        agent = pool.agents[int(words_of(runs)[n][-1]) - 1]
        agent.stop(how)
        if how == signal.SIGKILL or n == 2:
            agent.start()
    return job


def test_a_task_that_three_hosts_crash_under_is_stopped(pool):
    ann = user_of_agents(pool, 4)
    job = lose_hosts(pool, ann, signal.SIGKILL, 3)
    assert "one machine after another crashed" in ann.err("wait", job, status=1)
    assert len(set(words_of(pool.folder / "runs"))) == 3


def test_shutdowns_do_not_count_against_a_task(pool):
    ann = user_of_agents(pool, 3)
    job = lose_hosts(pool, ann, signal.SIGTERM, 3)
    (pool.folder / "go").touch()
    assert ann.out("wait", job) == "through\n"


def test_a_task_that_memory_shortages_keep_evicting_ends_and_asks_for_mem(pool):
    require_root()
    meminfo = pool.folder / "meminfo"
    meminfo.write_text("MemTotal: 8000000 kB\nMemFree: 1000 kB\nMemAvailable: 1000 kB\n")
    short = ["unshare", "--mount", "sh", "-c", f'mount --bind {meminfo} /proc/meminfo && exec "$@"', "-"]
    for _ in range(8):
        pool.add_agent("--dedicated", "--cores", "1", prefix=short)
    assert "say what it needs with --mem" in pool.add_user("ann").err("run", "sleep", ":::", "600", status=1)


# ---- Damaged files

def damage(path):
    path.chmod(0o644)
    with path.open("r+b") as file:
        file.write(b"rot")


def make_input(user, name, size):
    content = os.urandom(size)
    (user.work / name).write_bytes(content)
    return hashlib.sha256(content).hexdigest()


def test_damaged_cached_files_are_fetched_again_by_a_running_agent(pool, shared):
    sizes = {"packed": 1000, "copied": 30000, "lent": 9 << 20, "gone": 20000}
    hashes = [make_input(shared, name, size) for name, size in sizes.items()]
    command = ["run", "sha256sum packed copied lent gone # {}", ":::", "1"]
    before = shared.out(*command)
    packed, copied, lent, gone = (next(pool.agents[0].state.glob(f"worker/cache/*/{name}")) for name in hashes)
    damage(packed)
    damage(copied)
    damage(lent)
    gone.unlink()
    assert shared.out(*command) == before and before.split()[::2] == hashes


def test_a_lent_file_damaged_under_a_task_gives_no_wrong_result(pool, shared):
    right = make_input(shared, "lent", 9 << 20)
    process = shared.start("run", "sleep 0.7; sha256sum lent # {}", ":::", "1")
    wait_for(lambda: list(pool.agents[0].state.glob("cells/*/lent/.f*")) or process.poll() is not None)
    damage(next(pool.agents[0].state.glob(f"worker/cache/*/{right}")))
    pool.add_agent("--dedicated")
    assert process.communicate()[0].decode().split() == [right, "lent"]


def test_a_damaged_stored_input_is_dropped_and_shipped_again(pool):
    ann = pool.add_user("ann")
    right = make_input(ann, "data", 100000)
    job = ann.detach("sha256sum", ":::", "data")
    damage(next(pool.coordinator.state.glob(f"files/*/{right}")))
    pool.add_agent(personal_for="ann")
    wait_for(lambda: "is damaged, and has been dropped" in pool.coordinator.log)
    again = ann.detach("sha256sum", ":::", "data")
    pool.add_agent(personal_for="ann")
    assert ann.out("wait", again).split() == [right, "data"]
    first = ann.call("wait", job, status=None)
    assert first.stdout.decode().split() == ([right, "data"] if first.returncode == 0 else [])


def test_a_damaged_stored_output_fails_its_task_and_holds_up_no_other(pool, personal):
    job = personal.detach("-k", "seq {} > {}.txt; echo {}", ":::", "1", "50000", "3")
    wait_for(lambda: personal.json("status", job)["state"] == "done")
    damage(next(pool.coordinator.state.glob("files/*/*")))
    done = personal.call("wait", job, status=1)
    assert done.stdout == b"1\n3\n" and sorted(os.listdir(personal.work)) == ["1.txt", "3.txt"]
    assert "task 2" in done.stderr.decode() and "damaged on the coordinator's disk" in done.stderr.decode()
    assert personal.json("status", job)["failed"] == 1


# ---- Full disks

@pytest.fixture
def small_disk(folder):
    """Mounts one, and returns its path. List it before `pool`, whose programs must end first."""
    require_root()
    mounted = []

    def mount(path):
        path.mkdir(parents=True, exist_ok=True)
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "small", path], check=False).returncode:
            pytest.skip("cannot mount a small disk")
        mounted.append(path)
        return path

    yield mount
    for path in mounted:
        subprocess.run(["umount", "--lazy", path], check=True)


def fill(disk, leaving=0):
    room = os.statvfs(disk)
    with contextlib.suppress(OSError), open(disk / "ballast", "ab", buffering=0) as file:
        file.write(bytes(room.f_bavail * room.f_frsize - leaving))
    return disk / "ballast"


LONG = "".join(f"{n}\n" for n in range(1, 300001))


def test_outputs_wait_for_a_full_coordinator_which_loses_nothing(small_disk, folder, request):
    disk = small_disk(folder / "coordinator")
    pool = request.getfixturevalue("pool")
    ann = user_of_agents(pool, 1)
    ballast = fill(disk, leaving=1 << 20)
    job = ann.detach(f"echo >> {folder}/runs; seq {{}}", ":::", "300000")
    wait_for(lambda: "the disk is full" in pool.coordinator.log)

    wait_for(lambda: fill(disk) and ann.call("run", "--detach", "echo", ":::", "x", status=None).returncode == 3)
    assert pool.coordinator.process.wait(60) == 1 and "full" in pool.coordinator.log.splitlines()[-2]
    ballast.unlink()
    pool.kill_and_restart(pool.coordinator)
    assert ann.out("wait", job) == LONG and (folder / "runs").read_text() == "\n"


def test_a_full_agents_tasks_run_elsewhere(small_disk, pool):
    disk = small_disk(pool.folder / "desk1")
    ann = user_of_agents(pool, 2)
    fill(disk, leaving=1 << 16)
    for line in "seq 300000 > {}.txt", "seq 300000 # {}":
        out = ann.out("run", line, ":::", "a", "b")
    assert out == 2 * LONG and [path.read_text() for path in ann.work.iterdir()] == [LONG, LONG]


@pytest.mark.parametrize("place", ["work", "home/jobs"])
def test_a_full_disk_at_home_tears_nothing_and_wait_delivers_later(small_disk, pool, place):
    ann = user_of_agents(pool, 1)
    ballast = fill(small_disk(pool.folder / "ann" / place), leaving=1 << 16)
    assert "No space left" in ann.err("run", "seq 300000 > {}; echo {}", ":::", "a", status=2)
    ballast.unlink()
    assert os.listdir(ann.work) == []
    assert ann.out("wait", "1") == "a\n" and (ann.work / "a").read_text() == LONG


def test_chaos_loses_repeats_and_tears_nothing(programs, folder):
    chaos.run(programs, folder, int(os.environ.get("FALLOW_SEED", 1)), 25)
