"""examples/with-dmtcp: programs that know nothing of checkpoints move between shared agents."""

import contextlib
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import require_root
from harness import is_running, wait_for
from test_checkpoints import kept

LAUNCH = shutil.which("dmtcp_launch")

# Both programs write all the time, with and without a flush, until the first argument exists. They end on a word from
# a temporary file and a total of every step. They tell their uid on stderr: at the start, and whenever it has changed.
IN_C = r"""
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    FILE *log = fopen("log", "a"), *table = fopen("table", "w"), *unnamed = fopen("gone", "w+");
    long n = 0, total = 0, uid = -1;

    puts(argv[2]);
    unlink("gone");
    fputs("kept", unnamed);
    fflush(unnamed);
    for (int last = 0; !last; usleep(2000)) {
        last = access(argv[1], F_OK) == 0;
        if (uid != getuid())
            fprintf(stderr, "uid %ld\n", uid = getuid());
        total += ++n;
        printf("%ld\n", n);
        fprintf(log, "%ld\n", n);
        fprintf(table, "%ld\n", n);
        if (n % 3 == 0)
            fflush(NULL);
        if (n == 20)
            fprintf(stderr, "past %ld\n", n);
    }
    char word[8];
    rewind(unnamed);
    printf("%s %ld\n", fgets(word, sizeof word, unnamed), total);
    return 3;
}
"""
IN_PYTHON = """
import os, sys, tempfile, time
log, table, named = open("log", "a"), open("table", "w"), tempfile.mkdtemp() + "/word"
n, total, uid, last = 0, 0, -1, False
print(sys.argv[2])
with open(named, "w") as file:
    file.write("kept")
while not last:
    last = os.path.exists(sys.argv[1])
    if uid != os.getuid():
        uid = os.getuid()
        print("uid", uid, file=sys.stderr)
    n += 1
    total += n
    for file in sys.stdout, log, table:
        print(n, file=file, flush=n % 3 == 0)
    if n == 20:
        print(f"past {n}", file=sys.stderr)
    time.sleep(0.002)
print(open(named).read(), total)
sys.exit(3)
"""
TEXT = "a  b; $(touch ran) '*\""


@pytest.fixture
def ann(pool):
    require_root()
    if not LAUNCH:
        pytest.skip("DMTCP is not on PATH")
    user = pool.add_user("ann")
    user.env["PATH"] += f":{Path(LAUNCH).parent}:{pool.programs.parent}/share/doc/fallow/examples"
    return user


def wrapped(*options):
    prefix = Path(LAUNCH).resolve().parent.parent
    sent = [] if prefix.is_relative_to("/usr") else ["--in", prefix]
    return [*sent, "--checkpoint", "state", "--checkpoint-signal", "USR1", *options, "with-dmtcp", "state"]


def is_kept(pool, text):
    with contextlib.suppress(FileNotFoundError):
        return any(text in path.read_bytes() for path in pool.coordinator.state.glob("files/*/*")
                   if (bytes.fromhex(path.name),) in kept(pool))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
@pytest.mark.parametrize("command", [["./count"], ["python3", "count.py"], ["bash", "piped"]], ids=lambda c: c[-1])
def test_a_program_moves_to_another_uid_and_gives_what_one_run_gives(pool, ann, command, how):
    subprocess.run(["cc", "-x", "c", "-o", ann.work / "count", "-"], input=IN_C.encode(), check=True)
    (ann.work / "count.py").write_text(IN_PYTHON)
    (ann.work / "piped").write_text('set -o pipefail; ./count "$@" | cat')
    inputs = {path.name for path in ann.work.iterdir()}
    gate = pool.folder / "gate"
    gate.mkdir()
    # Agents have different uids only while both run, so the second one is there from the start, and busy.
    options = ["--dedicated", "--cores", "1", "--folder", str(gate)]
    pool.add_agent(*options)
    blocker = ann.detach("sleep", ":::", "7601")
    wait_for(lambda: is_running("sleep 7601"))
    first = pool.add_agent(*options)

    every = "1d" if how == signal.SIGTERM else "3"
    job = ann.detach("--in", "count", *wrapped("--checkpoint-every", every), *command, gate / "go", ":::", TEXT)
    if how == signal.SIGKILL:
        wait_for(lambda: is_kept(pool, b"past 20\n"))
    wait_for(lambda: "past 20" in ann.err("logs", job, "1", status=None))
    # What it prints after a checkpoint must not come twice.
    printed = wait_for(lambda: ann.out("logs", job, "1", status=None))
    wait_for(lambda: ann.out("logs", job, "1", status=None) not in ("", printed))
    first.stop(how)
    (gate / "go").touch()
    ann.call("cancel", blocker)

    result = ann.call("wait", job, status=1)
    n = len((ann.work / "log").read_text().splitlines())
    steps = "".join(f"{step}\n" for step in range(1, n + 1))
    assert result.stdout.decode() == f"{TEXT}\n{steps}kept {n * (n + 1) // 2}\n"
    assert (ann.work / "log").read_text() == steps == (ann.work / "table").read_text()
    failure, = ann.json("status", job)["failures"]
    assert failure["exit_status"] == 3
    told = re.fullmatch(r"(uid \d+\n)past 20\n(uid \d+\n)+", failure["stderr"])
    assert told and told[1] != told[2], failure["stderr"]
    assert {path.name for path in ann.work.iterdir()} == inputs | {"log", "table"}
    assert not kept(pool)


def test_with_no_save_the_result_is_the_programs_own(pool, ann):
    pool.add_agent("--dedicated", "--cores", "1")
    result = ann.call("run", *wrapped(), "echo", ":::", TEXT)
    assert result.stdout.decode() == f"{TEXT}\n"
    assert all(line.startswith(b"fallow: ") for line in result.stderr.splitlines())
    assert "no-such-program" in ann.err("run", *wrapped(), "no-such-program", ":::", "x", status=1)
    assert "Usage: with-dmtcp DIR" in ann.err("run", "with-dmtcp", "state", "echo", ":::", "x", status=1)
    assert not list(ann.work.iterdir())


def test_a_save_that_is_asked_for_while_the_wrapper_starts_does_no_harm(pool, ann):
    pool.add_agent("--dedicated", "--cores", "1")
    # The wrapper finds this first, and is held up in it for many periods.
    slow = ann.work / "bin" / "dmtcp_coordinator"
    slow.parent.mkdir()
    slow.write_text(f'#!/bin/sh\ntest -n "$(ls state)" || sleep 2\nexec {Path(LAUNCH).with_name(slow.name)} "$@"\n')
    slow.chmod(0o755)
    ann.env["PATH"] = f"{slow.parent}:{ann.env['PATH']}"
    assert ann.out("run", "--in", "bin", *wrapped("--checkpoint-every", "0.5"), "echo", ":::", "x") == "x\n"


def test_outside_a_sandbox_the_program_runs_without_dmtcp(embedded):
    wrapper = embedded.programs.parent / "share/doc/fallow/examples/with-dmtcp"
    result = embedded.call("run", "--checkpoint", "state", wrapper, "state", "printenv", ":::", "DMTCP_QUIET", status=1)
    assert result.stdout == b"" and b"printenv runs without checkpoints" in result.stderr
