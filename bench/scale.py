"""One coordinator at its full size, and an agent that is far away."""

import os
import time
from pathlib import Path

from harness import Pool, status_kib
from jobs import FALLOW
from measure import BUILD, PROGRAMS, SLOTS, heading, interleave, row, seconds, target
from network import DelayLine
from web import crowd_of

AGENTS = 1000
USERS = 50
TASKS = int(os.environ.get("FALLOW_TASKS", 10000000))
TASK_S = 0.02
DELAY_MS = 50


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def scale(folder: Path) -> None:
    heading(f"{TASKS:,} tasks of {USERS} users, on {AGENTS:,} stand-in agents that share the coordinator's cores")
    with Pool(PROGRAMS, folder) as pool, crowd_of(BUILD, pool, AGENTS, TASK_S):
        users = [pool.add_user(f"user{n}") for n in range(USERS)]
        admin, pid = pool.add_user("bench", "admin"), pool.coordinator.process.pid
        start, start_cpu_s = time.perf_counter(), cpu_s(pid)
        for run in [user.start("run", "--detach", "--any-version", "true", ":::", f"1..{TASKS // USERS}")
                    for user in users]:
            assert run.communicate()[0]
        answers_ms = []
        while sum(job["done"] for job in admin.json("jobs")) < TASKS:
            answers_ms.append(1000 * seconds(admin, FALLOW, "jobs"))
            time.sleep(0.5)
        taken_s, peak_mib = time.perf_counter() - start, status_kib(pid, "VmHWM") / 1024
        row("the coordinator's CPU time for a result", f"{(cpu_s(pid) - start_cpu_s) / TASKS * 1e6:.1f} µs")
        row("`fallow jobs` meanwhile, at its slowest", f"{max(answers_ms):.0f} ms")
    target("thousands of results a second, on disk", TASKS / taken_s / 1000, least=100)
    target("the coordinator's peak memory", peak_mib, " MiB", most=256)


def distance(folder: Path) -> None:
    heading(f"Tasks of 10 ms, on an agent whose link delays each way by {DELAY_MS} ms")
    count = 3000
    with Pool(PROGRAMS, folder) as pool, DelayLine(pool.port, DELAY_MS / 1000) as line:
        pool.add_agent("--dedicated", "--cores", str(SLOTS), address=line.address)
        user = pool.add_user("bench")
        (user.work / "times").write_text("0.01\n" * count)
        times = interleave(3, {
            "xargs, at home": lambda: seconds(user, "xargs", "-a", "times", f"-P{SLOTS}", "-n1", "sleep"),
            "fallow": lambda: seconds(user, FALLOW, "run", "sleep", "::::", "times")})
    for name, samples in times.items():
        row(name, samples.spell("s"))
    target("the cores' busy share, whole command", 100 * times["xargs, at home"].median / times["fallow"].median, "%",
           least=95)


BENCHMARKS = [scale, distance]
