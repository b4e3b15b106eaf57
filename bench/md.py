"""The md plugin beside LAMMPS and GROMACS, and on two agents.

Peers come from PATH, and one that is absent is left out. FALLOW_GMX names more `gmx` programs, with colons between.
"""

import contextlib
import functools
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, Iterator

import lammps_peer
from harness import Pool, User
from lammps_peer import Frame
from measure import PROGRAMS, Samples, heading, interleave, row, seconds, target

ATOMS = 32000
STEPS = 1000
SALT = "species=Na,Cl charge=Na:0.5,Cl:-0.5"
ALL_PAIRS = f"{SALT} coulomb=all every=1"
PAPER_ATOMS = int(os.environ.get("FALLOW_MD_ATOMS", 27 * 12000))

LAMMPS_MELT = f"""units lj
lattice fcc 0.8442
region cube block 0 20 0 20 0 20
create_box 1 cube
create_atoms 1 box
mass 1 1
velocity all create 1.44 1 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
neighbor 0.3 bin
neigh_modify delay 0 every 20 check no
fix move all nve
thermo 100
run {STEPS}
"""
GROMACS_TOPOLOGY = f"""[ defaults ]
1 2 no 1 1
[ atomtypes ]
P 1 0 A 1 1
[ moleculetype ]
A 0
[ atoms ]
1 P 1 A A 1 0
[ system ]
melt
[ molecules ]
A {ATOMS}
"""
# With sigma 1 nm, epsilon 1 kJ/mol and mass 1 u, a temperature of 1.44 is 173.19 K.
GROMACS_MELT = (f"dt = 0.005\nnsteps = {STEPS}\nrvdw = 2.5\nrcoulomb = 2.5\nvdw-modifier = none\nnstcalcenergy = 100\n"
                "gen-vel = yes\ngen-temp = 173.19\ngen-seed = 1\n")
GROMACS_LISTS = {"fixed list": "verlet-buffer-tolerance = -1\nnstlist = 20\nrlist = 2.8\n", "its own list": ""}
# Holds a processor for 5 ms in every 10.
HALF_LOAD = """import time
while True:
    while time.monotonic() % 0.01 < 0.005:
        pass
    time.sleep(0.01 - time.monotonic() % 0.01)
"""


def md(keys: str) -> list[str]:
    return ["run", "--plugin", "md", *keys.split()]


def md_seconds(user: User, keys: str) -> float:
    return seconds(user, PROGRAMS / "fallow", *md(keys))


def add_agent(pool: Pool) -> None:
    """Of one core, on a processor of its own."""
    processor = sorted(os.sched_getaffinity(0))[len(pool.agents)]
    pool.add_agent("--dedicated", "--cores", "1", prefix=["taskset", "-c", str(processor)])


@contextlib.contextmanager
def one_agent(folder: Path) -> Iterator[tuple[Pool, User]]:
    with Pool(PROGRAMS, folder) as pool:
        add_agent(pool)
        yield pool, pool.add_user("bench")


def state_of(user: User, keys: str, name: str = "state.xyz") -> Frame:
    (user.work / name).unlink(missing_ok=True)
    user.call(*md(f"{keys} output={name}"))
    return Frame.read(user.work / name)


def gromacs_runs(user: User) -> dict[str, Callable[[], float]]:
    """Only `mdrun` is timed, and it writes no last state."""
    frame = state_of(user, f"atoms={ATOMS} steps=0")
    atoms = [f"{n:5}A        A{n:5}{x:8.3f}{y:8.3f}{z:8.3f}" for n, (x, y, z) in enumerate(frame.columns["pos"], 1)]
    (user.work / "conf.gro").write_text("\n".join(["melt", str(ATOMS), *atoms, f"{frame.box:.5f} " * 3, ""]))
    (user.work / "topol.top").write_text(GROMACS_TOPOLOGY)
    user.env["GMX_MAXBACKUP"] = "-1"
    runs: dict[str, Callable[[], float]] = {}
    for gmx in filter(None, [shutil.which("gmx"), *os.environ.get("FALLOW_GMX", "").split(":")]):
        about = subprocess.run([gmx, "--version"], capture_output=True, text=True, check=True).stdout
        version, simd = (about.split(key)[1].split()[0] for key in ("GROMACS version:", "SIMD instructions:"))
        for name, settings in GROMACS_LISTS.items():
            (user.work / "grompp.mdp").write_text(GROMACS_MELT + settings)
            run_file = f"melt{len(runs)}.tpr"
            seconds(user, gmx, "grompp", "-o", run_file, "-maxwarn", "2")
            runs[f"GROMACS {version[:6]} {simd}, {name}"] = functools.partial(
                seconds, user, gmx, "mdrun", "-s", run_file, "-nt", "1", "-nb", "cpu", "-noconfout")
    return runs


