"""Every command on a small input, a large one and ten times that: its time and peak memory should grow no faster."""

import os
import random
import shutil
from pathlib import Path
from typing import Callable

from crowd import requests_ms
from harness import Pool, User, Word, wait_for
from jobs import FALLOW, TRUE
from measure import BUILD, PROGRAMS, SLOTS, heading, new_pool, row, seconds, target
from web import crowd_of, logged_in

# Seconds and MiB, by command and then by size.
Figures = dict[str, list[tuple[float, float]]]


def note(figures: Figures, name: str, user: User, *words: Word) -> None:
    usage = user.work.parent / "usage"
    taken_s = seconds(user, "time", "-o", usage, "-f", "%M", FALLOW, *words)
    figures.setdefault(name, []).append((taken_s, int(usage.read_text()) / 1024))


def report(figures: Figures) -> None:
    for name, sizes in figures.items():
        row(name, "; ".join(f"{s:.3f} s" + (f", {mib:.0f} MiB" if mib else "") for s, mib in sizes))
    # Below a tenth of a second, noise decides a ratio.
    growths = {name: sizes[2][0] / max(sizes[1][0], 0.1) for name, sizes in figures.items()}
    worst = max(growths, key=lambda name: growths[name])
    target(f"tenfold input, at worst ({worst})", growths[worst], "x", most=15)


def table(path: Path, header: str, count: int, line: Callable[[int], str]) -> Path:
    path.write_text(header + "\n" + "".join(line(n) + "\n" for n in range(count)))
    return path


def time_running(figures: Figures, user: User, where: str, count: int) -> None:
    note(figures, f"run, {where}", user, "run", *TRUE, ":::", f"1..{count}")
    table(user.work / "rows.csv", "a,b", count, lambda n: f"{n},x{n}")
    note(figures, f"run -k --params --joblog, {where}", user, "run", "-k", "--params", "rows.csv", "--joblog", "log",
         "/bin/echo", "{a}", "{b}")
    note(figures, f"run --plugin, 50 tasks for each, {where}", user, "run", "--plugin", BUILD / "bench" / "empty.so",
         f"tasks={50 * count}")
    for name in "in", "out":
        shutil.rmtree(user.work / name, ignore_errors=True)
        (user.work / name).mkdir()
    for n in range(count):
        (user.work / "in" / str(n)).write_bytes(os.urandom(1024))
    copy = ["cp", "in/{}", "out/{}", ":::", f"0..{count - 1}"]
    note(figures, f"run, a file in and out, {where}", user, "run", *copy)
    note(figures, f"the same with --resume, {where}", user, "run", "--resume", *copy)


def growth_running(folder: Path) -> None:
    heading(f"Jobs of 10, 2,000 and 20,000 tasks, {SLOTS} at once")
    figures: Figures = {}
    pool, user = new_pool(folder, "--dedicated")
    alone = User(PROGRAMS, folder / "alone")
    with pool:
        for count in 10, 2000, 20000:
            time_running(figures, user, "pool", count)
            time_running(figures, alone, "embedded", count)
    alone.stop_embedded_pool()
    report(figures)


def growth_asking(folder: Path) -> None:
    heading("Asking about a finished job of 10, 100,000 and 1,000,000 tasks")
    figures: Figures = {}
    with Pool(PROGRAMS, folder, options=["--web", "127.0.0.1:0"]) as pool, crowd_of(BUILD, pool, 100, 0.002):
        user = pool.add_user("bench", "admin")
        visitor = logged_in(user)
        for count in 10, 100000, 1000000:
            note(figures, "run --dry-run", user, "run", "--dry-run", "--any-version", "true", ":::", f"1..{count}")
            job = user.detach("--any-version", "true", ":::", f"1..{count}")
            wait_for(lambda: bool(user.json("status", job)["state"] == "done"))
            for words in (["status", job], ["jobs"], ["top", "--once"], ["logs", job, str(count)], ["logs", job],
                          ["results", job], ["wait", job]):
                note(figures, words[0] + ", one task" * (len(words) == 3), user, *words)
            figures.setdefault("the job's page", []).append((requests_ms(visitor, f"/api/jobs/{job}") / 1000, 0))
            note(figures, "remove", user, "remove", job)
    report(figures)


def growth_offline(folder: Path) -> None:
    heading("The commands that need no pool, on 100, 20,000 and 200,000 rows")
    figures: Figures = {}
    user, noise = User(PROGRAMS, folder), random.Random(11)
    path = user.work / "input.csv"
    for count in 100, 20000, 200000:
        table(path, "time,load", count, lambda n: f"{1600000000 + 600 * n},{noise.random() * (n % 144 > 60):.2f}")
        note(figures, "forecast", user, "forecast", "--trace", path, "--csv")
        table(path, "size,kind,seconds", count, lambda n: f"{n % 97 + 1},k{n % 5},{(n % 97 + 1) * (1 + n % 5 / 4)}")
        note(figures, "estimate", user, "estimate", "--log", path, "--csv")
        table(path, "cost", count, lambda n: f"{noise.lognormvariate(3, 0.5):.1f}")
        note(figures, "sim", user, "sim", "--job", path, "--json")
        table(path, "from,to,bytes", count, lambda n: f"{n // 4},{noise.randrange(count // 4)},{noise.randrange(999)}")
        note(figures, "map", user, "map", "--traffic", path, "--topology", f"8:100,{count // 256 + 1}:10,8:1")
    report(figures)


BENCHMARKS = [growth_running, growth_asking, growth_offline]
