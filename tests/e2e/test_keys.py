"""The coordinator's keys and certificates."""

import subprocess

from harness import PATIENCE_S


def test_a_key_that_is_out_of_reach_is_not_replaced(pool):
    pool.coordinator.stop()
    key = pool.coordinator.state / "key.pem"
    key.unlink()
    key.symlink_to(pool.folder / "unmounted" / "key.pem")
    done = subprocess.run(pool.coordinator.command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode and "cannot read the key" in done.stderr and key.is_symlink()
