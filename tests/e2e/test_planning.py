"""The planner in a live pool: copies, moves, shares, and room."""

import pytest
from conftest import NOBODY, require_root
from harness import User, wait_for
from test_platform import WITHOUT_SSE4_2
from test_terms import PRIVATE

pytestmark = pytest.mark.alone
# Shows what the attempt was given, and ends as the desktop's own folder says, once it says so.
OBEDIENT = "echo {seed}; until test -s /mnt/verdict; do sleep 0.05; done; exit $(< /mnt/verdict) # {}"


class Desktop:
    """One core, whose owner's commands reach no other agent, and whose guests see `self.shown` as /mnt."""

    def __init__(self, pool, name):
        require_root()
        run, self.shown = pool.folder / f"run-{name}", pool.folder / f"shown-{name}"
        run.mkdir()
        self.shown.mkdir()
        enter = [*PRIVATE, f'mount --bind {run} /run && mount --bind {self.shown} /mnt && exec "$@"', "sh"]
        pool.add_agent("--dedicated", "--cores", "1", "--folder", "/mnt", prefix=enter)
        self.owner = User(pool.programs, pool.folder / f"owner-{name}", [*enter, *NOBODY])

    def guests(self):
        return self.owner.json("here")[0]["guests"]

    def decide(self, status):
        (self.shown / "verdict").write_text(str(status))


def freeze_and_add_a_desktop(pool, *options):
    """The second desktop comes last, so the task starts on the first."""
    first, ann = Desktop(pool, "a"), pool.add_user("ann")
    job = ann.detach("--seed", "7", *options, OBEDIENT, ":::", "x")
    wait_for(first.guests)
    first.owner.call("pause", "10m")
    second = Desktop(pool, "b")
    wait_for(second.guests)
    return ann, job, first, second


def test_a_frozen_task_is_copied_with_its_seed_and_the_loser_is_stopped(pool):
    ann, job, first, second = freeze_and_add_a_desktop(pool)
    second.decide(0)
    seed = ann.out("wait", job)
    wait_for(lambda: not first.guests())
    assert seed.strip().isdigit() and seed == ann.out("run", "--seed", "7", "echo {seed} # {}", ":::", "x")
    assert ann.json("status", job)["done"] == 1


def test_without_copies_a_frozen_task_is_moved(pool):
    ann, job, first, second = freeze_and_add_a_desktop(pool, "--no-copies")
    assert not first.guests()
    second.decide(0)
    assert len(ann.out("wait", job).split()) == 1


def test_a_small_job_passes_another_users_million(shared, pool):
    big = shared.detach("sleep 0.2 # {1} {2}", ":::", *map(str, range(1000)), ":::", *map(str, range(1000)))
    wait_for(lambda: shared.json("status", big)["done"])
    assert pool.add_user("bob").out("run", "-k", "echo", ":::", *"0123456789").split() == list("0123456789")
    assert shared.json("status", big)["done"] < 2000


def test_a_users_higher_priority_goes_first(pool):
    ann = pool.add_user("ann")
    jobs = [ann.detach("--priority", priority, "date +%s%N # {}", ":::", "x", "y") for priority in ("0", "5", "-1")]
    pool.add_agent("--cores", "1", personal_for="ann")
    times = [[int(line) for line in ann.out("wait", job).split()] for job in jobs]
    assert max(times[1]) < min(times[0]) and max(times[0]) < min(times[2])


def test_tasks_whose_memory_would_not_fit_together_take_turns(pool):
    pool.add_agent("--cores", "2", personal_for="ann")
    ann = pool.add_user("ann")
    room = wait_for(lambda: ann.json("agents")[0].get("free_memory_bytes"))
    line = "date +%s%N; sleep 0.3; date +%s%N # {}"
    times = [int(word) for word in ann.out("run", "--mem", f"{room * 2 // 3 >> 20}M", line, ":::", *"abc").split()]
    assert len(times) == 6 and times == sorted(times)


def test_a_task_of_all_cores_gets_in_between_small_ones(shared):
    big = shared.detach("sleep 0.{1} # {2}", ":::", "15", "25", "35", ":::", *map(str, range(3000)))
    wait_for(lambda: shared.json("status", big)["done"])
    assert shared.out("run", "--cores", "2", "echo", ":::", "wide") == "wide\n"
    assert shared.json("status", big)["done"] < 2000


def test_tasks_go_only_to_machines_with_the_extensions_that_they_need(pool):
    if "sse4_2" not in open("/proc/cpuinfo").read():
        pytest.skip("needs a CPU with SSE 4.2")
    pool.add_agent("--cores", "2", personal_for="ann", prefix=WITHOUT_SSE4_2)
    able = pool.add_agent("--cores", "1", personal_for="ann")
    ann = pool.add_user("ann")
    assert set(ann.out("run", "--cpu", "sse4_2", "pwd -P | grep -o desk. # {}", ":::", *"abcdef").split()) == {"desk2"}
    able.stop()
    job = ann.detach("--cpu", "sse4_2", "true", ":::", "x")
    wait_for(lambda: ann.json("why", job)["waits_for"] == "match")


def test_the_time_left_counts_stated_costs_beyond_the_window(pool):
    pool.add_agent("--cores", "2", personal_for="ann")
    ann = pool.add_user("ann")
    costs = range(100, 5000)
    job = ann.detach("--cost", "1", "sleep", ":::", *map(str, costs))
    # The agent may not have measured its speed yet.
    wait_for(lambda: ann.json("status", job)["seconds_left"] ==
             pytest.approx(sum(costs) / 2 / ann.json("agents")[0]["index"], rel=0.15), "the right time left")
