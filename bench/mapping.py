"""`fallow map` beside Scotch, on graphs whose ranks are shuffled."""

import itertools
import math
import random
import subprocess
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from measure import PROGRAMS, heading, row, target

Edges = list[tuple[int, int, int]]
Topology = list[tuple[int, int]]
# Scotch is best where it may be 5% out of balance, but then often gives two ranks one slot. "-b0" forbids that.
STRATEGIES = "", "-cq", "-cqr", "-b0 -cqr"


def stencil(*sides: int, wraps: bool = False) -> Edges:
    strides = [math.prod(sides[axis + 1:]) for axis in range(len(sides))]
    return [(rank, rank + stride * ((place + 1) % side - place), 1)
            for rank, places in enumerate(itertools.product(*map(range, sides)))
            for place, side, stride in zip(places, sides, strides) if wraps or place + 1 < side]


def butterfly(stages: int, weight: Callable[[int], int] = lambda stage: 1) -> Edges:
    return [(rank, rank | 1 << stage, weight(stage))
            for rank in range(1 << stages) for stage in range(stages) if not rank >> stage & 1]


def mesh(ranks: int, draw: random.Random) -> Edges:
    """Points in a square, which talk to those near them."""
    side = math.isqrt(ranks // 3)
    points = [(draw.uniform(0, side), draw.uniform(0, side)) for _ in range(ranks)]
    cells = defaultdict(list)
    for rank, (x, y) in enumerate(points):
        cells[int(x), int(y)].append(rank)
    return [(rank, other, draw.randint(1, 20)) for rank, (x, y) in enumerate(points)
            for dx, dy in itertools.product((-1, 0, 1), repeat=2) for other in cells[int(x) + dx, int(y) + dy]
            if other > rank and math.dist(points[rank], points[other]) < 1]


def hubs(ranks: int, draw: random.Random) -> Edges:
    """A new rank talks to three, and prefers those that talk most."""
    edges, ends = [], [0]
    for rank in range(1, ranks):
        for other in {draw.choice(ends) for _ in range(3)} - {rank}:
            edges.append((other, rank, draw.randint(1, 9)))
            ends += other, rank
    return edges


@dataclass
class Outcome:
    cost: int
    is_valid: bool  # no two ranks share a slot
    seconds: float


class Problem:
    def __init__(self, folder: Path, edges: Edges, topology: Topology, draw: random.Random) -> None:
        self.folder, self.topology = folder, topology
        self.ranks = 1 + max(other for _, other, _ in edges)
        names = draw.sample(range(self.ranks), self.ranks)
        self.edges = [(names[rank], names[other], size) for rank, other, size in draw.sample(edges, len(edges))]

    def judge(self, command: list[str]) -> Outcome:
        """The command prints a header, and then each rank with its slot."""
        start = time.perf_counter()
        lines = subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True).stdout.splitlines()
        seconds = time.perf_counter() - start
        slots = {int(rank): int(slot) for rank, slot in (line.replace(",", " ").split() for line in lines[1:])}
        levels = [(math.prod(count for count, _ in self.topology[index + 1:]), cost)
                  for index, (_, cost) in enumerate(self.topology)]
        total = sum(size * next((cost for span, cost in levels if slots[rank] // span != slots[other] // span),
                                levels[-1][1])
                    for rank, other, size in self.edges)
        return Outcome(total, len(set(slots.values())) == self.ranks, seconds)

    def by_fallow(self) -> Outcome:
        with open(self.folder / "traffic.csv", "w") as file:
            file.write("from,to,bytes\n")
            file.writelines(f"{rank},{other},{size}\n" for rank, other, size in self.edges)
        return self.judge([str(PROGRAMS / "fallow"), "map", "--traffic", "traffic.csv", "--topology",
                           ",".join(f"{count}:{cost}" for count, cost in self.topology)])

    def by_scotch(self) -> list[Outcome]:
        arcs: list[Counter[int]] = [Counter() for _ in range(self.ranks)]
        for rank, other, size in self.edges:
            arcs[rank][other] += size
            arcs[other][rank] += size
        with open(self.folder / "graph", "w") as file:
            file.write(f"0\n{self.ranks} {sum(map(len, arcs))}\n0 010\n")
            for own in arcs:
                print(len(own), *(f"{size} {other}" for other, size in own.items()), file=file)
        # Its distances are sums over the levels that a byte climbs.
        steps = [f"{count} {cost - inner}"
                 for (count, cost), (_, inner) in zip(self.topology, [*self.topology[1:], (1, 0)])]
        (self.folder / "tree").write_text(f"tleaf {len(steps)} {' '.join(steps)}\n")
        return [self.judge(["scotch_gmap", "graph", "tree", "-", *strategy.split()]) for strategy in STRATEGIES]


def compare(name: str, problem: Problem) -> float:
    ours, tries = problem.by_fallow(), problem.by_scotch()
    theirs = min(tries, key=lambda each: (not each.is_valid, each.cost))
    if not ours.is_valid:
        raise RuntimeError(f"fallow gave two ranks one slot in {name}")
    row(name, f"{ours.cost / theirs.cost:.3f} ({ours.cost / min(each.cost for each in tries):.3f}): "
              f"{ours.cost:,} in {ours.seconds:.2f} s, Scotch {theirs.cost:,} in {theirs.seconds:.2f} s")
    return ours.cost / theirs.cost


def mapping(folder: Path) -> None:
    draw = random.Random()
    usual = [(8, 100), (64, 10), (8, 1)]
    cases = {
        "stencil 16 x 16 x 16": (stencil(16, 16, 16), usual),
        "stencil 64 x 64": (stencil(64, 64), usual),
        "torus 16 x 16 x 16": (stencil(16, 16, 16, wraps=True), usual),
        "stencil 12 x 10 x 9, on 3 x 30 x 12": (stencil(12, 10, 9), [(3, 50), (30, 5), (12, 1)]),
        "stencil 32 x 32 x 32": (stencil(32, 32, 32), [(8, 100), (256, 10), (16, 1)]),
        "butterfly of 4,096": (butterfly(12), usual),
        "the same, its stages unequal": (butterfly(12, lambda stage: stage + 1), usual),
        "irregular mesh of 4,096": (mesh(4096, draw), usual),
        "irregular mesh of 3,000, with slots to spare": (mesh(3000, draw), usual),
        "4,096 with hubs": (hubs(4096, draw), usual),
    }
    heading("Mapping: cost as a share of Scotch's best of four (in brackets: also of those that share slots)")
    ratios = [compare(name, Problem(folder, edges, topology, draw)) for name, (edges, topology) in cases.items()]
    target("worst share", max(ratios), most=1)


def mapping_million(folder: Path) -> None:
    heading("Mapping a million ranks")
    draw, outcomes = random.Random(), []
    for name, edges in ("stencil 128 x 128 x 64", stencil(128, 128, 64)), ("with hubs", hubs(1 << 20, draw)):
        outcomes.append(Problem(folder, edges, [(16, 100), (1024, 10), (64, 1)], draw).by_fallow())
        if not outcomes[-1].is_valid:
            raise RuntimeError("fallow gave two ranks one slot")
        row(name, f"cost {outcomes[-1].cost:,} in {outcomes[-1].seconds:.1f} s")
    target("slowest", max(each.seconds for each in outcomes), " s", most=60)


BENCHMARKS = mapping, mapping_million
