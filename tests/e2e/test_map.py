"""`fallow map`, with costs reckoned here from what it prints."""

import itertools
import math
import os
import random
import subprocess

import pytest
from harness import PATIENCE_S

FILES = ["--hostfile", "hosts", "--rankfile", "ranks"]


def cost_of(flows, slots, topology):
    levels = [[int(word) for word in level.split(":")] for level in topology.split(",")]
    spans = [(math.prod(count for count, _ in levels[index + 1:]), cost) for index, (_, cost) in enumerate(levels)]
    return sum(size * next((cost for span, cost in spans if slots[a] // span != slots[b] // span), 0)
               for a, b, size in flows)


def place(user, flows, topology, *words):
    (user.work / "t.csv").write_text("from,to,bytes\n" + "".join(f"{a},{b},{size}\n" for a, b, size in flows))
    header, *rows = user.out("map", "--traffic", "t.csv", "--topology", topology, *words).split()
    ranks, slots = zip(*(map(int, row.split(",")) for row in rows))
    assert header == "rank,slot" and list(ranks) == list(range(1 + max(max(a, b) for a, b, _ in flows)))
    assert len(set(slots)) == len(slots)
    assert max(slots) < math.prod(int(level.split(":")[0]) for level in topology.split(","))
    return slots


def shuffled(flows, seed=1):
    count = 1 + max(max(a, b) for a, b, _ in flows)
    names = random.Random(seed).sample(range(count), count)
    return [(names[a], names[b], size) for a, b, size in flows]


def cube(side):
    return [(rank, rank + side ** axis, 1) for rank in range(side ** 3) for axis in range(3)
            if rank // side ** axis % side < side - 1]


def test_a_shuffled_stencil_is_cut_into_cubes_on_any_number_of_threads(embedded):
    flows, topology = shuffled(cube(8)), "8:100,8:10,8:1"
    slots = place(embedded, flows, topology, "--threads", "1")
    assert cost_of(flows, slots, topology) == 3 * 64 * 100 + 6 * 64 * 10 + 12 * 64
    assert place(embedded, flows, topology, "-j", "5") == slots
    assert "costs 23808 as placed" in embedded.err("map", "--traffic", "t.csv", "--topology", topology, status=0)


def cliques(count, size):
    return [(size * n + a, size * n + b, 10) for n in range(count) for a, b in itertools.combinations(range(size), 2)]


@pytest.mark.parametrize("count, size, topology", [(100, 5, "10:100,10:10,8:1"), (500, 2, "500:10,3:1")])
def test_groups_that_talk_only_among_themselves_stay_whole(embedded, count, size, topology):
    flows = shuffled(cliques(count, size))
    assert cost_of(flows, place(embedded, flows, topology), topology) == 10 * len(flows)


def test_spare_machines_are_used_where_that_keeps_cliques_whole(embedded):
    flows = shuffled([*cliques(3, 5), (0, 5, 1), (6, 10, 1)])
    assert cost_of(flows, place(embedded, flows, "4:10,8:1"), "4:10,8:1") == 300 + 2 * 10


def test_a_master_of_many_workers_sits_with_those_that_it_talks_to_most(embedded):
    slots = place(embedded, [(0, rank, 9 if rank % 4000 == 0 else 1) for rank in range(1, 30000)], "3750:10,8:1")
    assert {slot // 8 for slot in slots[::4000]} == {slots[0] // 8}


def test_output_that_is_lost_is_an_error(embedded, programs):
    with open("/dev/full", "w") as full:
        done = subprocess.run([programs / "fallow", "map", "--traffic", "-", "--topology", "2:1"], stdout=full,
                              input="from,to,bytes\n0,1,1\n", stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "cannot write to stdout" in done.stderr


@pytest.mark.parametrize("seed", range(8))
def test_six_ranks_get_the_best_of_all_placements(embedded, seed):
    dice = random.Random(seed)
    flows = [(5, 5, 0), *((dice.randrange(6), dice.randrange(6), dice.randrange(100)) for _ in range(14))]
    topology = dice.choice(["2:9,3:1", "3:4,2:1", "2:7,4:1"])
    best = min(cost_of(flows, slots, topology)
               for slots in itertools.permutations(range(8 if topology == "2:7,4:1" else 6), 6))
    assert cost_of(flows, place(embedded, flows, topology), topology) == best


@pytest.mark.parametrize("seed", range(30))
def test_any_traffic_gets_a_slot_for_each_rank_and_costs_no_more_than_in_order(embedded, seed):
    dice = random.Random(seed)
    counts = [dice.choice([1, 2, 3, 5, 7]) for _ in range(dice.randint(1, 4))]
    topology = ",".join(f"{count}:{cost}" for count, cost in zip(counts, sorted(dice.choices(range(9), k=4))[::-1]))
    ranks = dice.choice([math.prod(counts), dice.randint(1, math.prod(counts))])
    hubs = dice.choice([1, min(3, ranks), ranks])
    flows = [(ranks - 1, 0, 0)] + [(dice.randrange(hubs), dice.randrange(ranks), 10 ** dice.randrange(13))
                                   for _ in range(dice.choice([0, ranks // 4, 3 * ranks]))]
    assert cost_of(flows, place(embedded, flows, topology), topology) <= cost_of(flows, range(ranks), topology)


def test_a_spreadsheets_file_gives_the_same_placement(embedded):
    flows = shuffled(cube(3))
    slots = place(embedded, flows, "3:10,9:1")
    rows = "".join(f"{size},0;{b};{a}\r\n;;\r\n" for a, b, size in flows)
    (embedded.work / "saved.csv").write_text(f"\ufeffTraffic;;\r\nBytes;TO;From\r\n{rows}")
    assert embedded.out("map", "--traffic", "saved.csv", "--topology", "3:10, 9:1").split()[1:] == [
        f"{rank},{slot}" for rank, slot in enumerate(slots)]


@pytest.mark.parametrize("row, words, cause", [
    ("1,x,5", [], 't.csv, line 3: "x" under to is not a rank'),
    ("-1,0,5", [], '"-1" under from is not a rank'),
    ("1,4194304,5", [], "from 0 to 4194303"),
    ("1,2", [], 'line 3: "" is not a number of bytes'),
    ("1,2,12.000", [], '"12.000" is not a number of bytes'),
    ("1,2,-4", [], '"-4" is not a number of bytes'),
    ("1,2,1e19", [], "more than 1e18 bytes"),
    ("1,4,1", [], "5 ranks, and the topology only 4 slots"),
    ("", ["--topology", "2:10,2"], '"2" in --topology is not COUNT:COST'),
    ("", ["--topology", "2:1,2:10"], "Start with the outermost level"),
    ("", ["--topology", "99999:2,99999:1"], "at most 1073741824 slots"),
    ("", ["--rankfile", "ranks"], "needs both"),
    ("", ["--hostfile", "t.csv", "--rankfile", "ranks"], '"from,to,bytes" in t.csv is not a machine'),
    ("", [*FILES, "--rankfile", "./hosts"], "would be overwritten"),
    ("", [*FILES, "--cores", "1"], "names 2 machines, and the topology has 4 of 1 core"),
    ("", [*FILES, "--cores", "3"], "no level of --topology has 3 cores"),
    ("", [*FILES, "--rankfile", "absent/ranks"], "cannot write absent/ranks"),
])
def test_a_mistake_is_named(embedded, row, words, cause):
    (embedded.work / "t.csv").write_text(f"from,to,bytes\n0,1,1\n{row}\n")
    (embedded.work / "hosts").write_text("a\nb\n")
    assert cause in embedded.err("map", "--traffic", "t.csv", "--topology", "2:10,2:1", *words, status=2)


def test_the_rank_file_counts_cores_across_a_hosts_sockets(embedded):
    (embedded.work / "hosts").write_text("# lab\r\nn0 slots=4\r\nn0\r\n\r\n n1\r\n")
    slots = place(embedded, shuffled(cube(2)), "2:10,2:2,2:1", *FILES, "--cores", "4")
    assert (embedded.work / "ranks").read_text().splitlines() == [
        f"rank {rank}=n{slot // 4} slot={slot % 4}" for rank, slot in enumerate(slots)]


def test_open_mpi_starts_each_rank_on_its_host(embedded):
    """Its launcher is a script that runs each host's daemon on this machine."""
    (embedded.work / "hosts").write_text("".join(f"node{n}\n" for n in range(4)))
    slots = place(embedded, [(0, 2, 9), (1, 3, 9), (0, 1, 1)], "2:10,2:5,1:1", *FILES)
    launcher = embedded.work / "launch"
    launcher.write_text('#!/bin/sh\nexport HOST="$1" TMPDIR="$PWD/$1"; mkdir "$1"; shift; exec sh -c "$*"\n')
    launcher.chmod(0o755)
    settings = {"plm_rsh_agent": launcher, "plm_rsh_no_tree_spawn": 1, "oob_tcp_if_include": "lo", "routed": "direct",
                "if_base_do_not_resolve": 1, "rtc_hwloc_vmhole": "none"}
    done = subprocess.run(["mpirun", "--allow-run-as-root", *FILES, "-n", "4",
                           "sh", "-c", "echo $OMPI_COMM_WORLD_RANK $HOST"], cwd=embedded.work, text=True,
                          env={"PATH": os.defpath, "HOME": embedded.work,
                               **{f"OMPI_MCA_{key}": str(value) for key, value in settings.items()}},
                          capture_output=True, timeout=PATIENCE_S)
    assert sorted(done.stdout.splitlines()) == [f"{rank} node{slot}" for rank, slot in enumerate(slots)], done.stderr
    assert slots[0] // 2 == slots[2] // 2
