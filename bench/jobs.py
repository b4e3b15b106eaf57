"""What a researcher waits for: tasks a second, one task, a million tasks, and a large file."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Optional

from harness import User, Word, children_of, status_kib
from measure import BUILD, PROGRAMS, SLOTS, Samples, heading, interleave, new_pool, row, seconds, target

FALLOW = PROGRAMS / "fallow"
# With exactly one argument, true loads the locale to look for --help, and would time that instead.
TRUE = ["/bin/true", "-"]
SYNC_CALLS = ["fsync", "fdatasync", "syncfs", "sync"]
GIB = 1 << 30


def dask(mode: str, count: int) -> Any:
    command = [os.environ.get("DASK_PYTHON", sys.executable), str(Path(__file__).with_name("dask_peer.py")), mode,
               str(count), str(SLOTS)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def numbers(user: User, count: int) -> Path:
    path = user.work.parent / f"{count}.txt"
    path.write_text("".join(f"{number}\n" for number in range(count)))
    return path


def once_free(user: User) -> User:
    """The other contenders are this machine's owner, and the agent holds back for a while after them."""
    time.sleep(2)
    while user.json("here")[0]["free_cores"] < SLOTS:
        time.sleep(1)
    return user


def count_syncs(user: User, lines: Path) -> Optional[int]:
    """On the whole machine, during one job. perf gets mounts of its own, since it may mount tracefs."""
    events = ",".join(f"syscalls:sys_enter_{call}" for call in SYNC_CALLS)
    with lines.open() as stdin, (user.work.parent / "stdout").open("w") as stdout:
        result = subprocess.run(["unshare", "--mount", "perf", "stat", "-a", "-x", ",", "-e", events, str(FALLOW),
                                 "run", "/bin/echo"], stdin=stdin, stdout=stdout, stderr=subprocess.PIPE,
                                text=True, cwd=user.work, env=user.env, check=False)
    counts = [line.split(",")[0] for line in result.stderr.splitlines() if "syscalls:" in line]
    return sum(map(int, counts)) if result.returncode == 0 else None


def rate(folder: Path) -> None:
    heading(f"Short commands a second, {SLOTS} at once")
    count, few = 10000, 2000
    pool, user = new_pool(folder)
    alone = User(PROGRAMS, folder / "alone")
    with pool:
        lines, few_lines = numbers(user, count), numbers(user, few)
        rates = interleave(5, {
            "posix_spawn loop": lambda: count / seconds(user, BUILD / "bench/spawn-loop", str(SLOTS), str(count),
                                                        *TRUE, "1"),
            "fallow, on a pool": lambda: count / seconds(once_free(user), FALLOW, "run", *TRUE, stdin=lines),
            "fallow, embedded": lambda: count / seconds(alone, FALLOW, "run", f"-j{SLOTS}", *TRUE, stdin=lines),
            "xargs": lambda: count / seconds(user, "xargs", f"-P{SLOTS}", "-n1", *TRUE, stdin=lines),
            "Dask, tuned": lambda: few / float(dask("run", few)["seconds"]),
            "GNU parallel": lambda: few / seconds(user, "parallel", f"-j{SLOTS}", *TRUE, stdin=few_lines),
        })
        syncs = count_syncs(once_free(user), lines)
    alone.stop_embedded_pool()

    for name, samples in rates.items():
        row(name, samples.spell("/s", 0))
    for peer, least in (("posix_spawn loop", 0.8), ("xargs", 1.2), ("Dask, tuned", 2), ("GNU parallel", 6)):
        target(f"on a pool, over {peer}", rates["fallow, on a pool"].median / rates[peer].median, "x", least=least)
    row("disk syncs for each 1,000 tasks", "perf cannot count them here" if syncs is None else
        f"{syncs * 1000 / count:.1f}, with stdout in a file")


def latency(folder: Path) -> None:
    heading("One task, from typing to exit")
    # The peers' runs would count as an owner's on this machine, which a researcher's own are not.
    pool, user = new_pool(folder, "--dedicated")
    alone = User(PROGRAMS, folder / "alone")
    with pool:
        times = interleave(100, {
            "fallow, on a running pool": lambda: 1000 * seconds(user, FALLOW, "run", *TRUE, ":::", "1"),
            "fallow, embedded": lambda: 1000 * seconds(alone, FALLOW, "run", *TRUE, ":::", "1"),
            "GNU parallel": lambda: 1000 * seconds(user, "parallel", *TRUE, ":::", "1"),
        })
    alone.stop_embedded_pool()
    for name, samples in times.items():
        row(name, samples.spell("ms", 1))
    target("on a pool, over GNU parallel", times["fallow, on a running pool"].median / times["GNU parallel"].median,
           "x", most=0.2)


