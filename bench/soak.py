"""Half an hour of mixed jobs, owners and faults: no result may be lost or doubled, and no daemon may keep growing."""

import contextlib
import os
import random
import shutil
import statistics
import subprocess
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Iterator

from chaos import TASKS_A_JOB, Chaos
from harness import Daemon, Pool, User, Word, children_of, status_kib, wait_for
from measure import BUILD, PROGRAMS, heading, row, target

REST_S = 4
# Longer than an agent keeps its link and its tasks in silence.
LONG_FAULT_S = 30
# Each figure, what sums up its samples, and the growth that is only noise. A running guest holds descriptors, and an
# agent's cache is meant to fill, up to a limit of its own.
FIGURES: list[tuple[str, Callable[[list[float]], float], float]] = [
    ("Median RSS in MiB", statistics.median, 1), ("Fewest descriptors", min, 4),
    ("Median disk use in MiB, without caches", statistics.median, 2)]
COUNTER = """mkdir -p state/$1
touch state/$1/steps
while n=$(wc -l < state/$1/steps); [ $n -lt 6 ]; do echo $1.$n >> state/$1/steps; sleep 0.5; done
cat state/$1/steps
"""


def lines(values: range) -> str:
    return "".join(f"{value}\n" for value in values)


class Researcher:
    """Runs one job after another, checks all that each prints, and removes it."""

    def __init__(self, user: User, seed: int) -> None:
        self.user = user
        self.random = random.Random(seed)
        self.counts: Counter[str] = Counter()
        (user.work / "count").write_text(COUNTER)
        shutil.copy(BUILD / "bench" / "ring", user.work)
        self.checksum = subprocess.check_output(["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2",
                                                 user.work / "ring", "0", "2", "64"], text=True).split()[0]

    def insist(self, *words: Word, status: int = 0) -> str:
        """Calls again while the pool is unreachable, and returns what all the calls printed."""
        calls = []

        def is_answered() -> bool:
            calls.append(self.user.call(*words, status=None))
            return calls[-1].returncode != 3

        wait_for(is_answered, "the pool")
        assert calls[-1].returncode == status, calls[-1]
        return "".join(call.stdout.decode() for call in calls)

    def deliver(self, command: str, *words: Word, status: int = 0, cancel: bool = False) -> str:
        job = self.insist(command, "--detach", *words).strip()
        if cancel:
            time.sleep(self.random.uniform(0, 2))
            self.insist("cancel", job)
        printed = self.insist("wait", job, status=status)
        self.insist("remove", job)
        return printed

    def expect(self, expected: str, *words: Word, status: int = 0) -> None:
        printed = self.deliver("run", "-k", *words, status=status)
        assert printed == expected, (words, printed)

    def tiny(self) -> None:
        self.expect(lines(range(100)), "echo", ":::", "0..99")

    def files(self) -> None:
        data = self.random.randbytes(300000)
        (self.user.work / "data").write_bytes(data)
        self.expect("", "--in", "data", "tail -c +{} data > tail{}", ":::", "1..4")
        for n in range(4):
            path = self.user.work / f"tail{n + 1}"
            assert path.read_bytes() == data[n:], path
            path.unlink()

    def checkpointed(self) -> None:
        self.expect("".join(f"{task}.{step}\n" for task in "ab" for step in range(6)),
                    "--checkpoint", "state/{}/", "--checkpoint-every", "1", "bash", "count", ":::", "a", "b")

    def plugin(self) -> None:
        printed = self.deliver("run", "--plugin", BUILD / "bench" / "empty.so", "rounds=10", "tasks=100")
        assert printed == "1000\n", printed

    def failing(self) -> None:
        self.expect(lines(range(10)), "--retries", "1", "echo {}; [ {} != 4 ]", ":::", "0..9", status=1)

    def cancelled(self) -> None:
        printed = self.deliver("run", "sleep {}; echo {}", ":::", "0", "3600", "3601", status=1, cancel=True)
        assert printed in ("", "0\n"), printed

    def mpi(self) -> None:
        """On a crowded machine, Open MPI 4.1 now and then crashes in MPI_Finalize."""
        printed = self.deliver("mpirun", "--retries", "2", "-n", "2", "./ring", "0", "2", "64")
        assert printed.split()[::2] == [self.checksum], printed

    def overflowing(self) -> None:
        self.expect(lines(range(16)), "--neighbours", "sleep 2; echo {}", ":::", "0..15")

    def work_until(self, over: threading.Event) -> None:
        kinds = [self.tiny, self.files, self.checkpointed, self.plugin, self.failing, self.cancelled, self.mpi,
                 self.overflowing]
        while not over.is_set():
            kind = kinds[self.counts.total() % len(kinds)]
            kind()
            self.counts[f"{kind.__name__} jobs"] += 1
            time.sleep(self.random.uniform(0, REST_S))


def family_of(pid: int) -> Iterator[int]:
    """A daemon's own processes, without its guests and their cells."""
    yield pid
    for child in children_of(pid):
        with contextlib.suppress(OSError):
            if os.path.samefile(f"/proc/{child}/exe", f"/proc/{pid}/exe"):
                yield from family_of(child)


