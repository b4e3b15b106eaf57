"""What keeps a desktop from being lent: its owner, its admin, its battery, its heat and its disk."""

import time
from pathlib import Path

import pytest
from conftest import NOBODY, require_root
from harness import User, is_running, wait_for
from test_owner import is_advancing, start_guest

pytestmark = pytest.mark.alone
# An owner's command goes to every agent on the machine, so each test's agents get a /run of their own.
PRIVATE = ["unshare", "--mount", "sh", "-c"]


def hours_from_now(start, end):
    return "-".join(time.strftime("%H:%M", time.localtime(time.time() + 3600 * hours)) for hours in (start, end))


def add_desktop(pool, *options, mounts=""):
    """Returns the desktop's owner, who has no root."""
    require_root()
    run = pool.folder / "run"
    run.mkdir(exist_ok=True)
    enter = [*PRIVATE, f'mount --bind {run} /run && {mounts} exec "$@"', "sh"]
    pool.add_agent("--dedicated", "--cores", "2", *options, prefix=enter)
    visit = [*PRIVATE, f'mount --bind {run} /run && exec "$@"', "sh", *NOBODY]
    return User(pool.programs, pool.folder / "owner", visit)


def reason(owner):
    return next((desk["reason"] for desk in owner.json("here")), None)


def test_the_owner_sees_what_runs_and_for_whom(pool):
    owner = add_desktop(pool)
    assert "the pool has no work" in owner.out("here")
    pool.add_user("ann").detach("sleep 7581 # \x1b[2J{}", ":::", "x")
    [guest] = wait_for(lambda: owner.json("here")[0]["guests"])
    assert guest["user"] == "ann" and guest["command"].startswith("sleep 7581")
    text = owner.out("here")
    assert "Lending 2 of 2 cores" in text and "ann" in text and "\x1b" not in text


def test_a_short_pause_freezes_guests_and_ends_by_itself(pool):
    owner = add_desktop(pool)
    guest = start_guest(pool.add_user("ann"))
    assert "frozen" in owner.out("pause", "10m")
    wait_for(lambda: not is_advancing(guest))
    owner.call("pause", "1")
    wait_for(lambda: is_advancing(guest))


def test_a_long_pause_sends_guests_away_and_outlasts_a_restart(pool):
    owner = add_desktop(pool)
    ann = pool.add_user("ann")
    job = ann.detach("sleep", ":::", "7582")
    wait_for(lambda: is_running("sleep 7582"))
    owner.call("pause")
    wait_for(lambda: not is_running("sleep 7582"))

    pool.kill_and_restart(pool.agents[0])
    assert wait_for(lambda: reason(owner)) == "paused"
    wait_for(lambda: "no desktop is free" in ann.out("status", job))
    owner.call("resume")
    wait_for(lambda: is_running("sleep 7582"))
    assert ann.json("status", job)["failed"] == 0


def test_a_cap_and_quiet_hours_hold_and_outlast_a_restart(pool):
    owner = add_desktop(pool)
    pool.add_user("ann").detach("sleep", ":::", "7583", "7583")
    wait_for(lambda: len(owner.json("here")[0]["guests"]) == 2)
    owner.call("limit", "--cores", "1", "--quiet", hours_from_now(2, 3))
    assert len(owner.json("here")[0]["guests"]) == 1
    owner.call("limit", "--quiet", hours_from_now(-1, 1))
    wait_for(lambda: not is_running("sleep 7583"))

    pool.kill_and_restart(pool.agents[0])
    assert wait_for(lambda: reason(owner)) == "quiet_hours"
    assert "Lending 1 of 2" in owner.out("limit", "--quiet", "none")
    assert "Lending 2 of 2" in owner.out("limit", "--cores", "all")


@pytest.mark.parametrize("hours, expected", [((2, 3), "outside_hours"), ((-1, 1), "free")])
def test_the_admins_hours_hold(pool, hours, expected):
    assert reason(add_desktop(pool, "--hours", hours_from_now(*hours))) == expected


@pytest.mark.parametrize("device, fixed, name, good, bad, expected", [
    ("power_supply/BAT0", {"type": "Battery"}, "status", "Full", "Discharging", "on_battery"),
    ("hwmon/hwmon0", {"name": "coretemp", "temp1_crit": "100000"}, "temp1_input", "60000", "97000", "hot"),
    ("thermal/thermal_zone0", {"trip_point_0_type": "passive", "trip_point_0_temp": "90000"}, "temp", "60000", "88000",
     "hot"),
])
def test_nothing_runs_on_battery_or_when_hot(pool, device, fixed, name, good, bad, expected):
    folder = pool.folder / "class" / device
    folder.mkdir(parents=True)
    for each, content in {**fixed, name: good}.items():
        (folder / each).write_text(content + "\n")
    owner = add_desktop(pool, mounts=f"mount --bind {pool.folder}/class /sys/class &&")
    ann = pool.add_user("ann")
    start_guest(ann)

    (folder / name).write_text(bad + "\n")
    wait_for(lambda: reason(owner) == expected)
    wait_for(lambda: sum(cpu["guest"] for cpu in owner.json("load")["cpus"]) < 0.05)
    (folder / name).write_text(good + "\n")
    wait_for(lambda: sum(cpu["guest"] for cpu in owner.json("load")["cpus"]) > 0.5)


def test_guests_leave_a_disk_that_the_owner_fills(pool):
    state = pool.folder / "desk1"
    state.mkdir()
    owner = add_desktop(pool, mounts=f"mount -t tmpfs -o size=100m none {state} &&")
    ann = pool.add_user("ann")
    job = ann.detach("sleep", ":::", "7584")
    wait_for(lambda: is_running("sleep 7584"))
    with open(f"/proc/{pool.agents[0].process.pid}/cwd/owners-file", "wb") as out:
        out.write(bytes(97 << 20))
    wait_for(lambda: reason(owner) == "short_of_disk")
    assert not is_running("sleep 7584") and ann.json("status", job)["failed"] == 0


def test_inputs_that_do_not_fit_are_not_fetched(pool):
    state = pool.folder / "desk1"
    state.mkdir()
    add_desktop(pool, mounts=f"mount -t tmpfs -o size=40m none {state} &&")
    ann = pool.add_user("ann")
    (ann.work / "large").write_bytes(bytes(39 << 20))
    assert "No space left" in ann.err("run", "wc", ":::", "large", status=1)
    assert not list(Path(f"/proc/{pool.agents[0].process.pid}/cwd").glob("worker/cache/*/*"))
