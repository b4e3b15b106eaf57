"""Files from outside the working folder: those that --in sends, and those in the folders that agents share."""

import gzip
import os
import random

import pytest
from conftest import require_root
from harness import wait_for
from test_files import MIB, write
from test_software import write_program

REFERENCE = {"../ref/genome.fa": "G", "../ref/genome.fa.fai": "I", "../ref/other": "O"}


def stored_bytes(pool):
    return sum(path.stat().st_size for path in pool.coordinator.state.glob("files/*/*"))


@pytest.fixture
def data(pool):
    """A folder that only the second of two agents declares."""
    require_root()
    folder = pool.folder / "data"
    (folder / "ref").mkdir(parents=True)
    (folder / "ref/big").write_bytes(b"x" * MIB)
    (folder / "ref/a").write_text("A")
    pool.add_agent("--dedicated", "--cores", "2")
    pool.add_agent("--dedicated", "--cores", "1", "--folder", str(folder))
    return folder


def test_a_file_stands_read_only_at_its_own_path_with_its_companions(shared):
    write(shared, REFERENCE | {"../beside": "B"})
    ref = shared.work.parent / "ref"
    os.utime(ref / "genome.fa", (1e9, 1e9))
    words = ["--in", "../ref/genome.fa", "--in", shared.work.parent / "beside",
             f"cat ../ref/genome.fa {ref}/genome.fa.fai ../beside;"
             "echo $(cd ..; ls ref) $(stat -c %Y ../ref/genome.fa);"
             "! echo x 2>/dev/null >> ../ref/genome.fa && echo {} > out{}", ":::", "1", "2"]
    listed = shared.out("run", "--dry-run", *words)
    assert f"{ref}/genome.fa.fai\n" in listed and "other" not in listed and "with a sandbox" in listed
    first = shared.call("run", *words)
    assert first.stdout == b"GIBgenome.fa genome.fa.fai 1000000000\n" * 2 and b"not sent" not in first.stderr
    assert (shared.work / "out2").read_text() == "2\n" and (ref / "genome.fa").read_text() == "G"
    assert "shipped 0 bytes" in shared.err("run", *words[:4], "true", ":::", "1")


def test_folders_go_whole_with_their_links_followed_and_globs_match(shared):
    write(shared, REFERENCE | {"../set/.hidden": "H", "../set/pkgs/p": "P"})
    (shared.work / "../set/link").symlink_to("../ref/other")
    (shared.work / "../set/loop").symlink_to(".")
    line = "cat ../set/.hidden ../set/link ../set/pkgs/p ../ref/*"
    words = ["--once", "--in", "../set/pkgs/p", "--in", "../set/", "--in", "../ref/g*", line]
    assert "add --in ../ref/other" in shared.err("run", *words, status=2)
    assert shared.out("run", "--hide-rest", *words) == "HOPGI"


@pytest.mark.parametrize("from_stdin", [False, True])
def test_each_task_gets_only_its_own(shared, from_stdin):
    names = [f"../in/{n}" for n in range(140)]
    write(shared, {name: name[6:] for name in names})
    words = ["run", "-k", "--hide-rest", "--in", "{}", "gzip -c {} | zcat; echo : $(ls ../in)"]
    out = shared.out(*words, stdin="\n".join(names).encode()) if from_stdin else shared.out(*words, ":::", *names)
    assert out.splitlines() == [f"{n}: {n}" for n in range(140)]
    assert "Name a whole folder" in shared.err("run", "--in", "../in/*", "true", ":::", "1", status=2)


def test_a_job_that_names_what_is_not_sent_is_refused(shared):
    write(shared, REFERENCE)
    shared.env["HOME"] = str(shared.work.parent)
    ref = shared.work.parent / "ref"
    err = shared.err("run", "cat", ":::", "../ref/genome.fa", "../ref/other", status=2)
    assert "add --in ../ref/genome.fa; or, for all like it, --in '{1}'" in err
    for word, path in ("--index=../ref/genome", "../ref/genome"), ("~/ref/other", ref / "other"), (ref, ref):
        assert f"add --in {path}\n" in shared.err("run", "--once", f"cat {word} || true", status=2)
    assert shared.json("jobs") == []
    shared.call("run", "--once", "--in", "../ref/other", "true ../ref .. / /no/such /var/ ~/ref")


def test_a_retry_can_add_what_was_not_sent(shared):
    write(shared, REFERENCE)
    shared.call("run", "--hide-rest", "cat", ":::", "../ref/genome.fa", "../ref/other", status=1)
    assert shared.out("retry", "last", "--in", "../ref/other", status=1) == "O"
    assert shared.out("retry", "last", "--in", "{}") == "G"


