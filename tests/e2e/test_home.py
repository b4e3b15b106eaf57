"""Tasks among the files that stayed at home: what they miss, what they append, and what comes back."""

import os
import random
import shutil
import subprocess

import pytest
from test_files import write


def test_a_task_that_reads_what_stayed_at_home_fails_naming_it(remote):
    write(remote, {"go.sh": "if [ -f conf/my.ini ]; then cat conf/my.ini >/dev/null; fi; echo $1 > out; true",
                   "conf/my.ini": "secret", "out": "earlier"})
    assert "--in conf/my.ini" in remote.err("run", "sh", "go.sh", ":::", "a", status=1)
    assert (remote.work / "out").read_text() == "earlier"
    remote.call("run", "--in", "conf/my.ini", "sh", "go.sh", ":::", "a")
    assert (remote.work / "out").read_text() == "a\n"
    remote.call("run", "--hide-rest", "sh", "go.sh", ":::", "b")


def test_imports_globs_moves_and_dot_files_are_noticed(shared):
    write(shared, {"main.py": "try:\n import helper\nexcept Exception:\n pass", "helper.py": "x = 1",
                   "go.sh": 'eval "$(echo $1 | tr @ .)"; true', "a.dat": "1", ".env": "A=1"})
    assert "--in helper.py" in shared.err("run", "python3", "main.py", ":::", "x", status=1)
    for line, name in [("cat *@dat", "a.dat"), ("mv a@dat b", "a.dat"), ("@ @/@env", ".env")]:
        assert f"--in {name}" in shared.err("run", "sh", "go.sh", ":::", line, status=1)
    assert not (shared.work / "b").exists()


def test_looking_and_overwriting_work_as_at_home_for_task_after_task(remote):
    write(remote, {"go.sh": "echo $(ls . d) $(stat -c %s d/old) $(cat $1); [ -e .git ]; echo new > d/old; "
                            "cat d/old >/dev/null; rm -r e", "d/old": "x" * 50, "e/f": "f", "p": "P", "q": "Q",
                   ".git/HEAD": "x"})
    out = remote.out("run", "-k", "-j1", "sh", "go.sh", ":::", "p", "q", "p")
    assert out.splitlines() == [f".: d e go.sh p q d: old 50 {value}" for value in "PQP"]
    assert (remote.work / "d/old").read_text() == "new\n" and (remote.work / "e/f").exists()


def test_a_crowded_folder_is_sampled_and_cannot_be_listed_unnoticed(shared):
    write(shared, {f"d/run{n}.dat": "x" for n in range(300)} | {"d/z.ini": "x", "a.sh": "cat d/z.ini; true",
                                                                "b.sh": "ls d | wc -l"})
    assert "--in d/z.ini" in shared.err("run", "sh", ":::", "a.sh", status=1)
    assert "--in d" in shared.err("run", "sh", ":::", "b.sh", status=1)
    assert shared.out("run", "--in", "d", "sh", ":::", "b.sh") == "301\n"


def test_bwa_does_not_align_without_its_alt_file(shared):
    if not shutil.which("bwa"):
        pytest.skip("bwa is not installed")
    bases = "".join(random.Random(1).choices("ACGT", k=2000))
    write(shared, {"ref.fa": f">c\n{bases}\n", "r.fa": f">r\n{bases[:100]}\n", "ref.fa.alt": "@HD\n",
                   "go.sh": "bwa mem ref.fa $1"})
    subprocess.run(["bwa", "index", "ref.fa"], cwd=shared.work, check=True, capture_output=True)
    index = ["--in", "ref.fa.{amb,ann,bwt,pac,sa}"]
    assert "--in ref.fa.alt" in shared.err("run", *index, "sh", "go.sh", ":::", "r.fa", status=1)
    assert "100M" in shared.out("run", "--in", "ref.fa", "sh", "go.sh", ":::", "r.fa")


