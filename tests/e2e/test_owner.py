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

CPU = max(os.sched_getaffinity(0))


@contextlib.contextmanager
def busy_owner():
    process = subprocess.Popen(["taskset", "-c", str(CPU), "sh", "-c", "while :; do :; done"])
    try:
        yield
    finally:
        process.kill()
        process.wait()


def start_guest(user):
    user.detach("sh -c 'while :; do :; done' {}", ":::", "guest-7551")
    found = wait_for(lambda: subprocess.run(["pgrep", "-f", "^sh .* guest-7551"], capture_output=True).stdout)
    return int(found)


def is_advancing(pid):
    def run_ns():
        return Path(f"/proc/{pid}/schedstat").read_text().split()[0]
    before = run_ns()
    time.sleep(0.4)
    return run_ns() != before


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
    assert sum(cpu["guest"] for cpu in shared.json("load")["cpus"]) > 0.5


def test_guests_freeze_while_the_owner_is_busy_and_thaw_afterwards(pool):
    require_root()
    pool.add_agent()
    user = pool.add_user("ann")
    guest = start_guest(user)
    with busy_owner():
        wait_for(lambda: not is_advancing(guest), "the freeze")
        assert user.json("load")["frozen"]
    wait_for(lambda: is_advancing(guest), "the thaw")


def test_guests_freeze_while_the_worker_hangs(pool, shared):
    [worker] = children_of(pool.agents[0].process.pid)
    guest = start_guest(shared)
    os.kill(worker, signal.SIGSTOP)
    wait_for(lambda: not is_advancing(guest), "the freeze")
    os.kill(worker, signal.SIGCONT)
    wait_for(lambda: is_advancing(guest), "the thaw")