def million(folder: Path) -> None:
    heading("A million tasks, accepted durably")
    pool, user = new_pool(folder)
    thousand = [str(number) for number in range(1000)]

    def accept(*words: str, stdin: Optional[Path] = None) -> float:
        taken = seconds(user, FALLOW, "run", "--detach", *TRUE, *words, stdin=stdin)
        assert user.json("status", "last")["tasks"] == 1000000
        user.call("cancel", "last")
        return taken

    with pool:
        lines = numbers(user, 1000000)
        times = interleave(5, {
            "as a cross product": lambda: accept("{1}-{2}", ":::", *thousand, ":::", *thousand),
            "as a range": lambda: accept(":::", "1..1000000"),
            "as lines on stdin": lambda: accept(stdin=lines),
        })
        peak_mib = status_kib(pool.coordinator.process.pid, "VmHWM") / 1024
    for name, samples in times.items():
        row(name, samples.spell("s"))
    peer = dask("queue", 100000)
    row(f"Dask {peer['version']}, a tenth, in memory", f"{peer['seconds']:.2f} s, {peer['mib']:.0f} MiB")
    target("the slower way", max(samples.median for samples in times.values()), " s", most=1)
    target("the coordinator's peak memory", peak_mib, " MiB", most=64)


def transfer(folder: Path) -> None:
    heading("A 1 GiB file, from typing until a task on the agent has seen it")
    pool, user = new_pool(folder, "--dedicated")
    big, usage = user.work / "big", folder / "usage"
    with big.open("wb") as out:
        for _ in range(GIB >> 24):
            out.write(os.urandom(1 << 24))
    peaks_kib = []

    def change_and_hash() -> float:
        with big.open("r+b") as out:
            out.write(os.urandom(16))
            os.fsync(out.fileno())
        seconds(user, "cat", "big")
        return seconds(user, "openssl", "sha256", "big")

    def ship() -> float:
        taken = seconds(user, "time", "-o", usage, "-f", "%M", FALLOW, "run", f"test $(stat -c %s {{}}) = {GIB}",
                        ":::", "big")
        peaks_kib.append(int(usage.read_text()))
        return taken

    def ship_again() -> float:
        before = written_bytes(pool.coordinator.process.pid) + written_bytes(worker)
        taken = ship()
        resent.values.append((written_bytes(pool.coordinator.process.pid) + written_bytes(worker) - before) / GIB)
        return taken

    with pool:
        keeper = pool.agents[0].process.pid
        [worker] = children_of(keeper)
        resent = Samples([])
        times = interleave(5, {"openssl sha256": change_and_hash, "fallow": ship, "fallow, again": ship_again})
        peaks_kib += [status_kib(pid, "VmHWM") for pid in (pool.coordinator.process.pid, keeper, worker)]
    for name, samples in times.items():
        row(name, samples.spell("s"))
    target("over openssl sha256", times["fallow"].median / times["openssl sha256"].median, "x", most=5)
    target("the largest process's peak memory", max(peaks_kib) / 1024, " MiB", most=64)
    target("the share stored anew the second time", max(resent.values), most=0.001)


def small_files(folder: Path) -> None:
    heading("10,000 new files of 1 KiB, out and back")
    pool, user = new_pool(folder, "--dedicated")
    (user.work / "in").mkdir()
    names = [f"in/{number}" for number in range(10000)]
    (user.work / "names").write_text("".join(f"{name}\n" for name in names))

    def afresh(*command: Word) -> float:
        shutil.rmtree(user.work / "out", ignore_errors=True)
        (user.work / "out").mkdir()
        for name in names:
            (user.work / name).write_bytes(os.urandom(1024))
        os.sync()
        return seconds(user, *command)

    with pool:
        times = interleave(5, {
            "tar | tar": lambda: afresh("sh", "-c", "tar -c in | tar -x -C out"),
            "the task, cp -r": lambda: afresh("cp", "-r", "in", "out"),
            "fallow": lambda: afresh(FALLOW, "run", "cp", "-r", "in", "{}", ":::", "out"),
            "a cp each, xargs": lambda: afresh("xargs", "-a", "names", "-P2", "-n1", "cp", "-t", "out"),
            "a cp each, fallow": lambda: afresh(FALLOW, "run", "cp", "{}", "out/{/}", "::::", "names"),
        })
    for name, samples in times.items():
        row(name, samples.spell("s"))
    for what, ours, own in [("one task", "fallow", "the task, cp -r"),
                            ("a task each", "a cp each, fallow", "a cp each, xargs")]:
        target(f"{what}: added time, over tar | tar",
               (times[ours].median - times[own].median) / times["tar | tar"].median, "x", most=2)


def written_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/io").read_text().split("wchar:")[1].split()[0])


BENCHMARKS = [rate, latency, million, transfer, small_files]
