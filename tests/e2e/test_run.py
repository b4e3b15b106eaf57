"""`fallow run`: values, commands, output and failures, on a pool and embedded alike."""

import hashlib
import os
import subprocess

import pytest
from harness import wait_for

AWKWARD = [b"plain", b"two words", b"it's", b'"q"', b"$(echo no)", b"`echo no`", b"a\nb", b"-n", b"*", b"",
           b"\xff\xfe", b"back\\slash", b"; echo no", b"{}"]

AS_IN_PARALLEL = [
    ["echo", ":::", "a", "b", "c"],
    ["echo", "{2}-{1}", ":::", "a", "b", ":::", "1", "2", "3"],
    ["echo", "{#}", "{}", ":::", "a", "b", ":::+", "1", "2", ":::", "x", "y"],
    ["echo", "{.}", "{/}", "{//}", "{/.}", ":::", "a/b.c/d.tar.gz", "a.b/c", "x", "/y.z", ".rc", "d/e/", "/"],
    ["echo", "{1/.}", "{2//}", ":::", "p/q.r", ":::", "s/t/u"],
    ["echo {} | tr a-z A-Z", ":::", "one two", "it's"],
    ["echo", "{}", "|", "wc", "-c", ":::", "abc"],
    ["printf", "%s,", "{}", "|", "cat", ":::", "a", ":::", "b"],
    ["for i in {1..{}}; do echo $i; done", ":::", "3"],
    ["echo {} | awk '{print $2}'", ":::", "a b"],
]


def test_commands_give_what_gnu_parallel_gives(user):
    for words in AS_IN_PARALLEL:
        expected = subprocess.run(["parallel", "--will-cite", "-k", *words], capture_output=True, check=True,
                                  env={**user.env, "HOME": str(user.work.parent), "PARALLEL_SHELL": "/bin/bash"})
        assert user.call("run", "-k", *words).stdout == expected.stdout, words


def test_values_stay_text_however_the_command_quotes_them(user):
    for command in (["printf", "[%s]", "{}"], ["printf [%s] {}"], ['printf [%s] "{}"'], ["printf [%s] '{}'"],
                    ['printf [%s] "$(printf %s {})"'], ["printf", "[%s]", "{}", "|", "cat"]):
        result = user.call("run", "-k", "-0", *command, stdin=b"\0".join(AWKWARD) + b"\0")
        assert result.stdout == b"".join(b"[" + value + b"]" for value in AWKWARD), command


def test_lists_read_alike_however_they_were_saved(embedded):
    for content in (b"a\nb c\n", b"a\nb c", b"a\r\nb c\r\n", b"\xef\xbb\xbfa\r\nb c\r\n"):
        (embedded.work / "list").write_bytes(content)
        assert embedded.out("run", "-k", "printf", "[%s]", "::::", "list") == "[a][b c]"
        assert embedded.out("run", "-k", "printf", "[%s]", stdin=content) == "[a][b c]"
    (embedded.work / "list").write_bytes(b"a\n \nb c\n\n")
    assert embedded.out("run", "-k", "printf", "[%s]", "::::", "list") == "[a][b c]"
    assert embedded.out("run", "-k", "printf", "[%s]", "::::", "list", ":::+", *"123") == "[a][1][ ][2][b c][3]"
    (embedded.work / "list").write_bytes(b"a\rb c\r")
    assert "carriage returns" in embedded.err("run", "echo", "::::", "list", status=2)


def test_output_is_kept_together_and_in_order_with_k(user):
    out = user.out("run", "-k", "echo {} 1; sleep {}; echo {} 2", ":::", "0.4", "0", "0.1")
    assert out.splitlines() == ["0.4 1", "0.4 2", "0 1", "0 2", "0.1 1", "0.1 2"]


def test_many_tasks_each_run_once(user):
    lines = "".join(f"{n}\n" for n in range(3000))
    assert user.out("run", "-k", "echo", stdin=lines.encode()) == lines
    assert sorted(user.out("run", "echo", stdin=lines.encode()).split()) == sorted(lines.split())


def test_outputs_of_every_size_arrive_whole(user):
    sizes = [0, 1, 32700, 32800, 65536, 65600, 131072, 262144, 262145, 3000001]
    line = "seq 999999 | head -c {}; seq 999999 | head -c {} >&2"
    numbers = "".join(f"{n}\n" for n in range(1, 1000000)).encode()
    result = user.call("run", "-k", line, ":::", *map(str, sizes))
    expected = hashlib.sha256(b"".join(numbers[:size] for size in sizes)).digest()
    assert hashlib.sha256(result.stdout).digest() == expected
    assert hashlib.sha256(result.stderr).digest() == expected


def test_a_failed_task_is_shown_and_the_others_finish(user):
    result = user.call("run", "-k", "echo out {}; test {} != b || { echo broken >&2; exit 7; }",
                       ":::", "a", "b", "c", status=1)
    assert result.stdout == b"out a\nout b\nout c\n"
    assert b"broken\nfallow: task 2 (b) failed on" in result.stderr and b"exit status 7" in result.stderr

    job = user.json("status", "last")
    assert (job["state"], job["tasks"], job["done"], job["failed"]) == ("failed", 3, 2, 1)
    assert [(f["values"], f["exit_status"], f["stderr"]) for f in job["failures"]] == [(["b"], 7, "broken\n")]


