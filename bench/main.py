"""Runs the benchmarks that the arguments name, or all of them. scripts/bench calls it, as root."""

import os
import platform
import sys
import tempfile
from pathlib import Path

import crowd
import faults
import forecast
import growth
import jobs
import mapping
import md
import mpi
import neighbours
import owner
import planning
import plugins
import scale
import soak
import software


def main(names: list[str]) -> int:
    modules = (jobs, plugins, md, software, owner, forecast, planning, faults, crowd, scale, growth, mapping, mpi,
               neighbours, soak)
    known = {benchmark.__name__: benchmark for module in modules for benchmark in module.BENCHMARKS}
    if unknown := set(names) - set(known):
        print(f"There is no benchmark {', '.join(unknown)}. Choose from: {' '.join(known)}", file=sys.stderr)
        return 2

    model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t: ")
    print(f"{model}, {os.cpu_count()} CPUs, Linux {platform.release()}. Medians, with the range of the runs.")
    for name in names or known:
        # /tmp may be in memory, and durable results need a disk.
        with tempfile.TemporaryDirectory(prefix="fallow-bench.", dir="/var/tmp") as folder:
            known[name](Path(folder))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
