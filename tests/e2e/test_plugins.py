"""Plugins: their rounds, their failures, and jobs that outlast the programs around them."""

import csv
import io
import math
import os
import re
import shutil
import signal
import sqlite3
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE_S, ROOT, wait_for

BUILD = Path(os.environ.get("FALLOW_BUILD", ROOT / "build" / "check"))


def probe(user, *keys, saves=0):
    shutil.copy(BUILD / "tests" / f"probe{saves}.so", user.work / "probe.so")
    return ["--plugin", "./probe.so", *keys]


def lines_of(rounds, tasks):
    return "".join(f"round {n} sum {sum(range(n * tasks))}\n" for n in range(rounds + 1))


def read_rounds(process, count):
    return b"".join(process.stdout.readline() for _ in range(count)).decode()


def compile_plugin(user, source):
    include = user.programs.parent / "include"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{include}", "-o", user.work / "p.so", "-xc", "-"], check=True,
                   input=f"#include <fallow/task.h>\n{source}".encode())


@pytest.fixture(params=["shared", "personal", "embedded"])
def anyone(request):
    return request.getfixturevalue(request.param)


def test_results_come_once_and_in_order_and_workers_keep_their_data(anyone):
    done = anyone.call("run", *probe(anyone, "rounds=4", "tasks=1500", "naps=3", "every=700"))
    assert done.stdout.decode() == lines_of(4, 1500)
    assert int(re.search(rb"before (\d+)", done.stderr)[1]) > 1500
    assert [(job["state"], job["done"]) for job in anyone.json("jobs")] == [("done", 6000)]
    assert not list(anyone.home.glob("rounds.1/*"))


@pytest.mark.parametrize("size", [40000, 9 << 20])
def test_large_tasks_and_results_travel_whole(anyone, size):
    assert anyone.out("run", *probe(anyone, "rounds=2", "tasks=2", f"bytes={size}")) == lines_of(2, 2)


def test_past_rounds_take_no_room(pool, shared):
    shared.call("run", *probe(shared, "rounds=20", "tasks=2", "bytes=200000"))
    assert shared.json("share")[0]["stored_bytes"] < 1 << 20
    with sqlite3.connect(pool.coordinator.state / "pool.db") as store:
        assert store.execute("SELECT count(*) FROM result").fetchone() == (2,)
    wait_for(lambda: len(list(pool.agents[0].state.glob("worker/cache/*/*"))) == 1)


def test_the_offer_is_the_pools_cores_up_to_j(pool, shared):
    pool.add_agent("--dedicated", "--cores", "1")
    assert "cores 3 " in shared.err("run", *probe(shared))
    assert "cores 2 " in shared.err("run", "-j2", *probe(shared, "rounds=0"))


def test_workers_find_what_in_names(remote):
    (remote.work / "table.dat").write_text("x")
    assert "found" in remote.out("run", "--in", "table.dat", *probe(remote, "victim=0", "fate=read"))
    assert "found" not in remote.out("run", *probe(remote, "victim=0", "fate=read"))


def test_a_file_that_a_plugin_replaces_is_kept(embedded):
    (embedded.work / "out").write_text("old\n")
    (embedded.work / "out").chmod(0o666)
    assert "replaced out" in embedded.err("run", *probe(embedded, "file=out"))
    assert (embedded.work / "out").read_text() == "new\n"
    assert [path.read_text() for path in embedded.home.glob("jobs/*/*/replaced/out")] == ["old\n"]


@pytest.mark.parametrize("options, fate, told", [
    ([], "crash", "signal 11 (SEGV)"), ([], "exit", "called exit"), ([], "fail", "no luck with 7"),
    (["--time-limit", "1s"], "sleep", "it got SIG")])
def test_a_worker_that_dies_fails_only_its_task(user, options, fate, told):
    done = user.call("run", *options, *probe(user, "rounds=2", "tasks=300", "victim=250", f"fate={fate}"), status=1)
    assert done.stdout == b"round 0 sum 0\n"
    assert told in done.stderr.decode() and b"task 251 failed" in done.stderr
    assert [(job["state"], job["done"], job["failed"]) for job in user.json("jobs")] == [("failed", 299, 1)]


def test_a_worker_that_hangs_is_ended_unasked(personal):
    err = personal.err("run", *probe(personal, "victim=0", "fate=sleep"), status=1)
    assert "has hung" in err and "signal 9 (KILL)" in err


