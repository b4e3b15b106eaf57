"""How fast the pool gets over faults, and that a thousand of them lose nothing."""

import os
import signal
import time
from pathlib import Path
from typing import Callable

import chaos as chaos_test
from harness import Pool
from measure import PROGRAMS, Samples, heading, row, target

N_FAULTS = 1000
N_QUEUED = 1_000_000


def seconds_until(condition: Callable[[], object], start: float) -> float:
    while not condition():
        if time.monotonic() > start + 120:
            raise TimeoutError("the pool did not recover")
        time.sleep(0.005)
    return time.monotonic() - start


def lines_of(path: Path) -> list[str]:
    return path.read_text().splitlines() if path.exists() else []


def silence(folder: Path) -> None:
    heading("An agent falls silent under a task")
    samples = Samples([])
    for n in range(3):
        with Pool(PROGRAMS, folder / str(n)) as pool:
            cable, runs = chaos_test.Cable(pool.port), pool.folder / "runs"
            chaos_test.add_wired_agent(pool, cable, "bench")
            pool.add_user("bench").detach(f"echo >> {runs}; sleep {{}}", ":::", "600")
            seconds_until(lambda: lines_of(runs), time.monotonic())
            pool.add_agent(personal_for="bench")
            # At different points between two heartbeats.
            time.sleep(2 * n)
            cable.plugged.clear()
            samples.values.append(seconds_until(lambda: len(lines_of(runs)) > 1, time.monotonic()))
            cable.close()
    row("until the task runs on another agent", samples.spell("s", 1))
    target("the longest", max(samples.values), " s", most=30)


def restart(folder: Path) -> None:
    heading(f"The coordinator is killed with {N_QUEUED:,} tasks queued, and started again")
    answers, starts = Samples([]), Samples([])
    with Pool(PROGRAMS, folder) as pool:
        runs = folder / "runs"
        for _ in range(2):
            pool.add_agent("--cores", "1", personal_for="bench")
        user = pool.add_user("bench")
        job = user.detach(f"echo {{}} >> {runs}; sleep 0.05",
                          stdin="".join(f"{n}\n" for n in range(N_QUEUED)).encode())
        for _ in range(5):
            time.sleep(1)
            pool.coordinator.stop(signal.SIGKILL)
            # The agents run out of queued tasks, so the next to start shows that the pool serves again.
            n_before = 0
            while n_before != (n_before := len(lines_of(runs))):
                time.sleep(1)
            start = time.monotonic()
            pool.coordinator.start()
            answers.values.append(seconds_until(lambda: user.call("status", job, status=None).returncode == 0, start))
            starts.values.append(seconds_until(lambda: len(lines_of(runs)) > n_before, start))
        ran = lines_of(runs)
    row("until `fallow status` answers", answers.spell("s"))
    row("until a queued task starts", starts.spell("s"))
    target("the longest", max(starts.values), " s", most=1)
    target(f"tasks run twice, of {len(ran)}", len(ran) - len(set(ran)), most=0)


def chaos(folder: Path) -> None:
    heading(f"{N_FAULTS:,} kills, pauses and partitions; FALLOW_SEED chooses them")
    start = time.monotonic()
    done = chaos_test.run(PROGRAMS, folder, int(os.environ.get("FALLOW_SEED", 1)), N_FAULTS)
    for name, count in sorted(done.counts.items()):
        row(name.replace("_", " "), str(count))
    row("tasks, none lost, repeated or torn", f"{done.n_jobs * chaos_test.TASKS_A_JOB:,}")
    row("time", f"{time.monotonic() - start:.0f} s")


BENCHMARKS = [silence, restart, chaos]
