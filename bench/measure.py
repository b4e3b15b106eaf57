"""What the benchmarks share: timing, interleaving, and printing figures beside their targets."""

import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional

from harness import ROOT, Pool, User, Word

BUILD = ROOT / "build" / "release"
PROGRAMS = BUILD / "bin"
SLOTS = 2


@dataclass
class Samples:
    values: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def percentile(self, percent: int) -> float:
        return statistics.quantiles(self.values, n=100, method="inclusive")[percent - 1]

    def spell(self, unit: str, digits: int = 2) -> str:
        return (f"{self.median:,.{digits}f} {unit}"
                f"  ({min(self.values):,.{digits}f} to {max(self.values):,.{digits}f}, {len(self.values)} runs)")


def interleave(runs: int, contenders: dict[str, Callable[[], float]]) -> dict[str, Samples]:
    """Takes turns, so that a noisy minute hurts everyone alike."""
    samples = {name: Samples([]) for name in contenders}
    for _ in range(runs):
        for name, run in contenders.items():
            samples[name].values.append(run())
    return samples


def seconds(user: User, *command: Word, stdin: Optional[Path] = None) -> float:
    """The time from typing a command in the user's folder to its exit, which must be a success."""
    with open(stdin or "/dev/null", "rb") as source:
        start = time.perf_counter()
        subprocess.run(command, stdin=source, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True,
                       cwd=user.work, env={**user.env, "HOME": str(user.home)})
        return time.perf_counter() - start


def new_pool(folder: Path, *agent_options: str) -> tuple[Pool, User]:
    """With one shared agent."""
    pool = Pool(PROGRAMS, folder)
    pool.add_agent("--cores", str(SLOTS), *agent_options)
    return pool, pool.add_user("bench")


def heading(text: str) -> None:
    print(f"\n{text}", flush=True)


def row(name: str, figure: str) -> None:
    print(f"  {name:<50}{figure}", flush=True)


def target(name: str, value: float, unit: str = "", least: Optional[float] = None,
           most: Optional[float] = None) -> None:
    met = (least is None or value >= least) and (most is None or value <= most)
    bound = f"at least {least:g}" if least is not None else f"at most {most:g}"
    row(f"> {name}", f"{value:,.3g}{unit}  target: {bound}{unit}, {'met' if met else 'MISSED'}")
