"""How a command line becomes tasks: GNU parallel's syntax, ranges, tables and --once."""

import csv
import random
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE_S, wait_for

FILES = {"names": "ann\nbob c\n", "numbers": "1\n2\n3\n", "pairs.tsv": "a b\t1\nc.d/e.f\t2\n",
         "ragged": "a, b ,c\nd\n\ne,,f,\n"}
STDIN = b"x,1\ny z,2\n\nit's,3"
PATHS = "a/b.c/d.tar.gz a.b/c x /y.z .rc d/e/ / a//b.c ./x. ../.a.b 'p q/r s.t' ''"

# Each is typed into bash after `parallel -k` and after `fallow run -k`.
AS_IN_PARALLEL = rf"""
printf [%s] {{}}
printf [%s] :::: - ::: 1 2
--colsep , echo {{2}} {{1}}
-C , 'echo {{2}}-{{1}}; echo {{}} | wc -w'
--col-sep '[, ]' printf [%s]
--colsep '\t' printf [%s] {{2}} {{1.}} {{1/}} {{1//}} {{1/.}} {{#}} :::: pairs.tsv
--colsep '\t' printf [%s] {{3}} {{2}} {{1}} :::: pairs.tsv names
--colsep '\t' printf [%s] {{3}} {{2}} :::: names ::::+ pairs.tsv
--colsep , 'printf [%s] {{1}} {{2}} x{{3}} {{}}' :::: - < ragged
--colsep ' +' echo {{2}} ::: 'a   b' 'c d'
--colsep '(-)' echo {{3}}{{2}}{{1}} ::: a-b
--colsep '\|' --link echo {{3}} {{1}} ::: 'a|b' 'c|d' ::: 1 2 3
--link echo ::: a b c ::: 1 2 3
--xapply echo {{2}}{{1}} ::: a b c d e ::: 1 2
--link echo ::: a b ::: 1 2 3 ::: v w x y z
--link echo :::: names numbers
echo ::: a b c :::+ 1 2
echo ::: a b :::+ 1 2 ::: x y :::+ 3 4
echo :::: names numbers
echo {{2}} {{1}} :::: names ::::+ numbers
echo {{#}} {{3}}{{1}} ::: a b :::: numbers ::: x y
printf [%s] {{.}} {{/}} {{//}} {{/.}} ::: {PATHS}
printf [%s] {{2.}} {{2/}} {{2//}} {{2/.}} {{1}} ::: 1 ::: {PATHS}
'printf [%s] {{1.}} {{1/}} {{1//}} {{1/.}}' ::: {PATHS}
printf [%s] {{.}} {{/}} ::: a/b.c ::: d/e.f
printf [%s] pre{{}}post ::: a ::: b
echo {{}}{{}} {{1}}{{1}} ::: a
echo {{10}} ::: 1 ::: 2 ::: 3 ::: 4 ::: 5 ::: 6 ::: 7 ::: 8 ::: 9 ::: ten
echo {{#}} ::: a b
echo {{x}} {{+}} ::: a
printf [%s] ::: '$HOME' '*' 'a;b' '`id`' '{{}}' '{{#}}' -k '~' '' ' '
echo {{}} '&&' echo yes ';' echo {{#}} ::: a b
wc -l '<' {{}} ::: names numbers
'echo {{}} > {{#}}.out; cat {{#}}.out' ::: 'a  b' c
'v={{}}; echo "${{v%%.*}}" $(({{#}} * 2))' ::: a.b.c d.e
'echo {{1}} | sed "s/a/b/"' ::: banana
-0 printf [%s] < <(printf 'a\nb\0c\0')
-j1 echo ::: a b
-P 2 --will-cite --group --no-notice echo ::: a b
--jobs=0 --keep-order -- echo ::: a b
--no-notice echo ::: 1..3 4
'echo {{}}; test {{}} = a' ::: a b
""".strip().splitlines()


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def in_bash(user, line, stdin=b""):
    env = {**user.env, "HOME": str(user.work.parent), "PARALLEL_SHELL": "/bin/bash",
           "PATH": f"{user.programs}:{user.env['PATH']}"}
    return subprocess.run([*user.prefix, "bash", "-c", line], input=stdin, capture_output=True, cwd=user.work, env=env,
                          timeout=PATIENCE_S)


def test_command_lines_give_what_gnu_parallel_gives(embedded):
    require("parallel")
    for name, content in FILES.items():
        (embedded.work / name).write_text(content)

    def compare(line):
        theirs, ours = (in_bash(embedded, f"{program} -k {line}", STDIN) for program in ("parallel", "fallow run"))
        assert theirs.stdout, (line, theirs.stderr)
        same = (ours.stdout, ours.returncode) == (theirs.stdout, theirs.returncode)
        return None if same else (line, theirs.stdout, ours.stdout, ours.stderr)

    with ThreadPoolExecutor(2) as threads:
        assert list(filter(None, threads.map(compare, AS_IN_PARALLEL))) == []


