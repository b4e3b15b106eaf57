"""What a desktop's owner feels, what the pool harvests around them, and what the agent itself costs."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, ContextManager, Iterator

from harness import ROOT, Pool, User, Word, children_of, status_kib, wait_for
from measure import BUILD, SLOTS, Samples, heading, interleave, new_pool, row, seconds, target

WORKLOAD = BUILD / "bench" / "workload"
CGROUPS = Path("/sys/fs/cgroup")
CPUS = sorted(os.sched_getaffinity(0))

# Gives the CPU seconds that the guests have had so far.
Clock = Callable[[], float]


def figures(*words: Word) -> Samples:
    return Samples([float(line) for line in subprocess.run(words, capture_output=True, check=True).stdout.split()])


def cpu_seconds(pids: list[int]) -> float:
    threads = (thread for pid in pids for thread in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def cores_during(clock: Clock, action: Callable[[], object]) -> float:
    before, start = clock(), time.perf_counter()
    action()
    return (clock() - before) / (time.perf_counter() - start)


def guests_of(pool: Pool) -> list[int]:
    return [guest for launcher in children_of(pool.agents[0].process.pid) for guest in children_of(launcher)]


@contextlib.contextmanager
def plain_guests(mode: str, *prefix: str) -> Iterator[Clock]:
    """In the owner's own session, where priority works best. With no mode, there are none."""
    guests = [subprocess.Popen([*prefix, str(WORKLOAD), mode]) for _ in CPUS if mode]
    try:
        time.sleep(1)
        yield lambda: cpu_seconds([guest.pid for guest in guests])
    finally:
        for guest in guests:
            guest.kill()
            guest.wait()


@contextlib.contextmanager
def pool_guests(mode: str, pool: Pool, user: User) -> Iterator[Clock]:
    """One for each CPU, all running when it yields."""
    shutil.copy(WORKLOAD, user.work)
    user.detach("./workload", ":::", *[mode] * len(CPUS))
    try:
        while len(guests := guests_of(pool)) < len(CPUS):
            time.sleep(1)
        while cores_during(lambda: cpu_seconds(guests), lambda: time.sleep(1)) < 0.9 * len(CPUS):
            pass
        yield lambda: cpu_seconds(guests)
    finally:
        user.call("cancel", "last")


def desktop(folder: Path) -> tuple[Pool, User]:
    return new_pool(folder, "--cores", str(len(CPUS)))


def rivals(pool: Pool, user: User) -> dict[str, Callable[[], ContextManager[Clock]]]:
    """Memory-streaming guests under each regime, and no guests twice, to show the noise."""
    return {
        "no guests": lambda: plain_guests(""),
        "nice 19": lambda: plain_guests("stream", "nice", "-n", "19"),
        "SCHED_IDLE": lambda: plain_guests("stream", "chrt", "--idle", "0"),
        "no guests, again": lambda: plain_guests(""),
        "fallow": lambda: pool_guests("stream", pool, user),
    }


def compare(runs: int, pool: Pool, user: User,
            owner: Callable[[], float]) -> tuple[dict[str, Samples], dict[str, Samples]]:
    """The owner's figure beside each rival, and the cores that the guests got meanwhile."""
    results = {name: Samples([]) for name in rivals(pool, user)}
    cores = {name: Samples([]) for name in results}
    for _ in range(runs):
        for name, guests in rivals(pool, user).items():
            with guests() as clock:
                cores[name].values.append(cores_during(clock, lambda: results[name].values.append(owner())))
    return results, cores


def frames(folder: Path) -> None:
    heading("A 60 Hz owner with a 4 MiB working set, beside memory-streaming guests: median frame")
    steps = int(100000 * 3 / figures(WORKLOAD, "frames", "2", "100000").median)
    pool, user = desktop(folder)
    with pool:
        times, cores = compare(3, pool, user, lambda: figures(WORKLOAD, "frames", "8", str(steps)).median)
    for name in times:
        row(name, f"{times[name].spell('ms')}, guests got {100 * cores[name].median:.1f}% of a core")
    alone = times["no guests"].values + times["no guests, again"].values
    target("guests' share, from the owner's first frame", 100 * cores["fallow"].median, "% of a core", most=1)
    target("frame time, against the slowest no-guest run", times["fallow"].median, " ms", most=round(max(alone), 2))


