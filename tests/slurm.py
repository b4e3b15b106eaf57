"""A real Slurm of one node, in namespaces of its own. It shares nothing with any that the machine has."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Optional

from harness import PATIENCE_S, wait_for

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
PROGRAMS = "munged", "slurmctld", "slurmd", "sbatch"

CONFIG = """\
ClusterName=test
SlurmctldHost=node(127.0.0.1)
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
NodeName=node NodeAddr=127.0.0.1 CPUs=4
PartitionName=open Nodes=node Default=YES
PartitionName=closed Nodes=node State=DOWN
"""

# Without an address besides 127.0.0.1, Slurm's look-ups find no network.
START = """
hostname node
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mount -t tmpfs none /sys/fs/cgroup
munged --force --socket munge.socket --key-file munge.key --pid-file munge.pid --log-file munge.log \
    --seed-file munge.seed
slurmctld -D &
slurmd -D &
touch started
wait
"""


def missing() -> Optional[str]:
    """Why there can be no cluster here, if so."""
    if os.geteuid() != 0:
        return "a private Slurm needs root"
    return next((f"{name} is not installed" for name in PROGRAMS if not shutil.which(name, path=PATH)), None)


class Slurm:
    """`enter` is a prefix that runs a command on the cluster's network, where `sbatch` works. Jobs in the partition
    `closed` stay queued."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        config = folder / "slurm.conf"
        config.write_text(CONFIG.format(folder=folder))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        self.folder = folder
        with (folder / "log").open("wb") as log:
            self.holder = subprocess.Popen(
                ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child", "sh", "-ec",
                 START.replace("munge.", f"{folder}/munge.")],
                cwd=folder, env={"PATH": PATH, "SLURM_CONF": str(config)}, stdout=log, stderr=log)
        self.enter = ["nsenter", f"--net=/proc/{self.holder.pid}/ns/net", "env", f"SLURM_CONF={config}"]

    def run(self, *command: str) -> str:
        return subprocess.run([*self.enter, *command], capture_output=True, text=True, check=True,
                              timeout=PATIENCE_S).stdout

    def jobs(self, states: str = "pending,running,completing") -> list[str]:
        return self.run("squeue", "--noheader", "--format=%i", f"--states={states}").split()

    def __enter__(self) -> "Slurm":
        try:
            wait_for(lambda: (self.folder / "started").exists() or self.holder.poll() is not None)
            if self.holder.poll() is not None:
                raise AssertionError((self.folder / "log").read_text())
            wait_for(lambda: self.run("sinfo", "--noheader", "--format=%t").strip() == "idle", "Slurm's node")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self.holder.kill()
        self.holder.wait()
