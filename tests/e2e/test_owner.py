"""Measuring the owner, and giving way."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import require_root
from harness import children_of, wait_for

pytestmark = pytest.mark.alone
CPU = max(os.sched_getaffinity(0))


@contextlib.contextmanager
def busy_owner():
    process = subprocess.Popen(["taskset", "-c", str(CPU), "sh", "-c", "while :; do :; done"])
    try:
        yield
    finally:
        process.kill()
        process.wait()


def start_guest(user, line="sh -c 'while :; do :; done'"):
    user.detach(line, ":::", "guest-7551")
    pattern = f"^{line.split()[0]} .* guest-7551"
    return int(wait_for(lambda: subprocess.run(["pgrep", "-f", pattern], capture_output=True).stdout))


def is_advancing(pid):
    def run_ns():
        return Path(f"/proc/{pid}/schedstat").read_text().split()[0]
    before = run_ns()
    time.sleep(0.4)
    return run_ns() != before


def require_quiet(user):
    if sum(cpu["owner"] for cpu in user.json("load")["cpus"]) > 0.05:
        pytest.skip("this machine has a real owner at work")


def owner_share(user):
    load = user.json("load")
    return load["source"], next(cpu["owner"] for cpu in load["cpus"] if cpu["cpu"] == CPU)


def test_the_probe_sees_an_owner_that_never_switches(shared):
    with busy_owner():
        source, share = owner_share(shared)
    assert source == "bpf" and share > 0.8


def test_without_root_or_an_agent_load_reads_proc_stat(embedded):
    with busy_owner():
        if embedded.json("load")["agent"]:
            pytest.skip("an agent runs on this machine")
        source, share = owner_share(embedded)
    assert source == "procstat" and share > 0.8


def test_guests_are_not_taken_for_the_owner(shared):
    guest = start_guest(shared)
    assert "/fallow.slice/" in Path(f"/proc/{guest}/cgroup").read_text()
    wait_for(lambda: sum(cpu["guest"] for cpu in shared.json("load")["cpus"]) > 0.5, "the guest's time")


def test_guests_freeze_while_the_owner_is_busy_and_thaw_afterwards(pool):
    require_root()
    user = pool.add_user("ann")
    require_quiet(user)
    pool.add_agent()
    guest = start_guest(user)
    with busy_owner():
        wait_for(lambda: not is_advancing(guest), "the freeze")
        assert user.json("load")["frozen"]
    wait_for(lambda: is_advancing(guest), "the thaw")


def test_beside_a_steady_job_guests_compute_on_the_other_cpus_but_do_not_sweep_memory(pool):
    require_root()
    user = pool.add_user("ann")
    require_quiet(user)
    siblings = Path(f"/sys/devices/system/cpu/cpu{CPU}/topology/thread_siblings").read_text().replace(",", "")
    others = {cpu for cpu in os.sched_getaffinity(0) if not int(siblings, 16) >> cpu & 1}
    if not others:
        pytest.skip("this machine has one core")
    pool.add_agent()
    guest = start_guest(user)
    with busy_owner():
        time.sleep(28)
        wait_for(lambda: is_advancing(guest) and os.sched_getaffinity(guest) == others, "a place beside the job")

        user.call("cancel", "last")
        sweeper = start_guest(user, "python3 -c 'memory = b\"x\" * 400000000\nwhile True: memory.find(b\"y\")'")
        wait_for(lambda: not is_advancing(sweeper) and not user.json("load")["frozen"], "a freeze of its own")
    wait_for(lambda: is_advancing(sweeper) and CPU in os.sched_getaffinity(sweeper), "the whole machine")


@pytest.mark.parametrize("who", ["worker", "keeper", "both"])
def test_guests_stop_while_the_agent_hangs(pool, shared, who):
    keeper = pool.agents[0].process.pid
    [worker] = children_of(keeper)
    hung = {"worker": [worker], "keeper": [keeper], "both": [worker, keeper]}[who]
    guest = start_guest(shared)
    try:
        for pid in hung:
            os.kill(pid, signal.SIGSTOP)
        wait_for(lambda: not is_advancing(guest), "the stop")
    finally:
        for pid in hung:
            os.kill(pid, signal.SIGCONT)
    wait_for(lambda: is_advancing(guest), "the thaw")


def test_load_watch_draws_a_bar_for_each_cpu(shared):
    with busy_owner(), shared.start("load", "--watch") as process:
        lines = [process.stdout.readline().decode() for _ in range(2 * (os.cpu_count() + 4) - 1)]
        process.kill()
    assert sum(line.startswith(f"{CPU} ") and "#" * 20 in line for line in lines) == 2