def test_retry_runs_the_failed_round_with_the_corrected_plugin(user):
    source = """#include <stdio.h>
        static void r(struct fallow_job *j)
        { printf("%lu ", j->round); if (j->round < 3) j->emit(j, &j->round, 8, 0, 0); }
        static void t(struct fallow_job *j, const struct fallow_result *result) {}
        static void w(struct fallow_task *task) { if (*(uint64_t *)task->data == BAD) __builtin_trap(); }
        const struct fallow_plugin fallow_plugin = {FALLOW_TASK_VERSION, .round = r, .take = t, .work = w};"""
    compile_plugin(user, source.replace("BAD", "1"))
    assert user.out("run", "--plugin", "p.so", status=1) == "0 1 "
    compile_plugin(user, source.replace("BAD", "9"))
    assert user.out("retry", "last") == "2 3 "


@pytest.mark.parametrize("source, told", [
    ("int other;", "lacks the symbol fallow_plugin"),
    ("const struct fallow_plugin fallow_plugin = {99};", "version 99"),
    ("const struct fallow_plugin fallow_plugin = {FALLOW_TASK_VERSION};", "no .round"),
    ("void absent(void); void f(void) { absent(); }", "undefined symbol: absent")])
def test_a_plugin_that_cannot_serve_is_named_before_any_work(personal, source, told):
    compile_plugin(personal, source)
    assert told in personal.err("run", "--plugin", "p.so", status=2)
    assert personal.json("jobs") == []


@pytest.mark.parametrize("words, told", [
    (["--plugin", "ep", "klass=S"], 'no key "klass"'), (["--plugin", "ep", "class=Z"], "S, W, A, B or C"),
    (["--plugin", "pi", "intervals=1.5"], "whole number"), (["--plugin", "pi", "intervals", "=", "5"], "KEY=VALUE"),
    (["--plugin", "pi", "intervals=5", "--detach"], "before"), (["--plugin", "nope"], "fallow plugin list"),
    (["--plugin", "ep", "class=S", "CLASS=W"], "twice"), (["--results", "r", "--plugin", "ep"], "--results"),
    (["--detach", "--plugin", "ep", "class=Z"], "S, W, A, B or C")])
def test_wrong_words_are_named_before_any_work(personal, words, told):
    assert told in personal.err("run", *words, status=2)
    assert personal.json("jobs") == []


@pytest.mark.parametrize("how, again", [(signal.SIGKILL, "wait"), (signal.SIGTERM, "--resume"),
                                        (signal.SIGINT, "retry"), (signal.SIGINT, "--resume")])
def test_a_stopped_job_goes_on_from_its_round(user, how, again):
    words = probe(user, "rounds=6", "tasks=2", "naps=20")
    with user.start("run", *words) as first:
        printed = read_rounds(first, 3)
        wait_for(lambda: user.json("jobs")[0]["tasks"] >= 6)
        first.send_signal(how)
        printed += first.stdout.read().decode()
    later = user.out("run", "--resume", *words) if again == "--resume" else user.out(again, "1")
    whole = lines_of(6, 2)
    assert whole.startswith(printed) and whole.endswith(later) and "round 2 " not in later
    assert len(printed + later) >= len(whole)


def test_a_round_goes_on_without_its_dispatcher_and_is_not_run_again(shared):
    with shared.start("run", *probe(shared, "rounds=1", "tasks=4", "naps=30")) as first:
        wait_for(lambda: [job for job in shared.json("jobs") if job["tasks"]])
        first.kill()
    wait_for(lambda: shared.json("status", "1")["done"] == 4)
    assert "fallow wait 1" in shared.out("why", "1")
    assert shared.out("wait", "1") == "round 1 sum 6\n"
    assert [(job["state"], job["tasks"]) for job in shared.json("jobs")] == [("done", 4)]


def test_a_torn_round_falls_back_on_the_one_before(personal):
    with personal.start("run", *probe(personal, "rounds=6", "tasks=2", "naps=10")) as first:
        read_rounds(first, 4)
        first.kill()
    latest = max(personal.home.glob("rounds.1/*/[abc]"), key=lambda path: path.stat().st_mtime_ns)
    latest.write_bytes(latest.read_bytes()[:60])
    later = personal.out("wait", "1")
    assert later and lines_of(6, 2).endswith(later)


def test_rounds_outlast_killed_coordinators_and_agents(pool, personal):
    pool.add_agent("--cores", "1", personal_for="ann")
    with personal.start("run", *probe(personal, "rounds=12", "tasks=3", "naps=3", "bytes=150000")) as run:
        printed = ""
        for daemon in pool.coordinator, pool.agents[1], pool.coordinator:
            printed += read_rounds(run, 3)
            pool.kill_and_restart(daemon)
        printed += run.stdout.read().decode()
        assert run.wait(PATIENCE_S) == 0, run.stderr.read()
    assert printed == lines_of(12, 3)
    assert [(job["state"], job["tasks"]) for job in personal.json("jobs")] == [("done", 36)]


