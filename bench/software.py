"""What matching a program and shipping an environment cost a job of one task."""

import subprocess
import sys
from pathlib import Path

from measure import PROGRAMS, heading, interleave, new_pool, row, seconds

FILES = 50000


def software(folder: Path) -> None:
    heading(f"One task, with a matched program and in an environment of {FILES:,} files")
    pool, user = new_pool(folder, "--dedicated")

    def one_task_ms(*options: str) -> float:
        return 1000 * seconds(user, PROGRAMS / "fallow", "run", *options, "true", "-", ":::", "x")

    with pool:
        times = interleave(50, {"its program matched": one_task_ms,
                                "with --any-version": lambda: one_task_ms("--any-version")})
        prefix = folder / "env"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
        for number in range(FILES):
            path = prefix / "share" / str(number // 100) / str(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{number:08}" * 500)
        user.env["VIRTUAL_ENV"] = str(prefix)
        times |= interleave(1, {"the environment's first job": one_task_ms})
        times |= interleave(10, {"its later jobs": one_task_ms})
    for name, samples in times.items():
        row(name, samples.spell(" ms", 1))


BENCHMARKS = [software]
