"""How soon a pool of 1,000 agents with a million tasks answers its commands and pages."""

import functools
import time
from pathlib import Path
from typing import Callable

from harness import Pool, User, wait_for
from measure import BUILD, PROGRAMS, heading, interleave, row, seconds, target
from web import Visitor, crowd_of, logged_in

AGENTS = 1000
TASKS = 1000000
TASK_S = 10
WARM_TASKS = 10000
RUNS = 50
TARGET_MS = 100


def command_ms(user: User, *words: str) -> float:
    return 1000 * seconds(user, PROGRAMS / "fallow", *words)


def requests_ms(visitor: Visitor, *paths: str, **headers: str) -> float:
    """One after another, each on a new connection, until the last byte."""
    start = time.perf_counter()
    for path in paths:
        assert visitor.ask(path, "GET", None, **headers).status == 200
    return 1000 * (time.perf_counter() - start)


def contenders_of(admin: User, job: str) -> dict[str, Callable[[], float]]:
    commands = [["agents"], ["agents", "--json"], ["status", job], ["plan", job], ["jobs"]]
    if admin.call("top", "--help", status=None).returncode == 0:
        commands.append(["top", "--once"])
    pages = {"the pool": ["pool", "machines", "jobs"], "machines": ["machines"], "jobs": ["jobs"],
             "the job": [f"jobs/{job}"], "harvest": ["harvest"], "forecasts": ["forecasts"]}
    visitor = logged_in(admin)
    token = admin.out("dashboard", "--metrics-token").strip()

    contenders: dict[str, Callable[[], float]] = {}
    for words in commands:
        contenders[f"fallow {' '.join(words)}"] = functools.partial(command_ms, admin, *words)
    for name, parts in pages.items():
        contenders[f"the page of {name}"] = functools.partial(requests_ms, visitor, *(f"/api/{p}" for p in parts))
    contenders["/metrics"] = functools.partial(requests_ms, visitor, "/metrics", Authorization=f"Bearer {token}")
    return contenders


def measure(folder: Path, n_jobs: int) -> float:
    """Returns the slowest question's 95th percentile."""
    heading(f"An admin's questions, with {AGENTS:,} stand-in agents at work on {n_jobs:,} x {TASKS // n_jobs:,} tasks")
    lines = b"".join(b"%d\n" % task for task in range(TASKS // n_jobs))
    with Pool(PROGRAMS, folder, options=["--web", "127.0.0.1:0"]) as pool, crowd_of(BUILD, pool, AGENTS, TASK_S):
        admin = pool.add_user("bench", "admin")
        jobs = [admin.detach("--any-version", "true", stdin=lines) for _ in range(n_jobs)]

        def total(key: str) -> int:
            return sum(job[key] for job in admin.json("jobs"))

        wait_for(lambda: total("done") > WARM_TASKS)
        before, start = total("done"), time.perf_counter()
        times = interleave(RUNS, contenders_of(admin, jobs[0]))
        rate = (total("done") - before) / (time.perf_counter() - start)
        row("meanwhile", f"{total('running'):,} tasks running, and {rate:,.0f} ending a second")
    for name, samples in times.items():
        row(name, samples.spell("ms", 1))
    return max(samples.percentile(95) for samples in times.values())


def crowd(folder: Path) -> None:
    for n_jobs in (1, 1000):
        slowest_ms = measure(folder / str(n_jobs), n_jobs)
        target("the slowest, at its 95th percentile", slowest_ms, " ms", most=TARGET_MS)


BENCHMARKS = [crowd]
