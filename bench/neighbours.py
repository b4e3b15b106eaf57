"""Three pools with uneven load, beside one pool of the same machines."""

import contextlib
import itertools
import random
import time
from pathlib import Path

from harness import Pool, User
from measure import PROGRAMS, heading, interleave, row, target

# Each lab's cores, and its share of the tasks.
LABS = {"a": (4, 0.75), "b": (8, 0.2), "c": (12, 0.05)}
MACHINE_CORES = 4


def finish_s(users: list[User], count: int, mean_s: float, *options: str) -> float:
    """Tasks sleep, since the machines outnumber this one's cores."""
    noise = random.Random(count)
    start = time.perf_counter()
    runs = []
    for user, (_, share) in zip(users, LABS.values()):
        times = [f"{noise.uniform(0.5, 1.5) * mean_s:.3f}" for _ in range(round(count * share))]
        runs.append(user.start("run", *options, "sleep", ":::", *times))
    for run in runs:
        _, err = run.communicate()
        assert run.returncode == 0, err
    return time.perf_counter() - start


def neighbours(folder: Path) -> None:
    heading("Three pools of 4, 8 and 12 cores, which get 75%, 20% and 5% of the tasks")
    with contextlib.ExitStack() as stack:
        whole = stack.enter_context(Pool(PROGRAMS, folder / "whole"))
        pools = [stack.enter_context(Pool(PROGRAMS, folder / name)) for name in LABS]
        for pool, (cores, _) in zip(pools, LABS.values()):
            for _ in range(cores // MACHINE_CORES):
                for each in pool, whole:
                    each.add_agent("--dedicated", "--cores", str(MACHINE_CORES))
        for lender, borrower in itertools.permutations(pools, 2):
            lender.lend(borrower, 12)
        together, apart = [whole.add_user(name) for name in LABS], [pool.add_user("bench") for pool in pools]
        for count, mean_s in (96, 3), (480, 0.5), (4800, 0.05):
            times = interleave(3, {"one pool": lambda: finish_s(together, count, mean_s),
                                   "neighbours": lambda: finish_s(apart, count, mean_s, "--neighbours")})
            for name, samples in times.items():
                row(f"{count} tasks of {mean_s} s, {name}", samples.spell("s"))
            target("over one pool", times["neighbours"].median / times["one pool"].median, "x", most=1.1)


BENCHMARKS = [neighbours]
