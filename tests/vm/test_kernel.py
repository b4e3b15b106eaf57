"""What only Debian's own kernel, under systemd and with every cgroup controller, can show. Run by scripts/vm."""

import hashlib
import os
import time
from pathlib import Path

import pytest
from desktop import output_of, session, spinner
from harness import wait_for

CGROUPS = Path("/sys/fs/cgroup")
SLICE = CGROUPS / "fallow.slice"


def field(path, name):
    return int(dict(line.split() for line in path.read_text().splitlines())[name])


def wait_quietly_for(condition, what):
    """The tests count as the owner, and under emulation frequent polling is enough to keep guests away."""
    return wait_for(lambda: time.sleep(2) or condition(), what)


def start_guests(user, count):
    """Returns the `cgroup.events` of the first one's cell."""
    def running():
        cells = [procs.parent for procs in SLICE.glob("*/cell-*/cgroup.procs") for pid in procs.read_text().split()
                 if Path(f"/proc/{pid}/comm").read_text() == "bash\n"]
        return len(cells) >= count and cells

    user.detach("while :; do :; done # {}", ":::", *map(str, range(count)))
    return wait_quietly_for(running, "the guests")[0] / "cgroup.events"


def guest_share():
    """Of all CPUs, as the kernel counts it."""
    before_us, start_s = field(SLICE / "cpu.stat", "usage_usec"), time.monotonic()
    time.sleep(3)
    used_s = (field(SLICE / "cpu.stat", "usage_usec") - before_us) / 1e6
    return used_s / (time.monotonic() - start_s) / os.cpu_count()


def test_the_machine_is_like_a_desktop():
    assert Path("/proc/1/comm").read_text() == "systemd\n"
    assert {"cpu", "io", "memory", "pids"} <= set((CGROUPS / "cgroup.controllers").read_text().split())
    assert " /sys/fs/bpf bpf " in Path("/proc/mounts").read_text()
    assert "/dev/vdb" in Path("/proc/swaps").read_text()


def test_logind_takes_the_owners_hints():
    with session() as owner:
        assert owner.get("Active") == "true"
        for idle, locked in ((True, False), (False, True)):
            owner.set_idle(idle)
            owner.set_locked(locked)
            assert (owner.get("IdleHint") == "true", owner.get("LockedHint") == "true") == (idle, locked)


def test_the_probe_loads_and_sees_the_owner(shared):
    with spinner(1):
        load = shared.json("load")
    assert load["source"] == "bpf" and load["cpus"][1]["owner"] > 0.8


def test_the_alarm_freezes_a_guest_when_the_owner_spins(pool):
    pool.add_agent()
    user = pool.add_user("ann")
    assert user.json("load")["source"] == "bpf"
    events = start_guests(user, 1)
    wait_quietly_for(lambda: not field(events, "frozen"), "a quiet machine")

    # Without the alarm, only a load that lasts over a second freezes guests. This loop is a shorter one.
    end_s = time.monotonic() + 0.5
    while not field(events, "frozen"):
        assert time.monotonic() < end_s, "no alarm"

    with spinner(1):
        wait_for(lambda: field(events, "frozen"), "the freeze")
        assert guest_share() < 0.001 and user.json("load")["frozen"]
    wait_quietly_for(lambda: not field(events, "frozen"), "the thaw")


def test_guests_that_are_never_frozen_still_leave_the_cpus_to_the_owner(shared):
    events = start_guests(shared, 2)
    assert (SLICE / "cpu.idle").read_text() == "1\n"
    assert guest_share() > 0.4
    with spinner(0), spinner(1):
        assert guest_share() < 0.05
        assert not field(events, "frozen")


@pytest.mark.parametrize("event", ["login", "reload"])
def test_the_slice_stays_idle_when_systemd_rearranges_its_cgroups(shared, event):
    assert (SLICE / "cpu.idle").read_text() == "1\n"
    if event == "login":
        with session():
            pass
    else:
        output_of("systemctl", "daemon-reload")
    time.sleep(3)
    assert (SLICE / "cpu.idle").read_text() == "1\n"


def test_a_large_input_is_lent_through_an_overlay(shared):
    content = os.urandom(9 << 20)
    (shared.work / "large").write_bytes(content)
    line = "stat -f -c %T .; stat -c '%h %U' {}; sha256sum < {}; echo more >> {}"
    # The second job gets the cached file, which the first one's write must not have reached.
    for _ in range(2):
        out = shared.out("run", line, ":::", "large").split()
        assert out == ["overlayfs", "1", "guest", hashlib.sha256(content).hexdigest(), "-"]
        (shared.work / "large").write_bytes(content)


def test_the_sandbox_builds(shared):
    line = "id -un; echo $PPID; grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status | cut -f 2; ls / # {}"
    name, parent, capabilities, no_new_privileges, seccomp, *root = shared.out("run", line, ":::", "x").split()
    assert (name, parent, int(capabilities, 16), no_new_privileges, seccomp) == ("guest", "1", 0, "1", "2")
    assert "usr" in root and not {"root", "run", "var", "mnt"} & set(root)