def test_appends_are_joined_in_task_order(remote):
    write(remote, {"named": "head\n", "unnamed": "head\n", "go.sh": "echo $1 >> unnamed; echo same >> new"})
    remote.call("run", "[ {} != 1 ] || sleep 0.3; echo {} >> named; sh go.sh {}", ":::", "1", "2", "3")
    assert [(remote.work / name).read_text() for name in ("named", "unnamed", "new")] == [
        "head\n1\n2\n3\n", "head\n1\n2\n3\n", "same\n" * 3]
    remote.call("wait", "last")
    assert (remote.work / "new").read_text() == "same\n" * 3


def test_appending_and_overwriting_one_file_is_a_clash(shared):
    err = shared.err("run", "-k", "if [ {} = 1 ]; then echo 1 >> f; else echo 2 > f; fi", ":::", "1", "2", status=1)
    assert "some tasks append" in err
    assert {p.name: p.read_text() for p in shared.work.iterdir()} == {"f": "1\n", "f.task-2": "2\n"}


def test_out_brings_back_only_what_matches(shared):
    shared.call("run", "--out", "d/*.csv", "--out", "{}", "mkdir d {}; touch junk d/junk d/a.csv {}/x", ":::", "k")
    assert {str(p.relative_to(shared.work)) for p in shared.work.rglob("*")} == {"d", "d/a.csv", "k", "k/x"}
    assert "below the working folder" in shared.err("run", "--out", "../x", "true", ":::", "1", status=2)


@pytest.mark.parametrize("link, options", [(["-Wl,-rpath,$ORIGIN/lib"], []), ([], ["--env", "LD_LIBRARY_PATH=lib"])])
def test_a_program_brings_its_own_libraries(shared, link, options):
    write(shared, {"lib/f.c": "int f(void) { return 0; }", "m.c": "int f(void); int main(void) { return f(); }"})
    subprocess.run(["cc", "-shared", "-o", "lib/libf.so", "lib/f.c"], cwd=shared.work, check=True)
    subprocess.run(["cc", "-o", "prog", "m.c", "-Llib", "-lf", *link], cwd=shared.work, check=True)
    listed = shared.out("run", "--dry-run", *options, "./prog", ":::", "1")
    assert "lib/libf.so" in listed and "f.c" not in listed
    shared.call("run", *options, "./prog", ":::", "1")


def test_appends_outlast_a_killed_dispatcher(shared):
    write(shared, {"log": "head\n"})
    job = shared.detach("-j1", "echo {} >> log; echo {}; [ {} = 1 ] || sleep 0.3", ":::", "1", "2", "3")
    with shared.start("wait", job) as first:
        first.stdout.readline()
        first.kill()
    shared.call("wait", job)
    assert (shared.work / "log").read_text() == "head\n1\n2\n3\n"


def test_a_static_reader_of_a_huge_file_is_stopped(shared):
    write(shared, {"m.c": '#include <stdio.h>\nint main(void) { FILE *f = fopen("huge", "r");'
                          'for (int c; f && (c = getc(f)) != EOF;) putchar(c); }', "huge": ""})
    os.truncate(shared.work / "huge", 1 << 40)
    subprocess.run(["cc", "-static", "-o", "prog", "m.c"], cwd=shared.work, check=True)
    assert "--in huge" in shared.err("run", "./prog", ":::", "1", status=1)


def test_a_working_folder_of_many_samples_is_seen_whole_or_says_so(shared):
    write(shared, {f"r{n}.txt": "x" for n in range(250)} | {"count.sh": "ls | grep -c txt"})
    assert shared.out("run", "sh", ":::", "count.sh") == "250\n"
    write(shared, {f"r{n}.txt": "x" for n in range(1001)})
    assert "only a sample" in shared.err("run", "sh", ":::", "count.sh")


def test_an_out_that_matches_nothing_is_named(shared):
    assert "such as 1.csv" in shared.err("run", "--out", "*.cvs", "echo x > {}.csv", ":::", "1")
    assert "such as" not in shared.err("run", "--out", "*.csv", "echo x > {}.csv; echo y > scratch", ":::", "1")


def test_a_write_through_a_link_does_not_replace_it(shared):
    write(shared, {"real": "old\n"})
    (shared.work / "link").symlink_to("real")
    assert "diverted" in shared.err("run", "echo new > {}", ":::", "link", status=1)
    assert (shared.work / "link").is_symlink()
