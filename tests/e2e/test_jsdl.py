"""`fallow run --jsdl`."""

import os
import random
import re
import select
import socket
import subprocess
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from conftest import require_root
from harness import CRASH, PATIENCE_S, ROOT

REAL = Path(os.environ.get("FALLOW_JSDL_FILES", ROOT.parent / "shared" / "data" / "jsdl"))
SPACES = """xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl" xmlns:p="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
 xmlns:h="http://schemas.ggf.org/jsdl/2006/07/jsdl-hpcpa" xmlns:m="http://schemas.ogf.org/jsdl/2007/02/jsdl-spmd"
 xmlns:s="http://schemas.ogf.org/jsdl/2009/03/sweep" xmlns:f="http://schemas.ogf.org/jsdl/2009/03/sweep/functions"
 xmlns:t="http://schemas.ogf.org/jsdl/2009/03/file-sweep" """.replace("\n", "")
AWKWARD = ["a  b", "$(touch bad) `touch bad`", "it's \"so\"", "{} {1} {#} {%} {= =}", "", "*", ":::", "1..3",
           "x\ny", "é|>", "a[$(touch bad)]", "${seed} (( let "]


def tag(name, *parts):
    return f"<{name}>{''.join(parts)}</{name.split()[0]}>"


def document(words, inside="", beside="", sweeps="", kind="p:POSIXApplication"):
    space = "h" if kind.startswith("h:") else "p"
    command = [tag(f"{space}:{'Argument' if i else 'Executable'}", escape(word)) for i, word in enumerate(words)]
    description = tag("JobDescription", tag("Application", tag(kind, *command, inside)), beside)
    return tag(f"JobDefinition {SPACES}", description, sweeps)


def staging(name, source="", target="", flag="overwrite", delete="false"):
    return tag("DataStaging", tag("FileName", name), tag("CreationFlag", flag), tag("DeleteOnTermination", delete),
               source and tag("Source", tag("URI", source)), target and tag("Target", tag("URI", target)))


def values(*texts):
    return tag("f:Values", *(tag("f:Value", escape(text)) for text in texts))


def assign(function, *matches):
    return tag("s:Assignment", *(tag("s:DocumentNode", tag("s:Match", match)) for match in matches), function)


def run(user, text, *options, status=0):
    (user.work / "job.jsdl").write_text(text)
    return user.call("run", *options, "--jsdl", "job.jsdl", status=status)


def refusal(user, text):
    return run(user, text, status=2).stderr.decode()


def write(user, **contents):
    for name, text in contents.items():
        (user.work / name).write_text(text)
        (user.work / name).chmod(0o666)


def files(user):
    assert not list(user.work.glob(".fallow-task*"))
    return {str(path.relative_to(user.work)): path.read_text() for path in user.work.rglob("*")
            if path.is_file() and path.suffix != ".jsdl"}


def manuals_example():
    return re.search(r"^```sh\n(.*?)^```$", (ROOT / "docs/jsdl.md").read_text(), re.DOTALL | re.MULTILINE)[1]


def test_the_manuals_example_and_awkward_values(user):
    subprocess.run([*user.prefix, "bash", "-ec", manuals_example()], cwd=user.work, check=True, timeout=PATIENCE_S,
                   env={**user.env, "PATH": f"{user.programs}:{user.env['PATH']}"})
    made = {"trees.txt": "ash\nbeech\ncedar\nelm\n", "top/1.txt": "ash\n", "top/2.txt": "ash\nbeech\n",
            "top/3.txt": "ash\nbeech\ncedar\n"}
    assert files(user) == made

    text = document(["sh", "-c", 'printf "<%s>" "$V" "$@"', "sh", "N", *AWKWARD], tag('p:Environment name="V"', "N"),
                    sweeps=tag("s:Sweep", assign(values(*AWKWARD), "//p:Argument[4]", "//p:Environment")))
    assert run(user, text, "-k").stdout.decode() == "".join(
        f"<{word}>" for value in AWKWARD for word in [value, value, *AWKWARD])
    assert files(user) == made
    assert [job["tasks"] for job in user.json("jobs")] in ([3, 12], [12, 3])


