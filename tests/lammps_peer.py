"""Gives LAMMPS the state that the md plugin wrote, for the tests and the benchmark."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Frame:
    box: float
    species: list[str]
    columns: dict[str, list[list[float]]]

    @classmethod
    def read(cls, path: Path) -> "Frame":
        _, comment, *lines = path.read_text().splitlines()
        rows = [line.split() for line in lines]
        frame = cls(float(comment.split('"')[1].split()[0]), [row[0] for row in rows], {})
        start = 1
        for name, width in re.findall(r"(\w+):R:(\d)", comment):
            frame.columns[name] = [[float(cell) for cell in row[start:start + int(width)]] for row in rows]
            start += int(width)
        return frame


def script(folder: Path, frame: Frame, commands: str, style: str = "charge") -> Path:
    """Writes the atoms, and a script that reads them and goes on with `commands`. Types go in order of appearance."""
    types = list(dict.fromkeys(frame.species))
    charges = frame.columns.get("initial_charges", [[0.0]] * len(frame.species))
    lines = ["md", "", f"{len(frame.species)} atoms", f"{len(types)} atom types"]
    lines += [f"0 {frame.box} {axis}lo {axis}hi" for axis in "xyz"] + ["", "Atoms", ""]
    for number, (name, charge, x) in enumerate(zip(frame.species, charges, frame.columns["pos"]), 1):
        lines.append(" ".join(map(str, [number, types.index(name) + 1, *(charge if style == "charge" else []), *x])))
    lines += ["", "Velocities", ""]
    lines += [" ".join(map(str, [number, *v])) for number, v in enumerate(frame.columns["velo"], 1)]
    (folder / "lammps.data").write_text("\n".join(lines) + "\n")
    path = folder / "lammps.in"
    path.write_text(f"units lj\natom_style {style}\nread_data lammps.data\nmass * 1\n"
                    "thermo_style custom step pe ke\nthermo_modify norm no format float %.12g\n" + commands)
    return path


def run(folder: Path, frame: Frame, commands: str) -> list[list[float]]:
    """Returns its rows of step, potential and kinetic energy."""
    out = subprocess.run(["lmp", "-log", "none", "-nocite", "-in", script(folder, frame, commands)], cwd=folder,
                         capture_output=True, text=True, check=True).stdout
    return [[float(cell) for cell in row] for row in re.findall(r"^ *(\d+) +(-?\d\S*) +(\d\S*) *$", out, re.M)]


def force_error(folder: Path, frame: Frame, pair_commands: str) -> tuple[float, float]:
    """The largest error of the frame's forces, over the root mean square of LAMMPS's; and LAMMPS's potential."""
    rows = run(folder, frame, f"{pair_commands}\ndump d all custom 1 lammps.forces fx fy fz\n"
                              "dump_modify d sort id format float %.12g\nrun 0\n")
    theirs = [float(cell) for line in (folder / "lammps.forces").read_text().splitlines()[9:] for cell in line.split()]
    ours = [cell for force in frame.columns["forces"] for cell in force]
    typical = (sum(cell * cell for cell in theirs) / len(frame.species)) ** 0.5
    return max(abs(a - b) for a, b in zip(ours, theirs, strict=True)) / typical, rows[0][1]