def test_a_killed_task_names_its_signal_and_its_value_stays_text(user):
    err = user.err("run", "kill -SEGV $$ # {}", ":::", "\x1b[31m", status=1)
    assert "signal 11 (SEGV)" in err and "\x1b" not in err
    assert "\x1b" not in user.out("status", "last")


def test_a_pipeline_fails_anywhere_except_by_sigpipe(embedded):
    for line in ("false | cat", "false | yes | head -n 1; echo", "(false | cat) >/dev/null", "n=$(false | wc -l)",
                 "f() { false | cat; }; f", "false | cat; exit 0"):
        assert "inside a pipeline" in embedded.err("run", line + " # {}", ":::", "x", status=1), line
    assert embedded.out("run", "set -eu; false || echo $? {} | (cat); { false || true; } | cat", ":::", "x") == "1 x\n"
    assert embedded.out("run", "yes | head -n 1 && echo {}", ":::", "next") == "y\nnext\n"
    assert embedded.out("run", "true | false || echo {}", ":::", "handled") == "handled\n"


def test_a_task_ends_with_its_whole_process_tree(user):
    assert user.out("run", "(seq 20000000 | tail -n 1) & echo {}", ":::", "first") == "first\n20000000\n"
    result = user.call("run", "setsid sleep 8642 & echo {}", ":::", "x")
    assert b"stopped 1 idle process" in result.stderr
    assert subprocess.run(["pgrep", "-fx", "sleep 8642"]).returncode == 1


def test_j_limits_tasks_at_once(embedded):
    embedded.call("run", "-j", "1", "mkdir lock && sleep 0.05 && echo {} >> order && rmdir lock", ":::", *"abcdef")
    assert (embedded.work / "order").read_text().split() == list("abcdef")


def test_a_long_task_does_not_hold_up_short_ones_behind_it(shared):
    values = ["0"] * 400
    values[200] = "600"
    job = shared.detach("sleep", ":::", *values)
    wait_for(lambda: shared.json("status", job)["done"] == 399)


def test_only_asked_variables_reach_a_pool(remote):
    remote.env.update(SECRET="s", WANTED="w", TZ="UTC-3")
    out = remote.out("run", "--env", "WANTED", "--env", "NEW=n", "--cores", "2",
                     'echo "$SECRET,$WANTED,$NEW,$TZ,$OMP_NUM_THREADS" # {}', ":::", "x")
    assert out == ",w,n,UTC-3,2\n"


def test_embedded_tasks_run_in_place_with_the_environment_at_idle_priority(embedded):
    embedded.env["MINE"] = "mine"
    out = embedded.out("run", "echo $MINE $PWD; chrt -p $$ | grep -o SCHED_IDLE; touch {}", ":::", "../made")
    assert out.split() == ["mine", str(embedded.work), "SCHED_IDLE"]
    assert (embedded.work.parent / "made").exists()


def test_a_task_can_run_a_job_of_its_own(embedded):
    count = os.cpu_count() + 1
    line = f"echo {{}} | {embedded.programs}/fallow run echo"
    assert embedded.out("run", line, stdin=b"x\n" * count) == "x\n" * count


def test_embedded_pool_starts_once_for_callers_at_once_and_goes_when_idle(embedded):
    callers = [embedded.start("run", "echo", ":::", str(n)) for n in range(4)]
    assert [caller.communicate()[0] for caller in callers] == [b"0\n", b"1\n", b"2\n", b"3\n"]
    wait_for(lambda: not list(embedded.home.glob("embedded/*/socket")))
    assert len(embedded.json("jobs")) == 4


@pytest.mark.parametrize("words, cause", [
    (["run", "no-such-program", ":::", "a"], "no such program"),
    (["run", "no-such-program {} | cat", ":::", "a"], "no such program"),
    (["run", "./missing", ":::", "a"], "No such file"),
    (["run", "echo", "::::", "missing"], "cannot read missing"),
    (["run", "echo", "{3}", ":::", "a"], "only 1 value"),
    (["run", "--pipe", "cat"], "--pipe is not an option"),
    (["run", "-j", "many", "echo"], "whole number"),
    (["run", "--env", "UNSET", "echo", ":::", "a"], "no such variable"),
    (["run", "--cores", "999", "echo", ":::", "a"], "Lower --cores"),
    (["run", "--mem", "4", "echo", ":::", "a"], "such as 500M"),
    (["pause", "soon"], "such as 90s"),
    (["limit", "--quiet", "9am-5pm"], "such as"),
    (["run", ":::", "a"], "needs a command"),
    (["status", "41"], "no job 41"),
    (["wait", "soon"], "by its number"),
    (["cancel"], "needs a job"),
    (["frobnicate"], "not one of fallow's commands"),
])
def test_a_wrong_call_names_its_cause(embedded, words, cause):
    err = embedded.err(*words, status=2)
    assert cause in err and err.count("fallow:") == 1


def test_values_past_the_limits_are_refused(embedded):
    assert "longer than 128 KiB" in embedded.err("run", "echo", stdin=b"x" * 200000, status=2)
    assert "use -0" in embedded.err("run", "echo", stdin=b"a\0b\n", status=2)
    assert "more than" in embedded.err("run", "echo", *([":::", *"0123456789"] * 13), status=2)


def test_every_command_has_help_with_an_example(embedded):
    for command in ("run", "wait", "jobs", "status", "cancel", "agents", "load", "login",
                    "here", "pause", "resume", "limit"):
        assert f"  {command} " in embedded.out("--help")
        assert "Example" in embedded.out(command, "--help")
