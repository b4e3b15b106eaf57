"""Listing and revoking credentials, logging out, and storage quotas."""

import json
import os
import subprocess

from harness import CRASH, PATIENCE_S, User, wait_for
from test_access import agentd, dial, field, frame, hello_of, read_to_end

ACCESS_CHANGE = 80
KIB, MIB = 1 << 10, 1 << 20


def admin(pool, *words, status=0):
    result = subprocess.run([pool.programs / "fallow-coordinator", *words, "--state", pool.coordinator.state],
                            capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == status and not CRASH.search(result.stderr), result.stderr
    return result.stderr if status else result.stdout


def credentials(pool):
    return json.loads(admin(pool, "credentials", "--json"))


def stored(user):
    return user.json("share")[0]["stored_bytes"]


def make_input(user, name, size):
    (user.work / name).write_bytes(os.urandom(size))
    return name


def test_members_and_unused_tokens_are_listed_and_a_token_is_revoked(pool, personal):
    token = pool.invite("user", "--uses", "3")
    desk, ann, unused = credentials(pool)
    assert (desk["role"], desk["name"], desk["user"], desk["connected"]) == ("agent", "desk1", "ann", True)
    assert (ann["role"], ann["name"], unused["uses_left"]) == ("user", "ann", 3)
    assert "3 uses left" in admin(pool, "credentials")

    assert unused["id"] in admin(pool, "revoke", unused["id"])
    assert "revoked" in User(pool.programs, pool.folder / "late").err("login", token, status=2)
    assert [each["id"] for each in credentials(pool)] == [desk["id"], ann["id"]]


def test_wrong_calls_are_named_and_change_nothing(pool):
    pool.add_user("ann")
    pool.invite("agent")
    before = credentials(pool)
    for name in ("bob", "", "agent:", "agent:ann", "member:0", "member:99", "token:x", "%"):
        assert "no valid credential" in admin(pool, "revoke", name, status=2)
    assert "NAME|ID" in admin(pool, "revoke", status=2)
    assert "no user" in admin(pool, "quota", "bob", "1G", status=2)
    for size in ("200", "1,5G", "lots"):
        assert size in admin(pool, "quota", "ann", size, status=2)
    assert [each["id"] for each in credentials(pool)] == [each["id"] for each in before]


def test_a_user_cannot_list_revoke_or_set_a_quota(pool):
    ann = pool.add_user("ann")
    pool.add_user("bob")
    for kind in range(3):
        connection = dial(pool)
        connection.sendall(hello_of(ann) + frame(ACCESS_CHANGE, field(1, kind), field(2, b"bob")))
        assert b"bob" not in read_to_end(connection)
    assert len(credentials(pool)) == 2
    assert [share["user"] for share in ann.json("share")] == ["ann"]


def test_a_revoked_user_is_cut_off_with_their_agent_and_jobs(pool, personal):
    boss = pool.add_user("boss", "admin")
    other_job = boss.detach("echo", ":::", "b")
    spare = pool.invite("user", "--name", "ann")
    with personal.start("run", "sleep", ":::", "6001") as run:
        wait_for(lambda: any(job["state"] == "running" for job in boss.json("jobs")))
        assert "cancelled 1 job" in admin(pool, "revoke", "ann")
        assert b"revoked" in run.communicate(timeout=PATIENCE_S)[1] and run.returncode == 2
    assert pool.agents[0].process.wait(PATIENCE_S) != 0 and "revoked" in pool.agents[0].log
    assert boss.json("status", other_job)["state"] == "waiting"

    pool.kill_and_restart(pool.coordinator)
    assert "revoked" in personal.err("jobs", status=2)
    assert "revoked" in personal.err("login", spare, status=2)
    personal.call("login", pool.invite("user", "--name", "ann"))
    assert [job["state"] for job in personal.json("jobs")] == ["cancelled"]


def test_revoking_one_credential_leaves_the_user_and_voids_its_token(pool):
    token = pool.invite("user", "--name", "ann", "--uses", "3")
    laptop, desktop = (User(pool.programs, pool.folder / name) for name in ("laptop", "desktop"))
    laptop.call("login", token)
    desktop.call("login", token)
    job = laptop.detach("echo", ":::", "a")
    admin(pool, "revoke", credentials(pool)[0]["id"])
    assert "revoked" in laptop.err("jobs", status=2) and "revoked" in laptop.err("login", token, status=2)
    assert desktop.json("status", job)["state"] == "waiting"

    assert "--local" in laptop.err("logout", status=2)
    laptop.call("logout", "--local")
    assert not (laptop.home / "credential").exists()


def test_a_revoked_agents_task_runs_elsewhere(pool):
    ann = pool.add_user("ann")
    first = pool.add_agent("--cores", "1", personal_for="ann")
    flag = pool.folder / "revoked"
    job = ann.detach(f"test -e {flag} || {{ touch {flag}; sleep 6002; }}; echo {{}}", ":::", "again")
    wait_for(flag.exists)
    admin(pool, "revoke", "desk1")
    assert first.process.wait(PATIENCE_S) != 0 and ann.json("agents") == []
    first.start()
    assert first.process.wait(PATIENCE_S) != 0 and first.log.count("has been revoked") == 2
    pool.add_agent("--cores", "1", personal_for="ann")
    assert ann.out("wait", job) == "again\n"


def test_a_name_of_both_a_user_and_an_agent_must_be_qualified(pool, personal):
    user = pool.add_user("desk1")
    token = pool.invite("agent", "--for", "ann", "--name", "desk1")
    assert "agent:desk1" in admin(pool, "revoke", "desk1", status=2)
    admin(pool, "revoke", "agent:desk1")
    assert "revoked" in agentd(pool, "--join", token).stderr
    assert user.json("jobs") == []


def test_logging_out_revokes_the_credential_and_leaves_the_jobs(pool):
    ann, boss = pool.add_user("ann"), pool.add_user("boss", "admin")
    job = ann.detach("echo", ":::", "a")
    copy = (ann.home / "credential").read_text()
    assert "logged out" in ann.err("logout")
    assert "not logged in" in ann.err("logout")
    (ann.home / "credential").write_text(copy)
    assert "revoked" in ann.err("jobs", status=2)
    assert boss.json("status", job)["state"] == "waiting"


def test_another_users_copy_of_a_file_saves_neither_sending_nor_quota(pool):
    ann, bob = pool.add_user("ann"), pool.add_user("bob")
    (bob.work / "data").write_bytes((ann.work / make_input(ann, "data", 100 * KIB)).read_bytes())
    job = ann.detach("cat", ":::", "data")
    assert stored(bob) == 0
    bob.detach("cat", ":::", "data")
    assert stored(bob) > 100 * KIB and len(list(pool.coordinator.state.glob("files/*/*"))) == 2
    for command in ("why", "plan"):
        assert "no job" in bob.err(command, job, status=2)


def test_a_submission_over_the_quota_is_refused_before_its_files_are_sent(pool):
    ann = pool.add_user("ann")
    assert ann.json("share")[0]["quota_bytes"] == 50 << 30
    admin(pool, "quota", "ann", "1M")
    make_input(ann, "first", 700 * KIB)
    for _ in range(2):
        ann.detach("cat", ":::", "first")
    names = [make_input(ann, f"part{n}", 100 * KIB) for n in range(5)]
    refusal = ann.err("run", "cat", ":::", *names, status=2)
    assert "quota of 1.0 MiB" in refusal and "store 70" in refusal and "fallow-coordinator quota ann" in refusal
    assert len(list(pool.coordinator.state.glob("files/*/*"))) == 1
    values = b"".join(b"%01000d\n" % n for n in range(500))
    assert "quota" in ann.err("run", "--detach", "echo", stdin=values, status=2)

    admin(pool, "quota", "ann", "none")
    ann.detach("cat", ":::", *names)
    assert ann.json("share")[0]["quota_bytes"] is None


def test_delivered_jobs_give_way_oldest_first(pool, personal):
    admin(pool, "quota", "ann", "1M")
    for name in "abc":
        assert personal.out("run", "wc -c < {}", ":::", make_input(personal, name, 400 * KIB)) == "409600\n"
    personal.call("run", "cat", ":::", make_input(personal, "huge", 2 * MIB), status=2)
    assert [job["id"] for job in personal.json("jobs") if job["state"] == "done"] == [2, 3]
    assert 800 * KIB < stored(personal) < MIB


def test_a_job_that_fills_the_quota_waits_and_loses_nothing(pool, personal):
    admin(pool, "quota", "ann", "1M")
    flag, hurry = pool.folder / "go", pool.folder / "hurry"
    # Neighbours print the same, so an output that has been delivered can still be another task's.
    # Tasks go on, one at a time, until the first result is committed; the later ones are too slow to end by then.
    line = (f"while [ {{}} -gt 9 -a ! -e {flag} ]; do sleep 0.1; done; [ {{}} -le 9 -o -e {hurry} ] || sleep 1; "
            "yes $(( {} / 3 )) | head -n 150000")
    job = personal.detach("-k", "-j", "1", line, ":::", *map(str, range(24)))
    wait_for(lambda: "storage quota" in personal.out("why", job))
    flag.touch()
    wait_for(lambda: personal.json("status", job)["state"] == "waiting")
    pool.kill_and_restart(pool.coordinator)
    wait_for(lambda: "storage quota" in personal.out("why", job))
    assert "quota" in personal.err("run", "echo", ":::", "a", status=2)
    assert personal.json("status", job)["done"] < 24
    hurry.touch()
    assert personal.call("wait", job).stdout == b"".join(b"%d\n" % (n // 3) * 150000 for n in range(24))


def test_an_ordered_job_that_fills_the_quota_behind_a_lost_task_still_ends(pool, personal):
    admin(pool, "quota", "ann", "1M")
    flag = pool.folder / "go"
    line = f"while [ {{}} = 0 -a ! -e {flag} ]; do sleep 0.1; done; sleep 0.1; yes {{}} | head -n 200000"
    job = personal.detach("-k", "-j", "2", line, ":::", *map(str, range(10)))
    wait_for(lambda: stored(personal) > MIB)
    admin(pool, "revoke", "desk1")
    flag.touch()
    pool.add_agent("--cores", "2", personal_for="ann")
    assert personal.out("wait", job) == "".join(f"{n}\n" * 200000 for n in range(10))


def test_more_of_stdin_waits_for_earlier_results_to_make_room(pool, personal):
    admin(pool, "quota", "ann", "1M")
    with personal.start("run", "yes {} | head -n 1000000") as run:
        run.stdin.write(b"1\n")
        run.stdin.flush()
        # Its output cannot be delivered until the pipe is read.
        wait_for(lambda: stored(personal) > MIB)
        out, _ = run.communicate(b"2\n", PATIENCE_S)
    assert run.returncode == 0 and out == b"1\n" * 1000000 + b"2\n" * 1000000


def test_a_stream_of_inputs_larger_than_the_quota_is_cut_short_with_its_results_kept(pool, personal):
    admin(pool, "quota", "ann", "1M")
    with personal.start("run", "wc -c < {}") as run:
        run.stdin.write(make_input(personal, "a", 600 * KIB).encode() + b"\n")
        run.stdin.flush()
        assert run.stdout.readline() == b"614400\n"
        _, err = run.communicate(make_input(personal, "b", 600 * KIB).encode() + b"\n", PATIENCE_S)
    assert run.returncode == 2 and b"quota" in err