def test_staging_destroys_nothing(user):
    write(user, script="#!/bin/sh\ncat data - | tee a b c d; echo spoilt > data; echo x > scrap\n", data="mine\n",
          scrap="mine\n", old="old\n", kept="kept\n", log="log\n", named="named\n", **{"my source": "staged\n"})
    beside = [staging("go", "script"), staging("data", f"file://{user.work}/my%20source", delete="true"),
              staging("scrap", delete="true"), staging("a", target="old"), staging("d", target="file:new/"),
              staging("b", target="kept", flag="dontOverwrite"), staging("c", target="log", flag="append")]
    before = files(user)
    run(user, document(["go"], tag("h:Input", "named") + tag("h:Output", "out"), "".join(beside),
                       kind="h:HPCProfileApplication"))
    after, result = files(user), "staged\nnamed\n"
    replaced = [after.pop("old.~1~")] if user.prefix else [path.read_text() for path in user.home.rglob("old")]
    assert replaced == ["old\n"]
    assert after == {**before, "old": result, "kept.new": result, "log": "log\n" + result, "new/d": result,
                     "out": result}

    missing = run(user, document(["true"], beside=staging("absent", target="there")), status=1)
    assert b"left no absent" in missing.stderr


def test_file_systems_ends_with_no_uri_and_results_in_a_staged_folder(user):
    (user.work / "dir").mkdir()
    (user.work / "dir").chmod(0o777)
    write(user, **{"dir/in": "mine\n"})
    inside = tag('p:Argument filesystemName="SCRATCH"', "/dir/in") + tag('p:Output filesystemName="HOME"', "out")
    beside = [tag("Resources", tag('FileSystem name="SCRATCH"', tag("DiskSpace", tag("Exact", "1e6")))),
              tag("DataStaging", tag("FileName", "dir"), tag("FilesystemName", "SCRATCH"), "<Source/>"),
              tag("DataStaging", tag("FileName", "out"), "<Target/>")]
    run(user, document(["sh", "-c", "cat $0 | tee dir/result; echo spoilt > $0"], inside, "".join(beside)))
    assert files(user) == {"dir/in": "mine\n", "dir/result": "mine\n", "out": "mine\n"}


def test_a_folder_of_in_is_linked_around_the_tasks_own_files(embedded):
    (embedded.work / "dir").mkdir()
    (embedded.work / "dir").chmod(0o777)
    write(embedded, **{"dir/large": "large\n", "dir/out": "old\n"})
    run(embedded, document(["sh", "-c", "test -L d*/large && cat d*/large"], tag("p:Output", "dir/out"),
                           staging("x", delete="true")), "--in", "dir")
    assert files(embedded) == {"dir/large": "large\n", "dir/out": "large\n", "dir/out.~1~": "old\n"}

    os.mkfifo(embedded.work / "pipe")
    blocked = run(embedded, document(["touch", "a"], beside=staging("a", target="pipe")), status=1)
    assert b"is no file" in blocked.stderr and list(embedded.work.glob(".fallow-task.*/work/a"))
    run(embedded, document(["touch", "b"], beside=staging("b", target="dir/large/b")), status=1)
    assert list(embedded.work.glob(".fallow-task.*/work/b"))


@pytest.mark.parametrize("where", ["shared", "personal", "embedded"])
def test_a_sweeps_tasks_do_not_collide(request, where):
    user = request.getfixturevalue(where)
    write(user, a="A\n", b="B\n", deck="n=@N@ &\n")
    tokens = tag("t:FileSweep", tag("t:TemplateFile", tag("FileName", "deck")), '<t:FileToken value="@N@"/>')
    sweeps = tag("s:Sweep", assign(values("file:a", "b"), "//*[local-name()='URI']"),
                 assign(values("X", "Y"), "//p:Argument[3]"), tag("s:Assignment", tokens, values("&", "@N@")))
    text = document(["sh", "-c", "cat in deck; echo $0 > tmp; echo $0 > own-$0", "N"], tag("p:Output", "out"),
                    staging("in", "N"), sweeps)
    user.call("wait", run(user, text, "--detach").stdout.strip())
    assert files(user) == {"a": "A\n", "b": "B\n", "deck": "n=@N@ &\n", "out.task-1": "A\nn=& &\n", "own-X": "X\n",
                           "out.task-2": "B\nn=@N@ &\n", "tmp.task-1": "X\n", "tmp.task-2": "Y\n", "own-Y": "Y\n"}


