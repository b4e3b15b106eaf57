"""`fallow sim --ranks`, on pools small enough to work out by hand."""

import pytest
from test_sim import END, START, write_files

PACKET_S = 1538 * 8 / 1e9
# A message of 1,000 packets: within a site, and over a link of 100 Mbit/s.
NEAR_S = 2 * PACKET_S + 1e-5 + 999 * PACKET_S
FAR_S = 12 * PACKET_S + 2e-5 + 9990 * PACKET_S
PROGRAM = ["--iterations", "10", "--compute", "600", "--message", "1460000", "--state", "1460000"]


def machine(index, *changes):
    """Idle, until each change: the seconds from the start, and a load."""
    loads = dict(changes)
    return index, [(START + time, loads[max(at for at in loads if at <= time)] if loads and time >= min(loads) else 0)
                   for time in range(-600, END - START, 300)]


def simulate(user, machines, *words):
    words = [word for word in write_files(user, {f"m{n}": each for n, each in enumerate(machines)}, [])
             if word not in ("--job", "job.csv")] + [*PROGRAM, *words]
    return {(run["pattern"], run["reservation"]): run for run in user.json(*words)["runs"]}


def test_the_slowest_rank_sets_the_pace_and_each_pattern_has_its_price(embedded):
    runs = simulate(embedded, [machine(index) for index in (4, 2, 3, 5, 1)], "--ranks", "4", "--site", "2")
    for pattern, exchange_s in {"pairs": NEAR_S, "ring": FAR_S, "one-to-all": NEAR_S + 2 * FAR_S,
                                "all-to-all": NEAR_S + 2 * FAR_S}.items():
        for reservation in "static", "dynamic":
            assert runs[pattern, reservation]["makespan"] == pytest.approx(10 * (300 + exchange_s), abs=1e-4)
    assert 10 * NEAR_S < runs["random", "static"]["exchanging"] < 10.001 * FAR_S


def test_a_rank_alone_at_its_site_slows_all_to_all_but_not_one_to_all(embedded):
    runs = simulate(embedded, [machine(1)] * 4, "--ranks", "4", "--site", "3")
    assert runs["one-to-all", "static"]["exchanging"] == pytest.approx(10 * (2 * NEAR_S + FAR_S))
    assert runs["all-to-all", "static"]["exchanging"] == pytest.approx(10 * 3 * FAR_S)


@pytest.mark.parametrize("changes, static_s, dynamic_s, moves", [
    ([(1200, 0.75)], 4 * 300 + 6 * 1200, 4 * 300 + 6 * 600, 1),
    ([(1200, None), (9000, 0)], 9000 + 7 * 300, 1200 + 7 * 600, 1),
], ids=["its owner comes", "it goes off"])
def test_only_dynamic_reservation_leaves_a_machine(embedded, changes, static_s, dynamic_s, moves):
    runs = simulate(embedded, [machine(2), machine(2, *changes), machine(1)], "--ranks", "2", "--pattern", "ring")
    assert [run["makespan"] for run in runs.values()] == pytest.approx([static_s, dynamic_s], abs=0.5)
    assert [run["moves"] for run in runs.values()] == [0, moves]
    assert runs["ring", "dynamic"]["moving"] == pytest.approx(NEAR_S)


def test_a_program_whose_machine_never_returns_finishes_only_elsewhere(embedded):
    runs = simulate(embedded, [machine(2), machine(2, (600, None)), machine(1)], "--ranks", "2", "--pattern", "pairs")
    assert runs["pairs", "static"]["makespan"] is None and runs["pairs", "dynamic"]["makespan"] > 0


def test_a_run_that_keeps_losing_machines_is_given_up(embedded):
    table = embedded.out("sim", "--ranks", "300", "--failures", "30m", "--pattern", "ring", "--compute", "5m",
                         "--iterations", "2")
    assert [line.split()[1] for line in table.splitlines() if "given up" in line] == ["dynamic"]


def test_the_synthetic_office_shows_every_pattern_and_mistakes_are_named(embedded):
    table = embedded.out("sim", "--ranks", "4", "--failures", "2h")
    assert table.count("static") == table.count("dynamic") == 5 and "20 synthetic machines" in table
    for words, cause in (("--pattern ring", "needs --ranks"), ("--ranks 4 --pattern star", 'not "star"'),
                         ("--ranks 4 --policy paper", "not a job of tasks"), ("--ranks 4 --message big", "a size"),
                         ("--ranks 4 --compute 99d", "traces end before"),
                         ("--ranks 20 --iterations 1000000", "at most 500000 iterations")):
        assert cause in embedded.err("sim", *words.split(), status=2)