def test_each_option_of_gnu_parallel_is_taken_or_refused_with_advice(embedded):
    require("parallel")
    completion = in_bash(embedded, "parallel --shell-completion bash").stdout.decode()
    options = set(re.findall(r"(?<= )--?\w[\w-]*", completion))
    options -= {"--joblog", "--results", "--result", "--retries", "--halt"}
    assert len(options) > 200

    def is_unknown(option):
        return b"is not an option here." in embedded.call("run", option, status=None).stderr

    with ThreadPoolExecutor(2) as threads:
        assert [option for option, unknown in zip(options, threads.map(is_unknown, options)) if unknown] == []


def test_what_cannot_be_done_is_named_before_anything_runs(embedded):
    for words, cause in [
        (["-kX", "echo"], "-X is not an option here, as it is in GNU parallel.\n"),
        (["--block-size=1M", "cat"], "`split`"),
        (["echo", "{%}"], "{%} is not replaced"),
        (["echo {= s/a/b/ =}"], "{= s/a/b/ =} is not replaced"),
        (["echo", "{-1}"], "Count values from the first"),
        (["--colsep", "(", "echo"], "regular expression"),
        (["--colsep", "|", "echo"], "backslash"),
        (["--colsep", ",", "echo", ":::", "a,b", "c", ":::", "x"], "value 2"),
        (["echo", ":::", "1..5..0"], "step of 0"),
        (["echo", ":::", "1..999999999999"], "--no-ranges"),
        (["echo", ":::", "1.." + "9" * 30], "18 digits"),
        (["--once", "echo", ":::", "a"], "takes no values"),
        (["--cost", "time", "echo", ":::", "a"], "--params"),
    ]:
        assert cause in embedded.err("run", *words, status=2), words
    assert embedded.json("jobs") == []


def test_a_brace_can_be_text(embedded):
    assert embedded.out("run", "echo", "{open-brace}%}", "{open-brace}}", ":::", "a") == "{%} {} a\n"
    assert embedded.out("run", "set -- x; echo ${open-brace}1} {}", ":::", "a") == "x a\n"


def test_ranges_count_as_bash_and_seq_do(embedded):
    for word in ("1..12", "3..-3", "08..11", "1..010..4", "-05..5..5", "10..1..-4", "7..7"):
        expected = in_bash(embedded, f"printf '%s\\n' {{{word}}}").stdout.decode()
        assert embedded.out("run", "-k", "echo", ":::", word) == expected, word
    assert embedded.out("run", "-k", "echo", ":::", "{-0.2..0.1..0.1}") == "-0.2\n-0.1\n0.0\n0.1\n"
    assert embedded.out("run", "-k", "echo", ":::", "{1..2}", ":::+", "5..6", ":::", "1..") == "1 5 1..\n2 6 1..\n"
    assert embedded.out("run", "--no-ranges", "echo", ":::", "1..3", ":::", "{1..3}") == "1..3 {1..3}\n"
    assert embedded.out("run", "echo", stdin=b"1..3\n") == "1..3\n"


def test_a_range_of_a_million_is_accepted(pool):
    user = pool.add_user("ann")
    assert user.json("status", user.detach("true", ":::", "1..1000000"))["tasks"] == 1000000


def test_a_table_gives_the_same_tasks_however_it_was_saved(embedded):
    for content in ('Size,In File,seed\n007,"a, b.txt",1e3\n2,é.txt,\n',
                    '\ufeffsize;in file;SEED;;\r\n007;a, b.txt;1e3;;\r\n;;;;\r\n2;é.txt;;;\r\n;;;;\r\n',
                    'My sweep\t\t\n\nsize \tIN FILE\tseed\n007\t"a, b.txt"\t1e3\n2\té.txt\t'):
        (embedded.work / "p.csv").write_bytes(content.encode())
        out = embedded.out("run", "-k", "--params", "p.csv", "printf", "[%s]", "{SIZE}", "{in file.}", "{seed}", "{4}",
                           ":::", "x")
        assert out == "[007][a, b][1e3][x][2][é][][x]", content
    line = "size=s; echo {size} ${size} | awk '{print}'"
    assert embedded.out("run", "-k", "--params", "p.csv", "--cost", "Size", line) == "007 s\n2 s\n"


