"""The packages' life on one machine, over three boots: test_install.py, test_upgrade.py and test_purge.py.

Each test goes on from the one before. scripts/vm puts the packages in /root/first, and a later revision in
/root/second.
"""

import json
import subprocess
import time
from pathlib import Path

from harness import PATIENCE_S, wait_for

# The checkout appears at its own path, which may lie in any usual home.
HOME = Path("/home/fallow-researcher")
GUESTS = Path("/sys/fs/cgroup/fallow.slice/fallow-guests.service")
# A task that is under way from when it has made `started` until the test makes `go`, both in its working folder.
WAITING_TASK = "touch started; until [ -e go ]; do sleep 0.5; done; rm started go; echo {}"


def shell(line, status=0, prefix=(), home="/root"):
    done = subprocess.run([*prefix, "bash", "-o", "pipefail", "-ec", line], capture_output=True, text=True, cwd=home,
                          env={"PATH": "/usr/sbin:/usr/bin", "HOME": str(home), "LANG": "C.UTF-8"},
                          timeout=PATIENCE_S, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return (done.stdout if status == 0 else done.stderr).strip()


def as_ann(line, status=0):
    return shell(line, status, ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"], HOME)


def show(unit, name):
    return shell(f"systemctl show --value --property={name} {unit}")


def journal(identifier):
    """(priority, message) of each line."""
    entries = map(json.loads, shell(f"journalctl --sync; journalctl -o json -t {identifier}").splitlines())
    return [(int(entry["PRIORITY"]), entry["MESSAGE"]) for entry in entries]


def agents():
    """Whether each is connected, by name."""
    members = json.loads(shell("fallow-coordinator credentials --json"))
    return {member["name"]: member["connected"] for member in members if member["role"] == "agent"}


def wait_for_task():
    """Returns the working folder of the WAITING_TASK. It asks seldom, since to the agent it is the owner."""
    def started():
        time.sleep(1)
        return next(Path("/var/lib/fallow/agent/cells").glob("*/work/started"), None)

    return wait_for(started, "the task to start").parent