def compiling(folder: Path) -> None:
    heading("An owner compiling on all cores, beside memory-streaming guests")
    pool, user = desktop(folder)
    flags = subprocess.run(["pkg-config", "--cflags", "glib-2.0"], capture_output=True, text=True).stdout.split()
    sources = folder / "sources"
    sources.write_text("".join(f"{path}\n" for path in sorted(ROOT.glob("coordinator/store/*.c")) * 2 * len(CPUS)))
    command = ["xargs", f"-P{len(CPUS)}", "-n1", "gcc", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}", f"-I{BUILD}", *flags,
               "-c", "-o", "/dev/null"]
    with pool:
        times, _ = compare(7, pool, user, lambda: seconds(user, *command, stdin=sources))
    for name, samples in times.items():
        row(name, samples.spell("s"))
    alone = Samples(times["no guests"].values + times["no guests, again"].values)
    target("the owner's speed", 100 * alone.median / times["fallow"].median, "%", least=99)


def steady(folder: Path) -> None:
    heading("An unattended one-core job with a 4 MiB working set")
    pool, user = desktop(folder)

    shares: list[float] = []

    def pace(guests: ContextManager[Clock], skipped_s: int, measured_s: int) -> float:
        with guests as clock:
            with subprocess.Popen([str(WORKLOAD), "job", str(skipped_s + measured_s)], stdout=subprocess.PIPE) as job:
                time.sleep(skipped_s)
                shares.append(cores_during(clock, job.wait))
                values = [float(line) for line in job.communicate()[0].split()[skipped_s:]]
        return sum(values) / len(values) / 1e6

    with pool:
        # fallow is measured only once it has joined the job, and over whole rounds of its cache probe.
        paces = interleave(2, {
            "no guests": lambda: pace(plain_guests(""), 0, 10),
            "streaming guests at SCHED_IDLE": lambda: pace(plain_guests("stream", "chrt", "--idle", "0"), 0, 5),
            "streaming guests under fallow": lambda: pace(pool_guests("stream", pool, user), 27, 21),
            "no guests, again": lambda: pace(plain_guests(""), 0, 10),
        })
        with pool_guests("spin", pool, user) as clock:
            with subprocess.Popen([str(WORKLOAD), "job", "61"], stdout=subprocess.DEVNULL):
                time.sleep(45)
                cores = cores_during(clock, lambda: time.sleep(15))
    for (name, samples), share in zip(paces.items(), shares):
        row(name, f"{samples.spell('M steps/s', 1)}, guests got {100 * share:.0f}% of a core")
    alone = Samples(paces["no guests"].values + paces["no guests, again"].values)
    target("what streaming guests cost it", 100 - 100 * paces["streaming guests under fallow"].median / alone.median,
           "%", most=5)
    siblings = Path(f"/sys/devices/system/cpu/cpu{CPUS[0]}/topology/thread_siblings").read_text().replace(",", "")
    target("free cores for computing guests, at 45-60 s", 100 * cores / (len(CPUS) - int(siblings, 16).bit_count()),
           "%", least=90)


def harvest(folder: Path) -> None:
    heading("Giving way and coming back, with compute-bound guests")
    pool, user = desktop(folder)
    with pool, pool_guests("spin", pool, user) as clock:
        cgroup = Path(f"/proc/{guests_of(pool)[0]}/cgroup").read_text().rpartition("0::/")[2].strip()
        root = next(path for path in (CGROUPS, CGROUPS / "unified") if (path / cgroup).exists())
        # The period is no multiple of the probe's timer.
        delays = figures(WORKLOAD, "bursts", "60", "40", "701", (root / cgroup).parent / "cgroup.freeze")
        bursty = cores_during(clock, lambda: figures(WORKLOAD, "bursts", "20", "30", "1000"))
        figures(WORKLOAD, "frames", "5", "200000")
        left = time.perf_counter()
        while cores_during(clock, lambda: time.sleep(1)) < 0.9 * len(CPUS):
            pass
        back_s = time.perf_counter() - left
    row("from a burst's start to the freeze", delays.spell("ms", 1))
    target("its 90th percentile", delays.percentile(90), " ms", most=10)
    target("idle time harvested, 30 ms bursts each second", 100 * bursty / (len(CPUS) - 0.03), "%", least=95)
    target("after a 5 s visit, a second at 90% ends at", back_s, " s", most=15)


