"""A command means the submitter's program: shipped from outside the system's folders, matched inside them."""

import shutil
import subprocess
import sys

import pytest
from conftest import require_root
from harness import wait_for
from test_platform import build

ASK = ["python", "-c", "import answer; print(answer.value)", ":::", "x"]


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def put_first_in_path(user, folder):
    user.env["PATH"] = f"{folder}:{user.env['PATH']}"


def activate_venv(user, prefix):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    user.env["VIRTUAL_ENV"] = str(prefix)
    put_first_in_path(user, prefix / "bin")
    module = next(prefix.glob("lib/python*/site-packages")) / "answer.py"
    module.write_text("value = 42\n")
    return module


def seeing(instead, path):
    """A prefix for an agent whose machine has another file or folder at `path`."""
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"', instead, path]


def told_why(user, job):
    return wait_for(lambda: (line := user.out("why", job)) and "for lack of" in line and line, "the reason")


def test_a_program_from_path_comes_with_its_links_and_libraries(shared, folder):
    for name in ("opt/bin", "opt/lib", "more", "bin"):
        (folder / name).mkdir(parents=True)
    build(shared, folder / "more/libtwo.so", "int two(void) { return 2; }", "-shared")
    build(shared, folder / "opt/lib/libone.so.1", "int one(void) { return 1; }", "-shared")
    (folder / "opt/lib/libone.so").symlink_to("libone.so.1")
    build(shared, folder / "opt/bin/tool", "int one(), two(), printf(const char *, ...);"
          'int main(void) { printf("%d\\n", one() + two()); }',
          f"-L{folder}/opt/lib", f"-L{folder}/more", "-lone", "-ltwo", "-Wl,-rpath,$ORIGIN/../lib")
    (folder / "bin/tool").symlink_to("../opt/bin/tool")
    write_program(folder / "bin/wrap", '#!/bin/sh\ntool\necho "$0"\n')
    (folder / "bin/private").write_text("stays")
    put_first_in_path(shared, folder / "bin")
    shared.env["LD_LIBRARY_PATH"] = str(folder / "more")

    assert shared.out("run", "tool", ":::", "x") == "3\n"
    assert shared.out("run", "wrap | cat; ls {}", ":::", folder / "bin") == f"3\n{folder}/bin/wrap\ntool\nwrap\n"
    assert "outside" not in shared.err("run", folder / "opt/bin/tool", ":::", "x")
    write_program(folder / "bin/wrap", "#!/bin/sh\necho changed\n")
    assert shared.out("run", "wrap", ":::", "x") == "changed\n"


def test_a_system_program_runs_only_where_it_is_the_same(pool, folder):
    require_root()
    write_program(folder / "other", "#!/bin/sh\necho other\n")
    pool.add_agent("--dedicated", "--cores", "2", prefix=seeing(folder / "other", "/usr/bin/tac"))
    ann = pool.add_user("ann")
    write_program(ann.work / "script", "#!/usr/bin/env tac\n")
    jobs = [ann.detach(command, ":::", "/dev/null", "/dev/null") for command in ("tac", "echo {} | tac", "./script")]
    for job in jobs:
        assert "your version of tac" in told_why(ann, job) and "--any-version" in told_why(ann, job)
    assert ann.out("run", "--any-version", "tac", ":::", "x") == "other\n"
    assert ann.out("run", "echo", ":::", "x") == "x\n"

    pool.add_agent("--dedicated", "--cores", "1")
    assert [ann.out("wait", job) for job in jobs] == ["", "/dev/null\n" * 2, "#!/usr/bin/env tac\n" * 2]


@pytest.mark.parametrize("place", ["elsewhere/env", "ann/work/.venv", "ann/work/envs/one"])
def test_a_venv_is_shipped_once_and_stands_read_only_at_its_own_path(shared, pool, folder, place):
    prefix = folder / place
    module = activate_venv(shared, prefix)
    module.chmod(0o600)
    shared.env.update(DATA=f"{prefix}/share", SECRET="x")
    line = ("python -c 'import answer, sys; print(answer.value, sys.prefix)'; echo $VIRTUAL_ENV $DATA $SECRET;"
            "readlink $VIRTUAL_ENV/lib64; touch $VIRTUAL_ENV/new 2>/dev/null || echo {} > out{}")
    first = shared.call("run", "-j1", "--in", ".", line, ":::", "1", "2")
    assert first.stdout.decode() == f"42 {prefix}\n{prefix} {prefix}/share\nlib\n" * 2
    assert b"packing" in first.stderr and b"replaced" not in first.stderr
    assert (shared.work / "out2").read_text() == "2\n"

    def unpacked():
        return [path.stat().st_ctime_ns for path in pool.agents[0].state.glob("worker/cache/*/*.d")]

    before = unpacked()
    subprocess.run([prefix / "bin/python", "-c", "import answer"], check=True)
    again = shared.call("run", "--checkpoint", "state", *ASK)
    assert again.stdout == b"42\n" and b"packing" not in again.stderr
    assert unpacked() == before and len(before) == 1

    module.write_text("value = 4343\n")
    assert shared.out("run", *ASK) == "4343\n"


def test_condas_base_leaves_its_downloads_and_other_environments(shared, folder):
    for name in ("conda-meta", "pkgs/big", "envs/other/bin"):
        (folder / "conda" / name).mkdir(parents=True)
    write_program(folder / "conda/bin/list", '#!/bin/sh\ncd "${0%/bin/*}" && find . | sort\n')
    assert shared.out("run", folder / "conda/bin/list", ":::", "x").split() == [
        ".", "./bin", "./bin/list", "./conda-meta", "./envs", "./envs/other", "./pkgs"]


def test_a_personal_agent_needs_a_like_copy_at_the_same_path(pool, folder):
    require_root()
    ann = pool.add_user("ann")
    module = activate_venv(ann, folder / "env")
    shutil.copytree(folder / "env", folder / "copy", symlinks=True)
    pool.add_agent("--cores", "1", personal_for="ann", prefix=seeing(folder / "copy", folder / "env"))
    assert ann.out("run", *ASK) == "42\n"

    module.write_text("value = 4343\n")
    assert f"{folder}/env, which cannot be shipped to personal agents" in told_why(ann, ann.detach(*ASK))
    assert ann.out("run", "--any-version", *ASK) == "42\n"


def test_a_working_folder_inside_the_environment_is_refused(pool):
    ann = pool.add_user("ann")
    activate_venv(ann, ann.work)
    assert "inside the environment" in ann.err("run", "python", ":::", "x", status=2)
    assert ann.json("jobs") == []


def test_a_retry_ships_the_software_of_today_by_the_jobs_own_path(shared, folder):
    plain = dict(shared.env)
    module = activate_venv(shared, folder / "env")
    put_first_in_path(shared, folder / "bin")
    write_program(folder / "bin/step", "#!/bin/sh\nexit 1\n")
    shared.call("run", "step", ":::", "x", status=1)

    write_program(folder / "bin/helper", "#!/usr/bin/env python\nimport answer; print(answer.value)\n")
    write_program(folder / "bin/step", "#!/bin/sh\nhelper\n")
    module.write_text("value = 4343\n")
    assert shared.out("retry", "last", env=plain) == "4343\n"