def md_melt(folder: Path) -> None:
    heading(f"Lennard-Jones melt: {ATOMS:,} atoms, {STEPS:,} steps, one core, the whole command")
    with one_agent(folder) as (_, user):
        keys = f"atoms={ATOMS} steps={STEPS} every=100"
        runs = gromacs_runs(user)
        if shutil.which("lmp"):
            (user.work / "melt.in").write_text(LAMMPS_MELT)
            runs["LAMMPS, OPT"] = lambda: seconds(user, "lmp", "-sf", "opt", "-log", "none", "-in", "melt.in")
        runs["md"] = lambda: md_seconds(user, keys)
        runs["md from an XYZ file"] = lambda: md_seconds(user, f"input=state.xyz steps={STEPS} every=100")
        runs["md kernel=avx2"] = lambda: md_seconds(user, f"{keys} kernel=avx2")
        runs["md kernel=portable"] = lambda: md_seconds(user, f"{keys} kernel=portable")
        if "avx2" not in Path("/proc/cpuinfo").read_text():
            del runs["md kernel=avx2"]
        times = interleave(3, runs)
    for name, samples in times.items():
        row(name, samples.spell("s"))
    for peer, least in ("LAMMPS", 3), ("GROMACS", 1):
        if theirs := [samples.median for name, samples in times.items() if name.startswith(peer)]:
            target(f"md over the fastest {peer}", min(theirs) / times["md"].median, "x", least=least)


def md_pairs(folder: Path) -> None:
    atoms, steps, peer_steps = 8000, 200, 20
    heading(f"Coulomb forces over all pairs of {atoms:,} charges, one core")
    with one_agent(folder) as (_, user):
        frame = state_of(user, f"atoms={atoms} lattice=sc {SALT} steps=50")
        all_pairs = atoms * (atoms - 1) / 2
        runs: dict[str, Callable[[], float]] = {
            "md, the whole command":
                lambda: all_pairs * (steps + 1) / md_seconds(user, f"input=state.xyz coulomb=all steps={steps}") / 1e6}

        def lammps() -> float:
            """It has no nearest-image sum, so it takes the pairs within half the box; only their loop is timed."""
            path = lammps_peer.script(user.work, frame, f"pair_style lj/cut/coul/cut 2.5 {frame.box / 2}\n"
                                      "pair_coeff * * 1 1\nneighbor 0 bin\nneigh_modify one 10000 page 1000000 "
                                      f"once yes\nrun {peer_steps}\n")
            out = subprocess.run(["lmp", "-log", "none", "-in", path], cwd=user.work, capture_output=True, text=True,
                                 check=True).stdout
            pairs = float(out.split("Total # of neighbors =")[1].split()[0])
            return pairs * peer_steps / float(out.split("Pair    |")[1].split()[0]) / 1e6

        if shutil.which("lmp"):
            runs["LAMMPS, its pair loop alone"] = lammps
        rates = interleave(3, runs)
    for name, samples in rates.items():
        row(name, samples.spell("million pairs a second", 0))
    if len(rates) == 2:
        ours, theirs = rates.values()
        target("md over LAMMPS", ours.median / theirs.median, "x", least=4)