def watchdog(folder: Path) -> None:
    heading("From the agent's failure until its guests have stopped")
    # Dedicated, or the guests would already be frozen for the sake of this very program.
    pool, user = new_pool(folder, "--dedicated", "--cores", str(len(CPUS)))

    def stop_ms(how: int, with_keeper: bool, with_worker: bool) -> float:
        with pool_guests("spin", pool, user):
            keeper = pool.agents[0].process.pid
            pids = [keeper] * with_keeper + [min(children_of(keeper))] * with_worker
            stats = [Path(f"/proc/{guest}/stat") for guest in guests_of(pool)]
            start = time.perf_counter()
            for pid in pids:
                os.kill(pid, how)
            with contextlib.suppress(OSError):
                while any(stat.read_text().rpartition(") ")[2][0] == "R" for stat in stats):
                    time.sleep(0.02)
            taken_ms = 1000 * (time.perf_counter() - start)
            pool.kill_and_restart(pool.agents[0])
        return taken_ms

    with pool:
        times = interleave(5, {
            "the keeper is killed": lambda: stop_ms(signal.SIGKILL, True, False),
            "the worker hangs": lambda: stop_ms(signal.SIGSTOP, False, True),
            "both hang": lambda: stop_ms(signal.SIGSTOP, True, True),
        })
    for name, samples in times.items():
        row(name, samples.spell("ms", 0))
    target("the slowest run", max(max(samples.values) for samples in times.values()), " ms", most=1000)


def probe(folder: Path) -> None:
    heading("The probe")
    pinned = ["taskset", "-c", str(CPUS[-1]), str(WORKLOAD)]
    pool, user = desktop(folder)

    def switch_ns(with_probe: bool) -> float:
        if with_probe:
            pool.agents[0].start()
            wait_for(lambda: bool(user.json("here")))
        taken = figures(*pinned, "switches", "400000").median
        pool.agents[0].stop()
        return taken

    loads: list[Any] = []

    def read_load() -> None:
        loads[:] = user.json("load")["cpus"]

    def error(*words: str) -> float:
        with subprocess.Popen([*pinned, *words]) as owner:
            time.sleep(0.5)
            true_load = cores_during(lambda: cpu_seconds([owner.pid]), read_load)
            owner.kill()
        return float(100 * abs(next(cpu["owner"] for cpu in loads if cpu["cpu"] == CPUS[-1]) - true_load))

    with pool:
        errors = interleave(5, {"a task that never switches": lambda: error("spin"),
                                "3 ms of every 10": lambda: error("bursts", "1000", "3", "10")})
        pool.agents[0].stop()
        times = interleave(9, {"a switch without it": lambda: switch_ns(False), "with it": lambda: switch_ns(True)})
    for name, samples in times.items():
        row(name, samples.spell("ns", 0))
    for name, samples in errors.items():
        row(f"error, {name}", samples.spell("points"))
    target("added to a switch", times["with it"].median - times["a switch without it"].median, " ns", most=150)
    target("the larger error", max(samples.median for samples in errors.values()), " points", most=1)


def footprint(folder: Path) -> None:
    heading("An idle agent, both processes, after a job")
    pool, user = new_pool(folder)
    span_s = 60

    def iowait_ticks() -> int:
        return int(Path("/proc/stat").read_text().split()[5])

    with pool:
        (user.work / "input").write_bytes(os.urandom(20 << 20))
        user.call("run", "gzip -c input # {}", ":::", *map(str, range(SLOTS)))
        os.sync()
        time.sleep(15)
        pids = [pool.agents[0].process.pid, *children_of(pool.agents[0].process.pid)]

        def wake_ups() -> int:
            threads = (int(thread.name) for pid in pids for thread in Path(f"/proc/{pid}/task").iterdir())
            return sum(status_kib(thread, "\nvoluntary_ctxt_switches") for thread in threads)

        before, before_iowait = wake_ups(), iowait_ticks()
        cores = cores_during(lambda: cpu_seconds(pids), lambda: time.sleep(span_s))
        target("its own memory (anonymous)", sum(status_kib(pid, "RssAnon") for pid in pids) / 1024, " MiB", most=4)
        row("resident, with shared libraries", f"{sum(status_kib(pid, 'VmRSS') for pid in pids) / 1024:.1f} MiB")
        target("wake-ups a second", (wake_ups() - before) / span_s, most=1)
        target("CPU", 100 * cores, "% of a core", most=0.02)
        row("iowait on the whole machine", f"{(iowait_ticks() - before_iowait) / span_s:.2f}% of a core")


BENCHMARKS = [frames, compiling, steady, harvest, watchdog, probe, footprint]
