"""A job's life: detaching, waiting, cancelling, growing, and what a terminal shows."""

import os
import pty
import re
import signal

from harness import is_running, status_kib, wait_for


def test_wait_delivers_a_detached_job_once(user):
    job = user.detach("-k", "echo", ":::", "a", "b")
    wait_for(lambda: user.json("status", job)["state"] == "done")
    assert "undelivered" in user.out("jobs")
    assert user.out("wait", job) == "a\nb\n"
    assert user.out("wait", job) == ""
    [listed] = user.json("jobs")
    assert {"id": int(job), "state": "done", "tasks": 2, "done": 2, "failed": 0}.items() <= listed.items()


def test_a_job_waits_for_its_first_agent_and_says_so(pool):
    ann = pool.add_user("ann")
    job = ann.detach("echo", ":::", "late")
    assert "waiting: no agent is connected" in ann.out("status", job)
    pool.add_agent(personal_for="ann")
    assert ann.out("wait", job) == "late\n"


def test_cancel_stops_tasks_and_keeps_what_had_finished(user):
    job = user.detach("-k", "sleep {}; echo {}", ":::", "7531", "0")
    wait_for(lambda: user.json("status", job)["done"] == 1 and is_running("sleep 7531"))
    user.call("cancel", job)
    wait_for(lambda: not is_running("sleep 7531"))
    assert user.json("status", job)["state"] == "cancelled"
    assert user.out("wait", job, status=1) == "0\n"


def test_ctrl_c_cancels_an_attached_job(user):
    process = user.start("run", "sleep", ":::", "7532")
    wait_for(lambda: is_running("sleep 7532"))
    process.send_signal(signal.SIGINT)
    assert b"cancelled" in process.communicate()[1] and process.returncode == 130
    assert user.json("status", "last")["state"] == "cancelled"
    wait_for(lambda: not is_running("sleep 7532"))


def test_a_closed_terminal_only_detaches_and_nothing_is_repeated(user):
    process = user.start("run", "-k", "sleep {}; echo {}", ":::", "0", "2")
    assert process.stdout.readline() == b"0\n"
    process.send_signal(signal.SIGHUP)
    rest, err = process.communicate()
    assert b"fallow wait 1" in err
    assert rest + user.call("wait", "1").stdout == b"2\n"


def test_ctrl_c_only_stops_a_wait_and_two_waits_do_not_share_a_job(user):
    job = user.detach("sleep {}; echo {}", ":::", "0", "7533")
    process = user.start("wait", job)
    assert process.stdout.readline() == b"0\n"
    assert "another `fallow` is delivering" in user.err("wait", job, status=2)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert user.json("status", job)["state"] == "running"


def test_tasks_run_while_stdin_is_still_open(user):
    process = user.start("run", "cat")
    for name in ("one", "two"):
        (user.work / name).write_text(name + "\n")
        process.stdin.write(name.encode() + b"\n")
        process.stdin.flush()
        assert process.stdout.readline() == name.encode() + b"\n"
        assert user.json("status", "last")["open"]
    process.communicate()
    assert process.returncode == 0


def test_a_job_whose_stdin_was_cut_off_does_not_pass_for_complete(user):
    process = user.start("run", "echo")
    process.stdin.write(b"one\n")
    process.stdin.flush()
    process.stdout.readline()
    process.kill()
    process.communicate()
    assert "cut short" in user.err("wait", "last", status=1)


def test_no_values_is_no_error(user):
    assert "nothing ran" in user.err("run", "echo")


def test_a_million_tasks_take_no_room_and_hold_up_nobody(pool, shared):
    before_kib = status_kib(pool.coordinator.process.pid, "VmHWM")
    thousand = [str(n) for n in range(1000)]
    job = shared.detach("sleep 0.01 # {}", ":::", *thousand, ":::", *thousand)
    assert shared.json("status", job)["tasks"] == 1000000
    assert status_kib(pool.coordinator.process.pid, "VmHWM") - before_kib < 32 * 1024
    assert shared.out("run", "echo", ":::", "small") == "small\n"


def test_a_terminal_shows_a_bar_with_rate_and_time_left(embedded):
    outer, inner = pty.openpty()
    embedded.prefix = ["setsid", "--ctty", "--wait", *embedded.prefix]
    process = embedded.start("run", "sleep", ":::", *["0.2"] * (8 * os.cpu_count()), stdin=inner, stderr=inner)
    os.close(inner)
    screen = b""
    while b"done in" not in screen:
        screen += os.read(outer, 4096)
    process.communicate()
    os.close(outer)
    assert re.search(rb"\[#+\.+\] \d+/\d+  \d+ running  [\d.]+/(s|min)  [\d.]+s left", screen)