def test_a_faulty_table_is_named_before_anything_runs(embedded):
    for content, words, cause in [
        ("a,b\n1,2\n", ["echo", "{a}", "{c}"], 'no column "c"; it has a, b'),
        ("a;b\n1;2\n", ["echo", "{c}"], 'no column "c"; it has a, b'),
        ("a,b\n1,2\n", ["--cost", "c", "echo"], 'no column "c"'),
        ("a,b\n1,soon\n", ["--cost", "B", "echo"], '"soon"'),
        ("a,b\n1,2\n3\n", ["echo"], "line 3: it has only 1"),
        ("a,b\n1,2\n3,4,5\n", ["echo"], "line 3: it has 3"),
        ('a,b\n1,"2\n3,4\n', ["echo"], "never closed"),
        ("a,A\n1,2\n", ["echo", "{a}"], "both called"),
        ("a,b\n", ["echo"], "no rows"),
        ("", ["echo"], "empty"),
    ]:
        (embedded.work / "p.csv").write_text(content)
        assert cause in embedded.err("run", "--params", "p.csv", *words, status=2), content
    assert embedded.json("jobs") == []


def test_files_that_a_table_names_are_shipped(shared):
    (shared.work / "p.csv").write_text("in,extra\na.txt,.a\n")
    (shared.work / "a.txt").write_text("named ")
    (shared.work / ".a").write_text("asked")
    assert shared.out("run", "--params", "p.csv", "--in", "{extra}", "cat {in} .?") == "named asked"


def test_any_value_stays_text_from_every_source(user):
    chance = random.Random(6)
    parts = [b"'", b'"', b"\\", b"$(echo no)", b"`echo no`", b"${HOME}", b"\n", b"\r", b" ", b"\t", b",", b";", b"*",
             b"{}", b"{a}", b"{%}", b"# ", b"---", b"1..3", *(bytes([byte]) for byte in range(1, 256, 9))]
    values = [b"".join(chance.choices(parts, k=chance.randrange(6))) for _ in range(40)]
    expected = b"".join(b"[" + value + b"]" for value in values)
    with open(user.work / "p.csv", "w", encoding="latin-1", newline="") as table:
        csv.writer(table, quoting=csv.QUOTE_ALL).writerows([("a", "b"), *((v.decode("latin-1"), "x") for v in values)])

    for command in (["printf", "[%s]", "{1}"], ["printf [%s] {1}"], ["printf \"[%s]\" \"{1}\" | cat"]):
        assert user.call("run", "-k", "--params", "p.csv", *command).stdout == expected, command
        assert user.call("run", "-k", "--link", *command, ":::", *values, ":::", "1..7").stdout == expected, command
    assert user.call("run", "--once", "printf", "[%s]", *values).stdout == expected


def test_once_passes_the_command_its_output_and_its_status_through(user):
    result = user.call("run", "--once", "set -- a; echo {} ${1} {#} '{%}'; cat; echo oh >&2; exit 42",
                       stdin=b"unread\n", status=42)
    assert result.stdout == b"{} a {#} {%}\n" and result.stderr.startswith(b"oh\n")
    assert user.out("run", "--once", "echo") == "\n"
    user.call("run", "--once", "kill -9 $$", status=137)


def test_once_ends_its_command_when_it_is_terminated(embedded):
    with embedded.start("run", "--once", "touch started; sleep 600") as process:
        wait_for((embedded.work / "started").exists)
        process.send_signal(signal.SIGTERM)
        process.wait(PATIENCE_S)
    wait_for(lambda: embedded.json("status", "last")["state"] == "cancelled")


def test_make_runs_recipes_through_once(user):
    require("make")
    for name in "abc":
        (user.work / f"{name}.in").write_text(f"{name}\n")
    (user.work / "Makefile").write_text("all.txt: a.out b.out c.out\n\t$(RUN) sort -o $@ $^\n"
                                        "%.out: %.in\n\t$(RUN) sh -c 'tr a-z A-Z < $< > $@'\n"
                                        "broken:\n\t$(RUN) sh -c 'exit 5'\n")
    for setting in ("RUN='fallow run --once'", "SHELL='fallow run --once bash'", "SHELL='fallow run --once'"):
        result = in_bash(user, f"make -B -j3 {setting} && make {setting} broken")
        assert (user.work / "all.txt").read_text() == "A\nB\nC\n" and b"Error 5" in result.stderr, result.stderr
        (user.work / "all.txt").unlink()
    assert len(user.json("jobs")) == 15


@pytest.mark.parametrize("line", ["echo $(( {} + 1 ))", "[[ {} -gt 1 ]]", "x={}; let x++"])
def test_arithmetic_runs_no_value(embedded, line):
    assert "arithmetic" in embedded.err("run", line, ":::", "a[$(touch ran)]", status=1)
    assert not (embedded.work / "ran").exists()


def test_a_backslash_before_a_value_leaves_it_whole(embedded):
    assert embedded.out("run", r'''printf '%s,' \{} "\{}" '\{}' \\{}''', ":::", "a b") == r"a b,\a b,\a b,\a b,"


def test_an_assignment_before_a_direct_command_is_explained(embedded):
    assert "sets a variable" in embedded.err("run", "A={}", "printenv", "A", ":::", "1", status=2)
