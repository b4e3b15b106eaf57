"""The sandbox, tried from inside on files and listeners that the tests make."""

import ctypes
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from conftest import require_root
from harness import children_of, is_running, wait_for

ATTEMPT = """
import ctypes, errno, os, socket
libc = ctypes.CDLL(None, use_errno=True)
def fail():
    raise OSError(ctypes.get_errno(), "")
def call(*arguments):
    libc.syscall(*arguments) < 0 and fail()
try:
    {}
    print("allowed")
except OSError as error:
    print(errno.errorcode[error.errno])
"""


def attempt(user, statement):
    return user.out("run", "--hide-rest", "python3", "-c", "{}", ":::", ATTEMPT.format(statement)).strip()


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


def test_a_guest_reaches_no_pathname_or_abstract_socket(pool, shared):
    for address in (str(shared.work.parent / "socket"), f"\0fallow-test-{os.getpid()}"):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen()
            if address.startswith("/"):
                os.chmod(address, 0o777)
            assert attempt(shared, f"socket.socket(socket.AF_UNIX).connect({address!r})") in ("ENOENT", "ECONNREFUSED")


def test_a_guest_reaches_no_shared_memory_or_key_of_the_machine(shared):
    libc = ctypes.CDLL(None)
    key = 0x7A110000 + os.getpid() % 65536
    segment = libc.shmget(key, 4096, 0o1666)
    assert segment >= 0
    try:
        assert attempt(shared, f"libc.shmget({key}, 0, 0) < 0 and fail()") == "ENOENT"
    finally:
        libc.shmctl(segment, 0, None)

    seccomp = ctypes.CDLL("libseccomp.so.2")
    add_key, keyctl = (seccomp.seccomp_syscall_resolve_name(name) for name in (b"add_key", b"keyctl"))
    serial = libc.syscall(add_key, b"user", b"fallow-test", b"secret", 6, -2)
    assert serial > 0 and libc.syscall(keyctl, 5, serial, 0x3F3F3F3F) == 0, "a key that anyone may read"
    assert attempt(shared, f"call({keyctl}, 11, {serial}, None, 0)") == "EPERM"
    assert shared.out("run", "cat /proc/keys # {}", ":::", "x") == ""


def test_a_guest_cannot_watch_interrupts(shared):
    line = "cat /proc/interrupts /proc/stat > /tmp/a; sleep 0.1; cat /proc/interrupts /proc/stat | cmp {} /tmp/a"
    shared.call("run", line, ":::", "-")


def test_a_guest_sees_no_process_or_device_of_the_machine(shared):
    assert attempt(shared, f"os.kill({os.getpid()}, 0)") == "ESRCH"
    assert set(shared.out("run", "ls", ":::", "/dev").split()) == {
        "fd", "full", "null", "random", "shm", "stderr", "stdin", "stdout", "urandom", "zero"}
    assert attempt(shared, "open('/proc/self/oom_score_adj', 'w')") == "EACCES"


def test_a_guest_is_last_for_the_disk_and_first_for_the_oom_killer(shared):
    assert shared.out("run", "ionice; cat /proc/self/oom_score_adj # {}", ":::", "x").split() == ["idle", "1000"]


def test_two_jobs_at_once_share_nothing(shared):
    shared.detach("echo {} > /tmp/f; echo {} > /dev/shm/f; echo {} > f; sleep 7561", ":::", "private")
    wait_for(lambda: is_running("sleep 7561"))
    assert shared.out("run", "cat /tmp/f /dev/shm/f f 2>/dev/null; pgrep sleep; true {}", ":::", "x") == ""


def test_a_folder_that_the_admin_lists_is_there_and_read_only(pool):
    require_root()
    listed = pool.folder / "reference"
    listed.mkdir()
    listed.chmod(0o777)
    (listed / "data").write_text("shared")
    pool.add_agent("--dedicated", "--folder", str(listed))
    ann = pool.add_user("ann")
    assert ann.out("run", "-j", "1", "cat", ":::", listed / "data", listed / "data") == "shared" * 2
    assert attempt(ann, f"open('{listed}/new', 'w')") == "EROFS"


THREADS = """
#include <pthread.h>
#include <stdio.h>
static void *twice(void *n) { return (void *)(2 * (long)n); }
int main(void) {
    pthread_t threads[50]; long sum = 0; void *part;
    for (long i = 0; i < 50; i++) pthread_create(&threads[i], NULL, twice, (void *)i);
    for (long i = 0; i < 50; i++) pthread_join(threads[i], &part), sum += (long)part;
    printf("%ld\\n", sum);
}
"""


@pytest.mark.parametrize("program, name, source, line", [
    ("gcc", "threads.c", THREADS, "gcc -pthread {} -o /tmp/a && /tmp/a"),
    ("python3", "pool.py", "import getpass, multiprocessing, ssl, tempfile\ngetpass.getuser(); tempfile.mkdtemp()\n"
     "with multiprocessing.Pool(2) as pool: print(sum(pool.map(abs, range(-50, 50))))", "python3 {}"),
    ("Rscript", "fit.R", "cat(coef(lm(dist ~ speed, cars)), unlist(parallel::mclapply(1:3, sqrt)))", "Rscript {}"),
])
def test_ordinary_programs_give_what_they_give_at_home(shared, program, name, source, line):
    if not shutil.which(program, path=shared.env["PATH"]):
        pytest.skip(f"{program} is not installed")
    (shared.work / name).write_text(source)
    at_home = subprocess.run(line.replace("{}", name).replace("/tmp/a", "./a"), shell=True, cwd=shared.work,
                             env={**shared.env, "TMPDIR": str(shared.work)}, capture_output=True, check=True)
    assert shared.call("run", line, ":::", name).stdout == at_home.stdout != b""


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