def test_nested_sweeps_multiply_and_neighbours_follow_each_other(embedded):
    integers = tag('f:LoopInteger start="5" end="0" step="-2"', tag("f:Exception", "3"))
    doubles = tag('f:LoopDouble start="-0.3" end="0.3" step="0.3"', tag("f:Exception", "-3e-1"))
    sweeps = tag("s:Sweep", assign(integers, "substring(/*//p:Argument[1], 2, 2)"),
                 tag("s:Sweep", assign(doubles, "//p:Argument[2]")),
                 tag("s:Sweep", assign(values("z"), "//p:Argument[3]")))
    lines = run(embedded, document(["echo", "éNN!", "B", "C"], sweeps=sweeps), "-k").stdout.decode().splitlines()
    assert lines == [f"é{n}! {rest}" for n in (5, 1) for rest in ("0.0 C", "0.3 C", "B z")]

    loop = '<f:LoopInteger start="1" end="10000"/>'
    large = tag("s:Sweep", assign(loop, "//p:Argument[1]"), tag("s:Sweep", assign(loop, "//p:Argument[2]")))
    shown = run(embedded, document(["echo", "A", "B"], sweeps=large), "--dry-run").stdout.decode()
    assert "tasks    100000000\n" in shown and " echo 1 2\n" in shown


def test_resources_and_limits_reach_the_pool(shared):
    def asking(name, amount):
        return tag("Resources", tag(name, tag("UpperBoundedRange", "1e15"), tag("LowerBoundedRange", amount)))

    text = document(["sh", "-c", "echo $OMP_NUM_THREADS $(ulimit -n) ${PWD##*/}"],
                    tag("p:WorkingDirectory", "sub") + tag("p:OpenDescriptorsLimit", "77"),
                    asking("TotalCPUCount", "2.0"))
    assert run(shared, text).stdout == b"2 77 sub\n"
    assert run(shared, text, "--cores", "1").stdout == b"1 77 sub\n"
    assert "TiB" in refusal(shared, document(["true"], beside=asking("IndividualPhysicalMemory", "1e14")))
    assert "only inside the working folder" in refusal(shared, document(["true"], beside=staging("a", target="../a")))
    assert b"time" in run(shared, document(["sleep", "600"], tag("p:WallTimeLimit", "1")), status=1).stderr


@pytest.mark.parametrize("where", ["embedded", "pool"])
def test_spmd_ranks_share_staged_files(request, where):
    user = request.getfixturevalue(where)
    if where == "pool":
        require_root()
        for _ in range(2):
            user.add_agent("--dedicated", "--mpi", "--cores", "1")
        user = user.add_user("ann")
    write(user, source="staged")
    inside = tag("p:Output", "out") + tag('m:NumberOfProcesses actualtotalcpucount="false"', "2") + tag(
        "m:SPMDVariation", "http://www.ogf.org/jsdl/2007/02/jsdl-spmd/OpenMPI")
    run(user, document(["sh", "-c", "echo $OMPI_COMM_WORLD_RANK $(cat in)"], inside, staging("in", "source"),
                       kind="m:SPMDApplication"))
    outputs = {name: sorted(text.splitlines()) for name, text in files(user).items() if name != "source"}
    assert outputs == {"out": ["0 staged", "1 staged"]}

    failing = ["sh", "-c", "test $OMPI_COMM_WORLD_RANK = 0 && exec sleep 600; echo why; exit 3"]
    run(user, document(failing, inside, kind="m:SPMDApplication"), status=1)
    assert "why\n" in files(user)["out"]


