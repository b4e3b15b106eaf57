"""The md plugin as a researcher runs it. unit/test_md.c checks its kernels and its splits."""

import csv
import os
import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import lammps_peer
import pytest
from conftest import require_root
from harness import PATIENCE_S, ROOT
from lammps_peer import Frame

NIST = Path(os.environ.get("FALLOW_NIST", ROOT.parent / "shared" / "data" / "nist"))
SALT = "species=Na,Cl charge=Na:0.5,Cl:-0.5"
CUBE = 'Lattice="6 0 0 0 6 0 0 0 6"'
PLAIN = "Properties=species:S:1:pos:R:3"
# Two atoms 1.5 apart, across the boundary.
PAIR = f"2\n{CUBE} {PLAIN}:velo:R:3\nAr 0.5 1 1 1 0 0\nAr 5 1 1 0 2 0\n"
PAIR_ROW = [0, 4 * (1.5 ** -12 - 1.5 ** -6), 2.5, 5 / 3]

needs_lammps = pytest.mark.skipif(not shutil.which("lmp"), reason="LAMMPS is not installed")


def md(keys):
    return "run", "--plugin", "md", *keys.split()


def rows_in(text):
    header, *lines = text.splitlines()
    assert header == "step,potential,kinetic,temperature"
    return [[float(cell) for cell in line.split(",")] for line in lines]


def rows_of(user, keys):
    return rows_in(user.out(*md(keys)))


@pytest.mark.skipif(not NIST.is_dir(), reason="NIST's configurations are absent")
def test_nist_energies_match_to_five_digits(embedded):
    for case in csv.DictReader((NIST / "expected.csv").read_text().splitlines()):
        if case["quantity"] == "pair_energy":
            shutil.copy((NIST / case["file"]).with_suffix(".xyz"), embedded.work / "in.xyz")
            [row] = rows_of(embedded, f"input=in.xyz cutoff={case['cutoff']} steps=0")
            assert f"{row[1]:.4E}" == case["value"]


@needs_lammps
def test_forces_with_charges_match_lammps(embedded):
    rows = rows_of(embedded, f"atoms=500 {SALT} sigma=Na:0.9,Cl:1.1 epsilon=Na:0.5 steps=60 output=out.xyz")
    error, potential = lammps_peer.force_error(
        embedded.work, Frame.read(embedded.work / "out.xyz"),
        "pair_style lj/cut/coul/dsf 0.8 2.5\npair_coeff 1 1 0.5 0.9\npair_coeff 2 2 1 1.1\npair_modify mix arithmetic")
    assert error < 1e-5
    assert rows[-1][1] == pytest.approx(potential, rel=1e-5)


@needs_lammps
def test_a_trajectory_follows_lammps(embedded):
    rows_of(embedded, "atoms=500 steps=20 output=start.xyz")
    theirs = lammps_peer.run(embedded.work, Frame.read(embedded.work / "start.xyz"),
                             "pair_style lj/cut 2.5\npair_coeff * * 1 1\nneigh_modify delay 0 every 1\n"
                             "fix move all nve\nthermo 25\nrun 50\n")
    ours = rows_of(embedded, "input=start.xyz steps=50 every=25")
    assert [row[:3] for row in ours] == [pytest.approx(row, rel=2e-5) for row in theirs]


def test_the_thermostat_holds_the_temperature_and_the_plot_shows_it(embedded):
    rows = rows_of(embedded, "atoms=256 steps=1101 every=1 temperature=2 thermostat=berendsen tau=0.1 plot=run.svg")
    assert [row[0] for row in rows] == list(range(1102))
    assert rows[0][3] == pytest.approx(2)
    assert sum(row[3] for row in rows[-500:]) / 500 == pytest.approx(2, rel=0.02)
    lines = ElementTree.parse(embedded.work / "run.svg").findall("{*}polyline")
    assert [len(line.get("points").split()) for line in lines] == [553] * 3


def test_a_run_stops_when_the_potential_has_settled(embedded):
    done = embedded.call(*md("atoms=256 temperature=0.1 swing=12 window=50 steps=5000 every=1"))
    potentials = [row[1] for row in rows_in(done.stdout.decode())]
    assert 100 < len(potentials) < 5000
    assert max(potentials[-51:]) - min(potentials[-51:]) < 12
    assert f"settled at step {len(potentials) - 1}" in done.stderr.decode()


def test_a_run_that_blows_up_keeps_its_last_good_state(embedded):
    done = embedded.call(*md("atoms=256 dt=0.04 steps=500"), status=1)
    last = rows_in(done.stdout.decode())[-1]
    assert f"blew up at step {last[0] + 1:.0f}" in done.stderr.decode()
    assert rows_of(embedded, "input=md-last-good.xyz steps=0")[0][1] == pytest.approx(last[1], rel=1e-5)

    (embedded.work / "in.xyz").write_text(f"3\n{CUBE}\nAr 3 3 3\nAr 1 1 1\nAr 1 1 7\n")
    assert "step 0: atom 2" in embedded.err(*md("input=in.xyz steps=0 output=out.xyz"), status=1)


