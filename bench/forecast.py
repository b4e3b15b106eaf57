"""How long a forecast takes."""

import random
from pathlib import Path

from harness import User
from measure import PROGRAMS, heading, interleave, row, seconds, target


def forecast(folder: Path) -> None:
    heading("`fallow forecast` on ten weeks of a random trace")
    user = User(PROGRAMS, folder / "bench")
    chance = random.Random(1)
    loads = [load for _ in range(70 * 24) for load in [chance.choice(["", "0.02", "0.05", "0.95"])] * 6]
    rows = (f"{1800000000 + 600 * slot},{load}\n" for slot, load in enumerate(loads))
    (user.work / "trace.csv").write_text("time,load\n" + "".join(rows))

    def taken_ms(*options: str) -> float:
        return 1000 * seconds(user, PROGRAMS / "fallow", "forecast", "--trace", "trace.csv", *options)

    times = interleave(101, {
        "a week's heat map": taken_ms,
        "one row for ten minutes": lambda: taken_ms("--csv", "--horizon", "10m"),
        "one row for four weeks": lambda: taken_ms("--csv", "--horizon", "28d", "--step", "28d"),
    })
    for name, samples in times.items():
        row(name, samples.spell("ms"))
    week, shortest, longest = (samples.median for samples in times.values())
    target("from typing to exit", week, " ms", most=20)
    target("each week of outlook", (longest - shortest) / 4, " ms", most=1)


BENCHMARKS = [forecast]
