"""Power cuts: a file system is stopped dead, so that all that was not synced to its disk is lost."""

import fcntl
import os
import signal
import struct
import subprocess

import pytest
from harness import Pool, wait_for

EXT4_IOC_SHUTDOWN = 0x8004587D
WITHOUT_FLUSHING_THE_JOURNAL = 2


class Disk:
    def __init__(self, image, path):
        self.image, self.path = image, path
        path.mkdir()
        subprocess.run(["/usr/sbin/mkfs.ext4", "-q", "-j", "-O", "extent", image, "64M"], check=True)
        self.mount()

    def mount(self):
        # The journal is committed only when a program asks.
        subprocess.run(["mount", "-o", "loop,commit=3600,noauto_da_alloc", self.image, self.path], check=True)

    def cut(self, *daemons):
        (self.path / "unsynced").write_text("lost")
        descriptor = os.open(self.path, os.O_RDONLY)
        fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, struct.pack("I", WITHOUT_FLUSHING_THE_JOURNAL))
        os.close(descriptor)
        for daemon in daemons:
            daemon.stop(signal.SIGKILL)
        # The kernel takes a moment to close the files of a dead program's io_uring.
        wait_for(lambda: subprocess.run(["umount", self.path], check=False).returncode == 0, "the disk")
        self.mount()
        assert not (self.path / "unsynced").exists() or not (self.path / "unsynced").read_text()


@pytest.fixture
def disks(folder):
    made = [Disk(folder / f"{name}.img", folder / name) for name in ("coordinator", "laptop")]
    yield made
    for disk in made:
        subprocess.run(["umount", "--lazy", disk.path], check=True)


def test_what_was_acknowledged_survives_power_cuts(programs, folder, disks):
    server, laptop = disks
    inputs = {"small": b"s" * 100, "large": os.urandom(300000)}

    with Pool(programs, folder) as pool:
        def cut_server():
            server.cut(pool.coordinator)
            pool.kill_and_restart(pool.coordinator)

        ann = pool.add_user("ann")
        ann.work = laptop.path
        for name, content in inputs.items():
            (ann.work / name).write_bytes(content)
        job = ann.detach("-k", "cat {} {} > {}.twice; echo {}", ":::", *inputs)
        cut_server()

        agent = pool.add_agent("--cores", "1", personal_for="ann")
        wait_for(lambda: ann.json("status", job)["state"] == "done", "the results")
        agent.stop()
        cut_server()

        assert ann.json("status", job)["done"] == 2
        assert ann.out("wait", job).split() == list(inputs)
        laptop.cut()
        for name, content in inputs.items():
            assert (ann.work / f"{name}.twice").read_bytes() == 2 * content
