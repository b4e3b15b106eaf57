"""What users are told of the planner's view: `plan`, `why`, finish times, `--dry-run` and `share`."""

import re
from xml.etree import ElementTree

import pytest
from harness import wait_for

# Each sleeps for longer than any test, and says so.
SLEEPERS = ["--cost", "1", "sleep", ":::", *["3600"] * 6]


@pytest.fixture
def ann(pool):
    """A user with two cores, whatever else this machine is doing."""
    pool.add_agent("--dedicated", "--cores", "2", personal_for="ann")
    return pool.add_user("ann")


def test_plan_status_and_why_follow_a_job(ann):
    job = ann.detach("-j", "1", *SLEEPERS)
    wait_for(lambda: ann.json("why", job)["waits_for"] == "limit")
    assert ann.out("why", job) == f"job {job} is running 1 task: its -j allows no more tasks at once.\n"
    ann.call("cancel", job)
    assert "was cancelled" in ann.out("why", job) and ann.json("plan", job)["bars"] == []

    job = ann.detach(*SLEEPERS)
    wait_for(lambda: ann.json("status", job)["running"] == 2)
    plan = ann.json("plan", job)
    assert sorted(bar["task"] for bar in plan["bars"]) == [1, 2, 3, 4, 5, 6]
    assert sorted(bar["kind"] for bar in plan["bars"]) == ["planned"] * 4 + ["running"] * 2
    status = ann.json("status", job)
    assert 0 < status["seconds_left_low"] <= status["seconds_left"] <= status["seconds_left_high"]
    assert re.search(r"finish .*80% range: .* to ", ann.out("status", job))

    screen = ann.out("plan", job, "--svg", "plan.svg")
    assert re.search(r"^desk1:2 +\d█+\d░", screen, re.MULTILINE), screen
    texts = {text.text for text in ElementTree.parse(ann.work / "plan.svg").findall("{*}text")}
    assert {"desk1:1", "desk1:2", "running", "planned", *"123456"} <= texts


def test_why_gives_the_next_step(pool):
    ann = pool.add_user("ann")
    job = ann.detach("exit {};", ":::", "1")
    assert "is waiting: no agent is connected and in service; `fallow agents`" in ann.out("why", job)
    assert ann.json("status", job)["seconds_left"] is None
    pool.add_agent("--dedicated", personal_for="ann")
    wait_for(lambda: ann.json("why", job)["state"] == "failed")
    assert f"`fallow status {job}`" in ann.out("why", job) and f"`fallow wait {job}`" in ann.out("why", job)


def test_the_higher_priority_goes_first(pool):
    ann = pool.add_user("ann")
    low, high = (ann.detach("--priority", priority, *SLEEPERS) for priority in ("-1", "5"))
    pool.add_agent("--dedicated", "--cores", "1", personal_for="ann")
    wait_for(lambda: ann.json("why", high)["running"])
    assert ann.json("why", low)["waits_for"] == "own_jobs" and ann.json("why", low)["running"] == 0


def test_a_dry_run_shows_the_job_and_leaves_nothing(ann):
    (ann.work / "a b.txt").write_bytes(bytes(2048))
    screen = ann.out("run", "--dry-run", "wc {1} > {2}.out", ":::", "a b.txt", "c", ":::", *"1234")
    assert "tasks    8\n" in screen and "wc 'a b.txt' > 2.out\n" in screen and "and 3 more" in screen
    assert "1 file, 2.0 KiB" in screen and "unknown until a task has run" in screen
    assert ann.json("jobs") == [] and not list(ann.work.glob("*.out"))
    assert "cores" in ann.err("run", "--dry-run", "--cores", "999", "true", ":::", "1", status=2)


def test_a_dry_run_forecasts_a_large_job_from_a_fair_sample(ann):
    """Every second task is free, so a sample that took every hundredth would see no work at all."""
    index = ann.json("agents")[0]["index"]
    many = [str(n) for n in range(20000)]
    cost = f"{2 * index:.3f}"
    screen = ann.out("run", "--dry-run", "--cost", "2", "true", ":::", *many, ":::", "0", cost)
    assert "tasks    40000\n" in screen and re.search(r"finish .* in \d+h\d+m \(80% range: ", screen), screen


def test_a_dry_run_of_long_values_fits_a_frame(embedded):
    screen = embedded.out("run", "--dry-run", "echo", stdin=(b"x" * 20000 + b"\n") * 400)
    assert "tasks    400\n" in screen and "tasks run in place" in screen and "1 machine could" in screen


def test_only_an_admin_sets_weights_and_sees_everyones(pool):
    ann, boss = pool.add_user("ann"), pool.add_user("boss", "admin")
    assert "only an admin" in ann.err("share", "ann", "9", status=2)
    assert 'no user "bob"' in boss.err("share", "bob", "2", status=2)
    assert re.search(r"^ann +2\.5 ", boss.out("share", "ann", "2.5"), re.MULTILINE)
    assert ann.json("share") == [{"user": "ann", "weight": 2.5, "usage_cores": 0, "running": 0,
                                 "stored_bytes": 0, "quota_bytes": 50 << 30}]
    assert {"ann", "boss"} <= {share["user"] for share in boss.json("share")}


@pytest.mark.parametrize("command", ["sim", "plan", "why", "share"])
def test_help_has_an_example(embedded, command):
    assert re.search(rf"Examples?:\n  fallow {command}", embedded.out(command, "--help"))
