"""Parts that die or restart."""

import os
import signal

from harness import children_of, is_running, wait_for


def test_running_tasks_go_on_through_a_coordinators_death_and_none_runs_twice(pool, personal):
    marks = pool.folder / "marks"
    marks.mkdir()
    marks.chmod(0o777)
    values = [str(n) for n in range(6)]
    line = f"echo {{}} >> {marks}/runs; until test -e {marks}/go; do sleep 0.05; done; seq 50000; echo {{}}"
    process = personal.start("run", "-k", line, ":::", *values)
    wait_for(lambda: (marks / "runs").exists() and len((marks / "runs").read_text().split()) == 2)

    pool.coordinator.stop(signal.SIGKILL)
    (marks / "go").touch()
    pool.coordinator.start()
    out = process.communicate()[0].decode()
    assert process.returncode == 0
    assert out == "".join("".join(f"{n}\n" for n in range(1, 50001)) + value + "\n" for value in values)
    assert sorted((marks / "runs").read_text().split()) == values


def test_what_was_printed_is_not_printed_again_after_a_restart(pool, personal):
    process = personal.start("run", "sleep {}; echo {}", ":::", "0", "3")
    assert process.stdout.readline() == b"0\n"
    pool.coordinator.stop(signal.SIGKILL)
    process.send_signal(signal.SIGHUP)
    rest = process.communicate()[0]
    pool.kill_and_restart(pool.coordinator)
    assert rest + personal.call("wait", "1").stdout == b"3\n"


def test_an_accepted_job_and_its_files_survive_a_kill(pool):
    ann = pool.add_user("ann")
    (ann.work / "small").write_text("s")
    (ann.work / "large").write_text("l" * 500000)
    job = ann.detach("-k", "wc -c < {}", ":::", "small", "large")
    pool.kill_and_restart(pool.coordinator)
    pool.add_agent(personal_for="ann")
    assert ann.out("wait", job).split() == ["1", "500000"]


def test_kills_in_mid_job_lose_and_repeat_nothing(pool, shared):
    lines = "".join(f"{n}\n" for n in range(4000))
    job = shared.detach("-k", "echo", stdin=lines.encode())
    for daemon, done in ((pool.coordinator, 300), (pool.agents[0], 1200), (pool.coordinator, 2400)):
        wait_for(lambda: shared.json("status", job)["done"] >= done)
        pool.kill_and_restart(daemon)
    assert shared.out("wait", job) == lines


def test_a_dead_agents_guests_stop_and_its_tasks_run_elsewhere(pool, shared):
    job = shared.detach("sleep", ":::", "7541")
    wait_for(lambda: is_running("sleep 7541"))
    pool.agents[0].stop(signal.SIGKILL)
    wait_for(lambda: not is_running("sleep 7541"))
    pool.add_agent("--dedicated")
    wait_for(lambda: is_running("sleep 7541"))
    assert shared.json("status", job)["failed"] == 0


def test_a_dead_worker_takes_the_keeper_and_the_guests_along(pool, remote):
    [worker] = children_of(pool.agents[0].process.pid)
    remote.detach("sleep", ":::", "7542")
    wait_for(lambda: is_running("sleep 7542"))
    os.kill(worker, signal.SIGKILL)
    assert pool.agents[0].process.wait(60) == 1
    assert not is_running("sleep 7542")


def test_an_embedded_job_is_never_run_again_after_a_crash(embedded):
    job = embedded.detach("echo ran >> {}; sleep 7543", ":::", "log")
    wait_for(lambda: is_running("sleep 7543"))
    embedded.stop_embedded_pool()
    assert not is_running("sleep 7543")
    assert "cancelled" in embedded.err("wait", job, status=1)
    assert (embedded.work / "log").read_text() == "ran\n"
