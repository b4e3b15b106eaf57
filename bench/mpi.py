"""An MPI program on a pool, beside Open MPI's own mpirun on the same hosts."""

import shutil
import statistics
import subprocess
from pathlib import Path

from harness import Pool, User, Word
from measure import BUILD, PROGRAMS, heading, interleave, row, seconds, target
from network import Network

SITES = ["north1", "north2"], ["south1", "south2"]
HOSTS = SITES[0] + SITES[1]
LINK_MBIT = 100


def plain_mpirun(network: Network, user: User, hosts: list[str], slots: int) -> list[Word]:
    """Its remote shell enters a host's network, under that host's name."""
    shell = user.work / "enter"
    cases = "".join(f"{network.addresses[host]}) pid={network.holders[host].pid};;\n" for host in hosts)
    shell.write_text(f'#!/bin/sh\ncase $1 in\n{cases}esac\nshift\nexport TMPDIR=$(mktemp -d -p {user.work.parent})\n'
                     'exec nsenter --net=/proc/$pid/ns/net unshare --uts sh -c "hostname host$pid; $*"\n')
    shell.chmod(0o755)
    settings = {"plm_rsh_agent": str(shell), "plm_rsh_no_tree_spawn": "1", "routed": "direct", "pml": "ob1",
                "btl": "self,vader,tcp", "rtc_hwloc_vmhole": "none", "mpi_yield_when_idle": "1"}
    return [*network.enter[hosts[0]], "mpirun", "--allow-run-as-root", "--bind-to", "none",
            *(word for pair in settings.items() for word in ("--mca", *pair)),
            "--host", ",".join(f"{network.addresses[host]}:{slots}" for host in hosts)]


def start_pool(folder: Path, network: Network, hosts: list[str], slots: int) -> tuple[Pool, User]:
    pool = Pool(PROGRAMS, folder, network.addresses[hosts[0]], network.enter[hosts[0]])
    for host in hosts:
        pool.add_agent("--dedicated", "--mpi", "--cores", str(slots), prefix=network.enter[host])
    user = pool.add_user("bench", prefix=network.enter[hosts[0]])
    shutil.copy(BUILD / "bench" / "ring", user.work)
    return pool, user


def mpi_sites(folder: Path) -> None:
    heading(f"A ring of 8 ranks on 4 hosts at 2 sites, {LINK_MBIT} Mbit/s apart: the whole command")
    gains = []
    with Network(*SITES) as network:
        pool, user = start_pool(folder, network, HOSTS, 2)
        network.slow_down(LINK_MBIT)
        plain = plain_mpirun(network, user, HOSTS, 2)
        fallow: list[Word] = [*user.prefix, PROGRAMS / "fallow", "mpirun"]
        with pool:
            for seed in range(6):
                program = ["-n", "8", "./ring", str(seed), "60", "512"]
                times = interleave(1, {"mpirun": lambda: seconds(user, *plain, *program),
                                       "in order": lambda: seconds(user, *fallow, "--in-order", *program),
                                       "placed": lambda: seconds(user, *fallow, *program)})
                row(f"shuffled by seed {seed}" if seed else "in rank order, which is the best",
                    ", ".join(f"{name} {samples.median:.1f} s" for name, samples in times.items()))
                gains += [times["placed"].median / times["mpirun"].median] if seed else []
    target("time saved on the shuffled rings", 100 * (1 - statistics.geometric_mean(gains)), "%", least=40)


def mpi_link(folder: Path) -> None:
    heading("Two ranks on two hosts of one site")
    with Network(SITES[0]) as network:
        pool, user = start_pool(folder, network, SITES[0], 1)
        commands: dict[str, list[Word]] = {"mpirun": plain_mpirun(network, user, SITES[0], 1),
                                           "fallow": [*user.prefix, PROGRAMS / "fallow", "mpirun"]}

        def turn_s(command: list[Word], rounds: int, kib: int) -> float:
            done = subprocess.run([*command, "-n", "2", "./ring", "0", str(rounds), str(kib)], cwd=user.work,
                                  env={**user.env, "HOME": str(user.home)}, capture_output=True, check=True)
            return float(done.stdout.split()[1]) / (2 * rounds)

        with pool:
            for name, command in commands.items():
                figures = interleave(3, {"start": lambda: seconds(user, *command, "-n", "2", "./ring", "0", "1", "1"),
                                         "small": lambda: 1e6 * turn_s(command, 5000, 1),
                                         "large": lambda: 8 * 2 ** 22 / 1e9 / turn_s(command, 50, 4096)})
                row(f"{name}: from typing to exit", figures["start"].spell("s"))
                row(f"{name}: trading 1 KiB", figures["small"].spell("µs", 0))
                row(f"{name}: trading 4 MiB, each way", figures["large"].spell("Gbit/s"))


BENCHMARKS = [mpi_sites, mpi_link]