def figures_of(daemon: Daemon) -> tuple[float, float, float]:
    assert daemon.process.poll() is None, daemon.log
    rss_kib = n_descriptors = 0
    for pid in family_of(daemon.process.pid):
        # A process that has just ended has no VmRSS.
        with contextlib.suppress(OSError, IndexError):
            rss_kib += status_kib(pid, "VmRSS")
            n_descriptors += len(os.listdir(f"/proc/{pid}/fd"))
    disk = subprocess.run(["du", "-skx", "--exclude=cache", daemon.state], capture_output=True, check=False)
    return rss_kib / 1024, n_descriptors, int(disk.stdout.split()[0]) / 1024


class Soak(Chaos):
    """Adds shared agents, their owner and a neighbouring pool, and slows the faults down."""

    def __init__(self, pool: Pool, neighbour: Pool, seed: int) -> None:
        super().__init__(pool, seed)
        # An owner's command goes to every agent that it finds in /run.
        run = pool.folder / "run"
        run.mkdir()
        private = ["unshare", "--mount", "sh", "-c", f'mount --bind {run} /run && exec "$@"', "sh"]
        self.owner = User(PROGRAMS, pool.folder / "owner", private)
        pool.add_agent("--dedicated", "--mpi", "--cores", "1", prefix=private)
        self.mortal = pool.add_agent("--dedicated", "--mpi", "--cores", "2")
        eager = pool.add_agent("--policy", "eager", "--cores", "1", prefix=private)
        neighbour.add_agent("--dedicated", "--cores", "2")
        neighbour.lend(pool, 2)
        self.watched = {"coordinator": pool.coordinator, "personal agent": pool.agents[2],
                        "shared agent, often paused": pool.agents[3], "shared agent": self.mortal, "eager agent": eager,
                        "neighbour's coordinator": neighbour.coordinator, "neighbour's agent": neighbour.agents[0]}
        self.samples: dict[tuple[str, int], list[tuple[float, ...]]] = defaultdict(list)

    def kill_shared_agent(self) -> None:
        self.kill(self.mortal)

    def owner_pauses(self) -> None:
        """A short pause freezes guests, and an endless one evicts them."""
        self.owner.call("pause", *["10m"] * self.random.randrange(2))
        self.mends.append(self.owner_resumes)

    def owner_resumes(self) -> None:
        self.owner.call("resume")

    def owner_computes(self) -> None:
        subprocess.run(["timeout", "1", "sh", "-c", "while :; do :; done"], check=False)

    def keep_busy(self) -> None:
        last = self.delivery
        super().keep_busy()
        if self.delivery is not last:
            self.user.call("remove", last.job)
            shutil.rmtree(last.folder)

    def step(self, progress: float) -> None:
        faults = [self.kill_agent, self.kill_dispatcher, self.pause, self.partition, self.owner_pauses,
                  self.owner_computes]
        # A death would hide a leak, so the watched daemons die only early.
        fault = self.random.choice(faults + [self.kill_coordinator, self.kill_shared_agent] * (progress < 0.2))
        self.await_progress()
        self.counts[fault.__name__.replace("_", " ")] += 1
        fault()
        time.sleep(LONG_FAULT_S if self.mends and self.random.random() < 0.1 else self.random.uniform(0, REST_S))
        self.mend()
        time.sleep(REST_S / 2)
        for name, daemon in self.watched.items():
            self.samples[name, int(3 * progress)].append(figures_of(daemon))

    def report_growth(self) -> None:
        n_growing = 0
        for column, (figure, sum_up, noise) in enumerate(FIGURES):
            heading(f"{figure}, in each third of the run")
            for name in self.watched:
                thirds = [sum_up([sample[column] for sample in self.samples[name, n]]) for n in range(3)]
                is_growing = thirds[2] > 1.05 * thirds[1] + noise
                n_growing += is_growing
                row(name, "".join(f"{value:8.1f}" for value in thirds) + ("  GROWS" if is_growing else "  level"))
        target("figures that still grow", n_growing, most=0)


def soak(folder: Path) -> None:
    length_s, seed = int(os.environ.get("FALLOW_SOAK_S", 1800)), int(os.environ.get("FALLOW_SEED", 1))
    heading(f"{length_s:,} s of mixed jobs, owners and faults; FALLOW_SOAK_S shortens it")
    with (Pool(PROGRAMS, folder / "home") as pool, Pool(PROGRAMS, folder / "neighbour") as neighbour,
          ThreadPoolExecutor() as threads, Soak(pool, neighbour, seed) as run):
        researchers = [Researcher(pool.add_user(name), seed + n) for n, name in enumerate(["bob", "cat", "dan"])]
        start, over = time.monotonic(), threading.Event()
        working = [threads.submit(researcher.work_until, over) for researcher in researchers]
        try:
            while (progress := (time.monotonic() - start) / length_s) < 1 and not any(work.done() for work in working):
                run.step(progress)
        finally:
            over.set()
        wait_for(run.delivery.reap, "the last job")
        for work in working:
            work.result()
    for name, count in sorted(run.counts.items()):
        row(name, str(count))
    row(f"jobs of {TASKS_A_JOB} files, none lost, repeated or torn", str(run.n_jobs))
    for name, count in sum((researcher.counts for researcher in researchers), Counter[str]()).items():
        row(f"{name}, each as expected", str(count))
    run.report_growth()


BENCHMARKS = [soak]