def test_a_detached_job_keeps_its_output_for_wait(user):
    done = user.call("run", "--detach", *probe(user, "rounds=5", "tasks=2", "naps=5"))
    assert done.stdout == b"1\n" and b"pause while this machine sleeps" in done.stderr
    assert user.out("wait", "1") == lines_of(5, 2)
    assert "delivered already" in user.err("wait", "1")


def test_wait_follows_a_job_that_another_fallow_finishes(personal):
    with personal.start("run", *probe(personal, "rounds=2", "naps=50")) as first:
        read_rounds(first, 2)
        assert "delivered" in personal.err("wait", "1")


def test_a_job_that_has_filled_the_quota_ends_and_gives_way(pool, personal):
    subprocess.run([pool.programs / "fallow-coordinator", "quota", "ann", "1M", "--state", pool.coordinator.state],
                   check=True)
    for _ in range(2):
        assert personal.out("run", *probe(personal, "tasks=2", "bytes=400000")) == lines_of(1, 2)


@pytest.mark.parametrize("deed, status, told", [("__builtin_trap()", -signal.SIGILL, "killed by SIGILL"),
                                                ("for (raise(SIGINT);;) pause()", 130, "stopped inside")])
def test_a_dispatchers_half_that_crashes_or_hangs_says_so(personal, deed, status, told):
    compile_plugin(personal, f"""#include <signal.h>
        #include <unistd.h>
        static void r(struct fallow_job *j) {{ {deed}; }}
        static void t(struct fallow_job *j, const struct fallow_result *result) {{}}
        static void w(struct fallow_task *task) {{}}
        const struct fallow_plugin fallow_plugin = {{FALLOW_TASK_VERSION, .round = r, .take = t, .work = w}};""")
    assert told in personal.err("run", "--plugin", "p.so", status=status)


def test_cancel_ends_a_detached_job(shared):
    job = shared.detach(*probe(shared, "rounds=1000", "naps=5"))
    shared.call("cancel", job)
    assert f"fallow retry {job}" in shared.err("wait", job, status=1)


def test_a_task_resumes_from_its_checkpoint_on_another_agent(pool, shared):
    with shared.start("run", "--checkpoint-every", "1s", *probe(shared, "naps=400", saves=1)) as run:
        with sqlite3.connect(pool.coordinator.state / "pool.db") as store:
            wait_for(lambda: store.execute("SELECT 1 FROM checkpoint").fetchone())
        pool.agents[0].stop()
        pool.add_agent("--dedicated")
        out, err = run.communicate(timeout=PATIENCE_S)
    assert out.decode() == lines_of(1, 1) and int(re.search(rb"resumed (\d+)", err)[1]) > 0


@pytest.mark.parametrize("build", ["cmake", "cc"])
def test_the_template_builds_as_it_says_and_runs(remote, build):
    told = remote.out("plugin", "new", "mine")
    line = next(line for line in told.splitlines() if line.startswith(f"  {build} "))
    subprocess.run(line, shell=True, cwd=remote.work / "mine", check=True, capture_output=True)
    assert remote.out("run", "--plugin", "mine/mine.so", "below=300000") == "230631 takes 442 steps\n"
    assert "File exists" in remote.err("plugin", "new", "mine", status=2)


def test_fallows_own_plugins_describe_themselves(embedded):
    assert {"ep", "pi"} <= {plugin["name"] for plugin in embedded.json("plugin", "list")}
    assert "class=S" in embedded.out("plugin", "help", "ep") == embedded.out("run", "--plugin", "ep", "--help")


def test_pi(anyone):
    assert float(anyone.out("run", "--plugin", "pi", "intervals=1e7")) == pytest.approx(math.pi, abs=1e-13)


def test_ep_gives_the_published_sums(shared):
    path = ROOT.parent / "shared" / "data" / "npb-ep.csv"
    if not path.exists():
        pytest.skip("the reference values are absent")
    for right in list(csv.DictReader(path.open()))[:2]:
        ours = next(csv.DictReader(io.StringIO(shared.out("run", "--plugin", "ep", f"class={right.pop('class')}"))))
        assert {key: float(value) for key, value in ours.items()} == {
            key: pytest.approx(float(value), rel=1e-8 if "sum" in key else 0) for key, value in right.items()}