def test_all_that_cannot_be_honoured_is_named_with_its_line(embedded):
    server = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{server.getsockname()[1]}/a"
    inside = ["", tag("p:UserName", "root"), tag('p:Argument filesystemName="TAPE"', "a"), tag("p:Executable", "again")]
    beside = ["", tag("Resources", tag("TotalResourceCount", tag("Exact", "2"))), staging("a", url),
              staging("../b"), staging("c", "absent"), '<x:Queue xmlns:x="urn:x"/>']
    sweeps = "\n" + tag("s:Sweep", assign(values("1"), "//p:Nothing"))
    said = refusal(embedded, document(["touch", "ran"], "\n".join(inside), "\n".join(beside), sweeps))
    assert re.findall(r"line (\d+): (\w+)", said) == [(str(line), name) for line, name in enumerate(
        "UserName Argument Executable TotalResourceCount URI FileName URI Queue Match".split(), 2)]
    assert files(embedded) == {}
    with server:
        assert select.select([server], [], [], 0)[0] == []


def test_entities_and_excess_are_refused(embedded):
    plain = document(["echo", "WORD"])
    endless = tag("s:Sweep", assign('<f:LoopInteger start="0" end="9223372036854775807"/>', "//p:Argument"))
    for text, why in [('<!DOCTYPE a [<!ENTITY e SYSTEM "job.jsdl">]>' + plain.replace("WORD", "&e;"), "no DOCTYPE"),
                      (plain.replace("WORD", "<a>" * 99 + "</a>" * 99), "more than 64 deep"),
                      (plain + " " * 2**21, "larger than 2 MiB"), (plain[:-1], "line 1: this is not well-formed"),
                      (document(["echo", "N"], sweeps=endless), "more than 2000000 values"),
                      ("<html/>", "is not JSDL")]:
        assert why in refusal(embedded, text)


def test_mutated_documents_crash_nothing(programs, folder):
    chance = random.Random(149)
    (folder / "trees.txt").touch()
    lines = manuals_example().split("END")[1].splitlines()[1:]
    words = ["", "0", "-1", "1e999", "99999999999", "/", "..", "%00", "é", "//*", "//@*", "//namespace::*", "file:"]
    statuses = set()
    for _ in range(40):
        mutant = list(lines)
        for _ in range(chance.randint(1, 2)):
            i = chance.choice([i for i, line in enumerate(mutant) if re.search(r"<\w.*(</|/>)", line)])
            spot = chance.choice(list(re.finditer(r'(?<=>)[^<>]+(?=<)|\d+|$', mutant[i])))
            mutant[i] = chance.choice(["", mutant[i] * 2, *3 * [
                mutant[i][:spot.start()] + chance.choice(words) + mutant[i][spot.end():]]])
        result = subprocess.run([programs / "fallow-jsdl", "-", "pool"], input="\n".join(mutant).encode(), cwd=folder,
                                capture_output=True, timeout=PATIENCE_S)
        assert not CRASH.search(result.stderr.decode(errors="replace")), mutant
        statuses.add(result.returncode)
    assert statuses == {0, 2}


def test_fallow_itself_does_not_load_libxml2(programs):
    assert [b"libxml2" in subprocess.check_output(["ldd", programs / name]) for name in ("fallow", "fallow-jsdl")] == [
        False, True]


@pytest.mark.parametrize("name, named", [
    ("arc-staging", {"URI"}), ("genesis2-sweep", {"URI"}), ("gridsam-mpi", {"Application", "MPIApplication", "URI"}),
    ("gridway-posix", {"CandidateHost", "OperatingSystemVersion", "IndividualCPUSpeed", "URI"}),
    ("unicore-spmd", {"Input", "ProcessesPerHost"})])
def test_other_systems_documents(embedded, name, named):
    path = REAL / f"{name}.jsdl"
    if not path.exists():
        pytest.skip(f"{path} is absent")
    assert set(re.findall(r"line \d+: (\w+)", refusal(embedded, path.read_text()))) == named
