"""What planning gains on real traces, how fast it is, and whether a live pool does as the simulator says."""

import json
import math
import os
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Optional

from harness import ROOT, Pool, User
from measure import BUILD, PROGRAMS, Samples, heading, row, seconds, target

TRACES = Path(os.environ.get("FALLOW_TRACES", ROOT.parent / "shared/data/traces/uncg-library"))
DRAWS = int(os.environ.get("FALLOW_DRAWS", 100))
INDICES = [3.25, 2.343, 1.818, 2.024, 0.946]
HOUR, DAY = 3600, 86400
# Machines, rounds, tasks in a round, their median cost, and the spread of its logarithm.
SHAPES = {"sweep": (30, 1, 120, 2 * HOUR, 0.8), "long": (30, 1, 20, 8 * HOUR, 0.5),
          "rounds": (20, 8, 20, HOUR, 0.5), "five": (5, 11, 10, HOUR, 0.5)}
POLICIES = ["default", "replicate", "paper", "index", "random"]


def find_traces() -> list[Path]:
    traces = sorted(TRACES.glob("*.csv"))
    if not traces:
        row("skipped", "FALLOW_TRACES names no folder of ten-week traces")
    return traces


def first_time(trace: Path) -> int:
    with trace.open() as rows:
        return int(rows.readlines(100)[1].split(",")[0])


def write_world(folder: Path, traces: list[Path], indices: list[float], rounds: list[list[float]]) -> list[str]:
    folder.mkdir(parents=True, exist_ok=True)
    machines = (f"m{number},{trace},{indices[number % len(indices)]}\n" for number, trace in enumerate(traces))
    (folder / "pool.csv").write_text("machine,trace,index\n" + "".join(machines))
    tasks = (f"{cost:.3f},{number}\n" for number, costs in enumerate(rounds) for cost in costs)
    (folder / "job.csv").write_text("cost,round\n" + "".join(tasks))
    return [str(PROGRAMS / "fallow"), "sim", "--json", "--pool", f"{folder}/pool.csv", "--job", f"{folder}/job.csv"]


def simulate(*command: str) -> Optional[dict[str, Any]]:
    """None if the traces end first."""
    result = subprocess.run(command, capture_output=True, check=False)
    return json.loads(result.stdout) if result.returncode == 0 else None


# ---- The gain

def draw(folder: Path, traces: list[Path], shape: str, seed: int) -> dict[str, Any]:
    machines, rounds, tasks, median_s, sigma = SHAPES[shape]
    chance = random.Random(f"{shape} {seed}")
    costs = [[median_s * chance.lognormvariate(0, sigma) for _ in range(tasks)] for _ in range(rounds)]
    command = write_world(folder / f"{shape}-{seed}", chance.sample(traces, machines), INDICES, costs)
    start = first_time(traces[0]) // DAY * DAY + chance.randint(21, 59) * DAY + chance.randint(8 * HOUR, 20 * HOUR)
    command += ["--start", str(start), "--seed", str(seed)]
    runs = {policy: simulate(*command, "--policy", policy) for policy in POLICIES}
    for policy in POLICIES[:2]:
        runs[f"{policy}, wrong"] = simulate(*command, "--policy", policy, "--error", "2")
    return runs


def time_ratio(draws: list[dict[str, Any]], policy: str, other: str, key: str = "makespan") -> float:
    """Draws that either could not finish are left out."""
    return statistics.geometric_mean(runs[policy]["makespan"] / runs[other][key]
                                     for runs in draws if runs[policy] and runs[other])


def waste(draws: list[dict[str, Any]], policy: str) -> float:
    return statistics.fmean(runs[policy]["wasted"] / runs[policy]["work"] for runs in draws if runs[policy])


def range_held(draws: list[dict[str, Any]]) -> float:
    return statistics.fmean(each["low"] <= each["makespan"] <= each["high"]
                            for runs in draws if runs["default"] for each in runs["default"]["rounds"])


def gain(folder: Path) -> None:
    heading(f"Simulated: time to finish over the lower bound, and the share of work wasted, in {DRAWS} draws")
    if not (traces := find_traces()):
        return
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        results = {shape: list(threads.map(draw, *zip(*((folder, traces, shape, seed) for seed in range(DRAWS)))))
                   for shape in SHAPES}
    for shape, draws in results.items():
        for policy in POLICIES:
            row(f"{shape}, {policy}", f"{time_ratio(draws, policy, policy, 'lower_bound'):.2f}  "
                f"{waste(draws, policy):4.0%}  {sum(not runs[policy] for runs in draws)} unfinished")
        row(f"{shape}, default over replicate", f"{time_ratio(draws, 'default', 'replicate'):.3f}; "
            f"{time_ratio(draws, 'default, wrong', 'replicate, wrong'):.3f} with wrong estimates; "
            f"the range held {range_held(draws):.0%}")

    def mean_ratio(policy: str, other: str) -> float:
        return statistics.geometric_mean(time_ratio(draws, policy, other) for draws in results.values())

    held = 100 * statistics.mean(map(range_held, results.values()))
    target("default over replicate", mean_ratio("default", "replicate"), most=0.9)
    target("in the worst shape", max(time_ratio(draws, "default", "replicate") for draws in results.values()), most=1)
    row("default over index", f"{mean_ratio('default', 'index'):.3f}")
    target("its waste over replicate's", statistics.geometric_mean(
        waste(draws, "default") / waste(draws, "replicate") for draws in results.values()), most=0.5)
    target("with estimates off by a factor of two", mean_ratio("default, wrong", "replicate, wrong"), most=1)
    target("the 80% range held", held, "%", least=70)
    target("the 80% range held", held, "%", most=90)