def test_xyz_is_read_as_people_save_it(embedded):
    forms = {
        "\ufeff" + PAIR.replace("\n", " \r\n").replace("1 1", "1\t1") + "\r\n": "",
        f"1\n{CUBE}\nAr 0 0 0\n\n" + PAIR.rstrip(): "",
        "2\nnote=\"a Lattice=1\" ready lattice = [[6, 0, 0], [0, 6, 0], [0, 0, 6]] Origin='-3 -3 -3' "
        'PROPERTIES="id:I:1:Pos:R:3:Species:S:1:Velocities:R:3" pbc=[T,T,T]\n'
        "7 -2.5 -2 -2 Ar 1 0 0\n8 2.0e+0 -2 -2 Ar 0 2 0\n": "",
        f"2\n{CUBE} {PLAIN}:masses:R:1:momenta:R:3\nAr .5 1 1 4 4 0 0\nAr 5 1 1 4 0 2 0\n": "",
        f"2\n{CUBE} {PLAIN}:momenta:R:3\nAr .5 1 1 4 0 0\nAr 5 1 1 0 2 0\n": "mass=Ar:4",
        "2\nwater's edge\nAr 0.5 1 1\nAr 5 1 1\n": f"box=6 temperature={5 / 3}",
    }
    for text, keys in forms.items():
        (embedded.work / "in.xyz").write_bytes(text.encode())
        assert rows_of(embedded, f"input=in.xyz steps=0 {keys}") == [pytest.approx(PAIR_ROW, rel=1e-6)], text


def test_ase_and_md_read_each_other(embedded):
    ase_io = pytest.importorskip("ase.io")
    last = rows_of(embedded, f"atoms=256 {SALT} mass=Cl:2 steps=20 output=out.xyz")[-1]
    atoms = ase_io.read(embedded.work / "out.xyz")
    assert [atoms.get_potential_energy(), atoms.get_kinetic_energy()] == pytest.approx(last[1:3])
    assert list(atoms.get_initial_charges()[:2]) == [0.5, -0.5] and all(atoms.pbc)
    ase_io.write(embedded.work / "back.xyz", atoms.copy())
    assert rows_of(embedded, "input=back.xyz steps=0")[0][1:] == pytest.approx(last[1:])


def test_a_wrong_input_is_named_before_any_work(embedded):
    cases = [
        (PAIR.replace("0.5", "0,5"), "", 'line 3: "0,5"'),
        (PAIR.replace("2 0\n", "nan 0\n"), "", 'line 4: "nan"'),
        (PAIR.replace("2 0\n", "2\n"), "", "line 4: expected 7 columns"),
        ("3" + PAIR[1:], "", "ends after 2 of the 3 atoms"),
        ("1" + PAIR[1:], "", "line 4"),
        (PAIR.replace('0 6"', '0 7"'), "", "line 2: the box must be a cube"),
        (PAIR.replace(CUBE, ""), "", "line 2: there is no Lattice"),
        (PAIR.replace(CUBE, CUBE + ' pbc="T T F"'), "", "line 2: the box must be periodic"),
        (PAIR.replace("velo:R:3", "velo"), "", 'line 2: Properties has "velo"'),
        (PAIR.replace("velo", "momenta"), "", "momenta but no masses"),
        ("", "", "empty"),
        (PAIR, "cutoff=3.1", "more than half the box"),
        (PAIR, "sigma=Kr:1", '"Kr"'),
        (PAIR, "thermostat=nose", "Choose none or berendsen"),
        (PAIR, "coulomb=all", "no atom has a charge"),
        (PAIR, "atoms=5", "Leave one out"),
        (PAIR, "output=absent/out.xyz", "cannot write"),
    ]
    for text, keys, cause in cases:
        (embedded.work / "in.xyz").write_text(text)
        done = embedded.call(*md(f"input=in.xyz {keys}"), status=2)
        assert cause in done.stderr.decode() and not done.stdout


def test_a_split_run_outlives_an_agent(pool):
    require_root()
    agents = [pool.add_agent("--dedicated", "--cores", "1") for _ in range(2)]
    user = pool.add_user("ann")
    keys = f"atoms=500 {SALT} coulomb=all steps=40"
    with user.start(*md(f"{keys} split=always"), bufsize=0) as run:
        head = b"".join(run.stdout.readline() for _ in range(3))
        agents[1].stop(signal.SIGKILL)
        out, err = run.communicate(timeout=PATIENCE_S)
    assert run.returncode == 0, err
    assert rows_in((head + out).decode()) == [pytest.approx(row, rel=1e-4) for row in rows_of(user, keys)]