def md_accuracy(folder: Path) -> None:
    atoms, steps = 2048, 10000
    heading(f"Forces, and the drift of energy over {steps:,} steps, of {atoms:,} atoms")
    if not shutil.which("lmp"):
        return row("LAMMPS", "is not installed")
    # The truncated energy jumps whenever a pair crosses the cutoff. The shifted one has the same forces, and does not.
    shifted = "pair_style lj/cut 2.5\npair_coeff * * 1 1\npair_modify shift yes\n"
    drifts = {"md": Samples([]), "LAMMPS": Samples([])}
    with one_agent(folder) as (_, user):
        error, _ = lammps_peer.force_error(user.work, state_of(user, f"atoms={atoms} {SALT} steps=500"),
                                           "pair_style lj/cut/coul/dsf 0.8 2.5\npair_coeff * * 1 1")
        for seed in range(8):
            start = state_of(user, f"atoms={atoms} steps=1000 seed={seed}", "start.xyz")
            before, after = lammps_peer.run(user.work, start, f"suffix opt\n{shifted}neigh_modify delay 0 every 1\n"
                                                              f"fix move all nve\nrun {steps}\n")
            [ours] = lammps_peer.run(user.work, state_of(user, f"input=start.xyz steps={steps}"), f"{shifted}run 0\n")
            for name, end in ("md", ours), ("LAMMPS", after):
                drifts[name].values.append(1e6 * (sum(end[1:]) - sum(before[1:])) / atoms)
    target("worst force error, over the typical force", error, most=1e-5)
    for name, samples in drifts.items():
        doubt = statistics.stdev(samples.values) / len(samples.values) ** 0.5
        row(f"{name}, mean drift", f"{statistics.mean(samples.values):.0f} ± {doubt:.0f} millionths of epsilon an atom")


def step_seconds(user: User, keys: str, skipped: int) -> float:
    """The median time between rows, after the first few."""
    with user.start(*md(keys), stderr=subprocess.DEVNULL) as run:
        assert run.stdout
        moments = [time.perf_counter() for _ in run.stdout][skipped:]
    assert run.returncode == 0
    return statistics.median(later - earlier for earlier, later in zip(moments, moments[1:]))


def md_paper(folder: Path) -> None:
    heading(f"Coulomb forces over all pairs of {PAPER_ATOMS:,} charges: three steps, the whole command")
    keys = f"atoms={PAPER_ATOMS} {ALL_PAIRS} steps=3"
    with one_agent(folder) as (pool, user):
        alone = md_seconds(user, keys)
        add_agent(pool)
        together = md_seconds(user, keys)
    row("one agent", f"{alone:.1f} s")
    row("two agents", f"{together:.1f} s")
    target("two over one", alone / together, "x", least=1.9)


@contextlib.contextmanager
def half_load(processor: int) -> Iterator[None]:
    command = ["taskset", "-c", str(processor), "chrt", "-f", "1", sys.executable, "-c", HALF_LOAD]
    with subprocess.Popen(command) as load:
        try:
            yield
        finally:
            load.kill()


def md_uneven(folder: Path) -> None:
    atoms = PAPER_ATOMS // 3
    heading(f"A round over all pairs of {atoms:,} charges, when one of two agents has half of its processor")
    keys = f"atoms={atoms} {ALL_PAIRS} split=always"
    with one_agent(folder) as (pool, user):
        fast = step_seconds(user, f"{keys} steps=4", 1)
        with half_load(min(os.sched_getaffinity(0))):
            slow = step_seconds(user, f"{keys} steps=4", 1)
            add_agent(pool)
            both = step_seconds(user, f"{keys} steps=14", 5)
    ideal = 1 / (1 / fast + 1 / slow)
    for name, time_s in ("a free agent", fast), ("the slowed agent", slow), ("ideal", ideal), ("both", both):
        row(name, f"{time_s:.3f} s")
    target("over the ideal split", 100 * (both / ideal - 1), "%", most=10)


def md_second(folder: Path) -> None:
    heading("What a second agent gives: the whole command's time on one agent over its time on two")
    cases = {f"all pairs, {atoms:,} atoms": f"atoms={atoms} {ALL_PAIRS} steps={int(1.5e10 / atoms ** 2)}"
             for atoms in (8000, 16000, 24000, 32000)}
    cases[f"cut off, {ATOMS:,} atoms"] = f"atoms={ATOMS} steps=2000"
    with one_agent(folder / "one") as (_, alone), one_agent(folder / "two") as (pool, together):
        add_agent(pool)
        for name, keys in cases.items():
            times = interleave(3, {"one": functools.partial(md_seconds, alone, keys),
                                   "two": functools.partial(md_seconds, together, keys)})
            row(name, f"{times['one'].median / times['two'].median:.2f}x  ({times['one'].median:.2f} s on one)")


BENCHMARKS = [md_melt, md_pairs, md_accuracy, md_paper, md_uneven, md_second]