def test_resume_sees_a_change_outside(shared):
    write(shared, {"../in/a": "a", "../in/b": "b", "../ref/x": "x"})
    words = ["run", "-k", "--resume", "--in", "../ref", "--in", "../in/{}", "cat ../ref/x ../in/{}", ":::", "a", "b"]
    assert [shared.out(*words), shared.out(*words)] == ["xaxb", ""]
    write(shared, {"../in/b": "B"})
    assert shared.out(*words) == "xB"
    write(shared, {"../ref/x": "X"})
    assert shared.out(*words) == "XaXB"


def test_what_cannot_be_sent_is_refused_before_anything_runs(pool, personal):
    write(personal, REFERENCE)
    for path, why in [("../ref", "all personal agents"), ("..", "holds the working folder"),
                      ("/etc/passwd", "machine's own files"), ("../missing", "cannot read ../missing")]:
        assert why in personal.err("run", "--in", path, "true", ":::", "1", status=2)
    assert personal.json("jobs") == []

    write(personal, {"own": "own\n"})
    with personal.start("run", "--in", "{}", "cat") as process:
        process.stdin.write(b"own\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"own\n"
        assert b"a personal agent cannot show it" in process.communicate(b"../ref/other\n")[1]

    require_root()
    pool.add_agent("--dedicated", "--cores", "1")
    assert personal.out("retry", "last") == "O"
    assert personal.out("run", "--in", "../ref", "cat ../ref/other # {}", ":::", "1..6") == "O" * 6


def test_a_shared_folder_is_not_sent_and_its_jobs_wait_for_its_agents(pool, data):
    ann = pool.add_user("ann")
    assert [agent["folders"] for agent in ann.json("agents")] == [[], [str(data)]]
    words = ["--in", data / "ref", f"wc -c < {data}/ref/big # {{}}", ":::", "1..6"]
    listed = ann.out("run", "--dry-run", *words)
    assert f"only on machines with the shared folder {data};" in listed and "1 machine could" in listed
    assert ann.out("run", *words) == f"{MIB}\n" * 6 and stored_bytes(pool) == 0

    pool.agents[1].stop()
    job = ann.detach("cat", ":::", data / "not yet here")
    pool.kill_and_restart(pool.coordinator)
    why = wait_for(lambda: (line := ann.out("why", job)) and "no connected machine suits" in line and line)
    assert f"only on machines with the shared folder {data}" in why
    (data / "not yet here").write_text("late")
    pool.agents[1].start()
    assert ann.out("wait", job) == "late"


def test_links_into_a_shared_folder_stay_links(pool, data):
    ann = pool.add_user("ann")
    write(ann, {"tree/own": "T", "../set/own": "S", "plain": "P"})
    for link in ("ref", "tree/ref", "../set/ref", "../ref"):
        (ann.work / link).symlink_to(data / "ref")
    out = ann.out("run", "-k", "cat {}; test -e ref/big", ":::", "ref/a", "plain", "ref/a", "ref/a", "plain")
    assert out == "APAAP"
    assert ann.out("run", "-k", "cat", ":::", "ref/a", "plain", "ref/a", "plain") == "APAP"
    assert ann.out("run", "--once", "--in", "tree", "--in", "../set", "cat ./t?ee/ref/a ../set/*/a ../ref/a") == "AAA"
    assert stored_bytes(pool) == 0
    assert sorted(path.name for path in ann.work.iterdir()) == ["plain", "ref", "tree"]

    (data / "ref/a").chmod(0o600)
    (ann.work / "closed").symlink_to(data / "ref/a")
    assert ann.out("run", "cat", ":::", "closed") == "A"
    assert "closed to other users" in ann.err("run", "cat", ":::", data / "ref/a", status=1)


def test_a_working_folder_in_a_shared_one_sends_no_large_input_or_program(pool, data):
    ann = pool.add_user("ann")
    ann.work = data / "project"
    content = random.Random(1).randbytes(9 * MIB)
    write(ann, {"small": "s"})
    (ann.work / "large").write_bytes(content)
    write_program(data / "bin/tool", "#!/bin/sh\ngzip -1k $1 && cat small ../ref/a\n" + "#" * 100_000)
    words = ["--in", "small", data / "bin/tool", ":::", "large"]
    assert "not sent\n           large\n" in ann.out("run", "--dry-run", *words)
    pool.agents[1].stop()
    job = ann.detach(*words)
    assert stored_bytes(pool) == 0

    (ann.work / "large").write_bytes(content[::-1])
    pool.agents[1].start()
    assert f"{ann.work}/large, in a shared folder, has changed" in ann.err("wait", job, status=1)
    assert ann.out("retry", job) == "sA"
    assert gzip.decompress((ann.work / "large.gz").read_bytes()) == content[::-1]


def test_a_personal_agent_can_declare_a_folder_too(pool):
    ann = pool.add_user("ann")
    write(ann, REFERENCE)
    ref = ann.work.parent / "ref"
    (ann.work / "ref").symlink_to(ref)
    pool.add_agent("--cores", "1", "--folder", str(ref), personal_for="ann")
    assert ann.out("run", "--in", ref, "cat ref/other", ":::", ref / "genome.fa") == "OG"
    assert (ref / "other").exists()
