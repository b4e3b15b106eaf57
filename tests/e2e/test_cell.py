"""The sandbox, tried from inside on files and listeners that the tests make."""

import socket
from pathlib import Path

from harness import children_of

ATTEMPT = """
import ctypes, errno, os, socket
libc = ctypes.CDLL(None, use_errno=True)
def call(*arguments):
    if libc.syscall(*arguments) < 0:
        raise OSError(ctypes.get_errno(), "")
try:
    {}
    print("allowed")
except OSError as error:
    print(errno.errorcode[error.errno])
"""


def attempt(user, statement):
    return user.out("run", "python3", "-c", "{}", ":::", ATTEMPT.format(statement)).strip()


def test_a_guest_has_its_own_identity_and_the_submitters_path(shared):
    out = shared.out("run", "id -u; id -un; pwd; echo $PPID; ls /proc | grep -c '^[0-9]' # {}", ":::", "x").split()
    assert int(out[0]) > 65535 and out[1:4] == ["guest", str(shared.work), "1"] and int(out[4]) < 5


def test_a_guest_sees_none_of_the_machines_files(pool, shared):
    public = pool.folder / "public"
    public.write_text("readable by anyone")
    for path in (public, pool.agents[0].state, "/home", "/root", "/run", "/var", "/etc/shadow"):
        assert attempt(shared, f"os.stat('{path}')") == "ENOENT", path
    assert attempt(shared, "open('/usr/guest', 'w')") == "EROFS"
    assert attempt(shared, "os.listdir('/proc/1/fd')") in ("EACCES", "ENOENT")


def test_a_guest_has_a_loopback_and_no_other_network(shared):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert attempt(shared, f"socket.create_connection({listener.getsockname()})") == "ECONNREFUSED"
    assert attempt(shared, "s = socket.create_server(('127.0.0.1', 0)); "
                           "socket.create_connection(s.getsockname())") == "allowed"
    assert attempt(shared, "socket.socket(socket.AF_VSOCK)") == "EAFNOSUPPORT"


def test_a_guest_cannot_use_io_uring_or_namespaces_or_raise_its_priority(shared):
    assert attempt(shared, "call(425, 1, None)") == "EPERM"
    shared.call("run", "unshare --user true # {}", ":::", "x", status=1)
    assert attempt(shared, "os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))") == "EPERM"


def test_a_guest_cannot_harm_its_launcher(shared):
    assert shared.out("run", "-j", "1", "kill -KILL 1; kill -TERM 1; echo {}", ":::", "a", "b") == "a\nb\n"


def test_nothing_is_left_for_the_next_task(remote):
    line = ("ls -A . $TMPDIR $HOME | grep -c left; for d in $TMPDIR $HOME; do "
            "mkdir -p $d/left/$(seq -s / 300); chmod 0 $d/left; done # {}")
    assert remote.out("run", "-j", "1", line, ":::", "1", "2", "3").split() == ["0"] * 3


def test_a_task_that_wrecks_its_folders_spoils_no_other(remote):
    line = "touch ./f $TMPDIR/f && echo {}; rm -rf f $TMPDIR; chmod 0 ."
    assert remote.out("run", "-j", "1", line, ":::", "1", "2") == "1\n2\n"


def test_the_worker_has_no_privilege(pool, shared):
    [worker] = children_of(pool.agents[0].process.pid)
    status = dict(line.split(":", 1) for line in Path(f"/proc/{worker}/status").read_text().splitlines())
    assert "0" not in status["Uid"].split() and int(status["CapEff"], 16) == 0
