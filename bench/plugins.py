"""What fallow itself costs a plugin: empty tasks a second, and an empty round."""

import os
import time
from pathlib import Path

from harness import User
from jobs import FALLOW, dask
from measure import BUILD, SLOTS, heading, interleave, new_pool, row, seconds, target


def empty(user: User, *keys: str) -> float:
    return seconds(user, FALLOW, "run", "--plugin", BUILD / "bench" / "empty.so", *keys)


def plugin_rate(folder: Path) -> None:
    heading(f"Empty plugin tasks a second, {SLOTS} at once, with durable results")
    count, few = 500000, 5000
    pool, user = new_pool(folder, "--dedicated")
    with pool:
        rates = interleave(5, {"fallow, on a pool": lambda: count / empty(user, f"tasks={count}"),
                               "Dask, tuned": lambda: few / float(dask("call", few)["seconds"])})
    for name, samples in rates.items():
        row(name, samples.spell("/s", 0))
    row("over Dask", f"{rates['fallow, on a pool'].median / rates['Dask, tuned'].median:.0f}x")
    target("thousands a second", rates["fallow, on a pool"].median / 1000, least=100)


def commit_ms(folder: Path, count: int) -> float:
    """Of one page, written over an old one as in SQLite's log."""
    with open(folder / "log", "wb", buffering=0) as log:
        log.write(bytes(4096 * count))
        os.fsync(log.fileno())
        start = time.perf_counter()
        for page in range(count):
            os.pwrite(log.fileno(), os.urandom(4096), 4096 * page)
            os.fdatasync(log.fileno())
        return (time.perf_counter() - start) / count * 1000


def plugin_round(folder: Path) -> None:
    heading("A round of one empty task")
    count = 2000
    pool, user = new_pool(folder, "--dedicated")
    with pool:
        times = interleave(5, {"a round": lambda: empty(user, f"rounds={count}") / count * 1000,
                               "a bare commit": lambda: commit_ms(folder, count)})
    for name, samples in times.items():
        row(name, samples.spell("ms"))
    target("a round, less one commit", times["a round"].median - times["a bare commit"].median, " ms", most=1)


BENCHMARKS = [plugin_rate, plugin_round]