# ---- Speed

def planner(folder: Path) -> None:
    heading("The planner alone, with 1,000 agents of four cores")
    runs = [subprocess.check_output([BUILD / "bench/plan-speed", "1000000"]).split() for _ in range(9)]
    plan_ms, decision_us = (Samples([float(run[column]) for run in runs]) for column in range(2))
    ending_ms = Samples([float(subprocess.check_output([BUILD / "bench/plan-speed", "2000"])) for _ in range(9)])
    row("a plan for a million tasks", plan_ms.spell("ms"))
    row("a plan for the last 2,000", ending_ms.spell("ms"))
    row("a decision", decision_us.spell("µs"))
    target("a plan", max(plan_ms.median, ending_ms.median), " ms", most=50)
    target("a decision", decision_us.median, " µs", most=10)


def week(folder: Path) -> None:
    heading("`fallow sim`: a week of 200 machines, after four weeks of their past")
    if not (traces := find_traces()):
        return
    chance, user = random.Random(1), User(PROGRAMS, folder / "bench")
    start = ["--start", str(first_time(traces[0]) + 28 * DAY + 9 * HOUR)]
    commands = {f"{count:,} tasks of about {hours} h": write_world(
        folder / str(count), (traces * 200)[:200], INDICES,
        [[hours * HOUR * chance.lognormvariate(0, 0.5) for _ in range(count)]]) + start
        for count, hours in ((32000, 1), (7000, 4))}
    for name, command in commands.items():
        taken = Samples([seconds(user, *command) for _ in range(5)])
        days = json.loads(subprocess.check_output(command))["makespan"] / DAY
        row(f"{name}, which take {days:.1f} days", taken.spell("s"))
        target("from typing to exit", taken.median, " s", most=1)


# ---- A live pool

LIVE_AGENTS, LIVE_TASKS, LIVE_STEP_S, LIVE_STEPS = 6, 24, 2, 150
# Its time stands still while it is frozen, and it needs no core, of which the agents have too few.
NAP = """import sys, time
left, before = float(sys.argv[1]), time.monotonic()
while left > 0:
    time.sleep(min(left, 0.02))
    left, before = left - min(time.monotonic() - before, 0.05), time.monotonic()"""
# What an owner types for each load: a short pause freezes guests, and one with no end evicts them.
OWNER_COMMANDS = {"0": ["resume"], "1": ["pause", "10m"], "": ["pause"]}


def compress(trace: Path, first_row: int) -> list[str]:
    loads = [line.split(",")[1] for line in trace.read_text().splitlines()[first_row:first_row + LIVE_STEPS]]
    return [load and str(round(float(load))) for load in loads]


def run_live(folder: Path, loads: list[list[str]], costs: list[float]) -> float:
    with Pool(PROGRAMS, folder) as pool:
        owners = []
        for number in range(len(loads)):
            (folder / f"run{number}").mkdir()
            enter = ["unshare", "--mount", "sh", "-c", f'mount --bind {folder}/run{number} /run && exec "$@"', "sh"]
            pool.add_agent("--dedicated", "--cores", "1", prefix=enter)
            owners.append(User(PROGRAMS, folder / f"owner{number}", enter))
        user = pool.add_user("bench")
        for owner, own in zip(owners, loads):
            owner.call(*OWNER_COMMANDS[own[0]])
        start = time.monotonic()
        job = user.start("run", "--cost", "1", "python3", "-S", "-c", NAP, "{}", ":::", *map(str, costs))
        for step in range(1, LIVE_STEPS):
            try:
                if job.wait(start + step * LIVE_STEP_S - time.monotonic()) == 0:
                    return time.monotonic() - start
            except subprocess.TimeoutExpired:
                for owner, own in zip(owners, loads):
                    if own[step] != own[step - 1]:
                        owner.call(*OWNER_COMMANDS[own[step]])
        job.kill()
        return math.inf


def live(folder: Path) -> None:
    heading(f"{LIVE_AGENTS} live agents whose owners replay traces 300 times as fast, beside the simulator")
    if not (traces := find_traces()):
        return
    ratios = []
    for seed in range(5):
        chance = random.Random(seed)
        first_row = chance.randint(21, 59) * 144 + chance.randint(48, 120)
        loads = [compress(trace, first_row) for trace in chance.sample(traces, LIVE_AGENTS)]
        costs = [round(6 * chance.lognormvariate(0, 0.5), 2) for _ in range(LIVE_TASKS)]
        start = first_time(traces[0])
        paths = [folder / f"{seed}-{number}.csv" for number in range(LIVE_AGENTS)]
        for path, own in zip(paths, loads):
            rows = (f"{start + LIVE_STEP_S * step},{load}\n" for step, load in enumerate(own))
            path.write_text("time,load\n" + "".join(rows))
        result = simulate(*write_world(folder / f"sim{seed}", paths, [1], [costs]), "--start", str(start))
        simulated_s = result["makespan"] if result else math.inf
        live_s = run_live(folder / f"live{seed}", loads, costs)
        row(f"draw {seed + 1}", f"{live_s:.1f} s live, {simulated_s:.1f} s simulated")
        ratios.append(live_s / simulated_s)
    target("the gap in their geometric mean", 100 * abs(statistics.geometric_mean(ratios) - 1), "%", most=10)
    row("the largest gap", f"{max(abs(ratio - 1) for ratio in ratios):.0%}")


BENCHMARKS = [gain, planner, week, live]
