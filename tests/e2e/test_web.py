"""The dashboard's server: where it listens, who gets in, what each may see, and its metrics."""

import contextlib
import json
import os
import re
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
from harness import CRASH, PATIENCE_S, Pool, ROOT, make_certificate, wait_for
from test_admin import admin, credentials
from web import Visitor, crowd_of, logged_in

BUILD = Path(os.environ.get("FALLOW_BUILD", ROOT / "build" / "check"))
ANY_PORT = ["--web", "127.0.0.1:0"]
PAGES = ["pool", "machines", "jobs", "jobs/1", "harvest", "forecasts"]
MARKUP = '"}<img src=x onerror=f()>\\\n'
SAMPLE = re.compile(r'([a-z_]+(?:\{[a-z]+="(?:[^"\\\n]|\\["\\n])*"\})?) (\S+)')


@pytest.fixture
def pool(programs, folder):
    with Pool(programs, folder, options=ANY_PORT) as pool:
        yield pool


def refusal_of(programs, folder, *options):
    result = subprocess.run([programs / "fallow-coordinator", "--state", folder / "refused", "--listen", "127.0.0.1:0",
                             *options], capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == 2 and not CRASH.search(result.stderr), result.stderr
    return result.stderr


def metrics_token(user):
    return "Bearer " + user.out("dashboard", "--metrics-token").strip()


def scrape(user):
    reply = Visitor(user).ask("/metrics", Authorization=metrics_token(user))
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    families = re.findall(r"^# TYPE (\w+) (?:gauge|counter)$", reply.text, re.MULTILINE)
    samples = [SAMPLE.fullmatch(line) for line in reply.text.splitlines() if not line.startswith("# ")]
    assert all(sample and sample[1].split("{")[0] in families for sample in samples), reply.text
    return {sample[1]: float(sample[2]) for sample in samples}


def run_with_a_failure(user, *options):
    user.call("run", "--any-version", *options, "true", ":::", "a", "b", "fail" + MARKUP, status=1)


def test_a_link_works_once_and_its_session_outlasts_a_restart_until_logout(pool):
    ann = pool.add_user("ann")
    visitor = Visitor(ann)
    assert [visitor.ask(f"/api/{page}").status for page in PAGES] == [401] * len(PAGES)
    assert "HttpOnly; SameSite=Strict" in visitor.use_link().headers["Set-Cookie"]
    assert visitor.use_link().status == 401

    pool.kill_and_restart(pool.coordinator)
    visitor.link = Visitor(ann).link
    assert visitor.get("pool")["viewer"] == {"name": "ann", "admin": False}
    assert visitor.ask("/api/logout").status == 405
    assert visitor.ask("/api/logout", "POST").status == 200
    assert visitor.ask("/api/pool").status == 401


def test_each_pass_opens_only_its_own_door_and_ends_with_its_credential(pool):
    ann = pool.add_user("ann")
    visitor, unused, earlier, token = logged_in(ann), Visitor(ann), metrics_token(ann), metrics_token(ann)
    name, session = visitor.cookie.split("=")
    assert visitor.ask("/metrics", Authorization=token).status == 200
    for wrong in ("", earlier, f"Bearer {session}", "Bearer " + unused.link.fragment.split("/")[1]):
        assert visitor.ask("/metrics", Authorization=wrong).status == 401
    assert visitor.ask("/api/pool", Cookie=f"{name}={token.split()[1]}").status == 401
    assert visitor.ask("/api/login", "POST", Authorization=token).status == 401

    admin(pool, "revoke", credentials(pool)[0]["id"])
    assert visitor.ask("/api/pool").status == 401
    assert visitor.ask("/metrics", Authorization=token).status == 401
    assert unused.use_link().status == 401


def test_users_see_their_own_jobs_and_only_admins_see_names_beside_habits(pool):
    ann, bob, root = pool.add_user("ann"), pool.add_user("bob"), pool.add_user("root", "admin")
    with crowd_of(BUILD, pool, 10, 0.01):
        run_with_a_failure(ann)
        own, other, boss = logged_in(ann), logged_in(bob), logged_in(root)

        assert other.get("jobs")["jobs"] == other.get("harvest")["users"] == []
        assert other.ask("/api/jobs/1").text == other.ask("/api/jobs/2").text == "You have no such job.\n"
        assert [job["id"] for job in own.get("jobs")["jobs"]] == [job["id"] for job in boss.get("jobs")["jobs"]] == [1]
        job = own.get("jobs/1")
        assert "desk" not in json.dumps(job["chart"]) + json.dumps(job["failures"])
        assert sorted(bar[4] for bar in job["chart"]["bars"]) == ["done", "done", "failed"]
        assert job["failures"][0]["stderr"] == "fail" + MARKUP
        assert boss.get("jobs/1")["failures"][0]["agent"].startswith("desk-")

        machines = own.get("machines")["machines"]
        assert {machine["state"] for machine in machines} == {"online"}
        assert not {"running", "free_cores", "free_next_day"} & set().union(*machines)
        assert "yielding" not in own.get("pool")["states"] and boss.get("pool")["states"]["yielding"] == 2

        assert not [name for name in scrape(bob) if "ann" in name or "desk" in name]
        everything = scrape(root)
        assert everything['fallow_agent_free_cores{agent="desk-5"}'] == 0
        assert everything['fallow_agents{state="online"}'] == 8
        assert everything['fallow_finished_tasks_total{user="ann"}'] == 3
        assert everything["fallow_free_cores"] == own.get("pool")["free_cores"] > 0


def test_the_forecast_of_a_few_machines_is_for_admins_only(pool):
    user, boss = logged_in(pool.add_user("ann")), logged_in(pool.add_user("root", "admin"))
    with crowd_of(BUILD, pool, 4, 1):
        wait_for(lambda: boss.get("pool")["week"]["machines"] == 4)
        assert not any(user.get("pool")["week"]["free_cores"])
        assert user.get("forecasts")["free_cores"] == [] and user.get("forecasts")["scored_machines"] == 0
        with crowd_of(BUILD, pool, 1, 1):
            wait_for(lambda: user.get("pool")["week"]["machines"] == 5)
            week = user.get("pool")["week"]
    assert len(week["free_cores"]) == 167 and 0 < min(week["free_cores"]) < max(week["free_cores"]) <= week["cores"]


def test_the_harvest_counts_cores_and_outlasts_its_job_and_a_kill(pool):
    ann = pool.add_user("ann")
    with crowd_of(BUILD, pool, 1, 0.05):
        run_with_a_failure(ann, "--cores", "2")
    run_s = sum(end - start for _, _, start, end, _ in logged_in(ann).get("jobs/1")["chart"]["bars"])
    ann.call("remove", "1")
    pool.kill_and_restart(pool.coordinator)
    [harvest] = logged_in(ann).get("harvest")["users"]
    assert harvest["tasks"] == 3
    assert harvest["core_seconds"] == pytest.approx(2 * run_s, abs=0.02) == sum(harvest["days"])


def test_names_stay_text_in_metrics(pool):
    root = pool.add_user("root", "admin")
    with crowd_of(BUILD, pool, 1, 1, MARKUP):
        assert scrape(root)['fallow_agent_up{agent="___img_src_x_onerror_f_____-1"}'] == 1


def test_foreign_hosts_other_sites_bodies_and_large_requests_are_refused(pool):
    visitor = logged_in(pool.add_user("ann"))
    for host in ("localhost:8000", "[::1]:7412", "127.0.0.1"):
        assert visitor.ask("/api/pool", Host=host).status == 200
    for host in ("pool.example", "localhost.example:7412", "127.0.0.1.example", ""):
        assert visitor.ask("/api/pool", Host=host).status == visitor.ask("/", Host=host).status == 421
    assert visitor.ask("/api/logout", "POST", Sec_Fetch_Site="same-site").status == 403
    assert visitor.ask("/api/logout", "POST", Content_Length="1000000000").status == 413
    with contextlib.suppress(ConnectionError):
        assert visitor.ask("/", Padding="x" * 40000).status == 431
    for path in ("/../pool.db", "/api/jobs/", "/api/jobs/0", "/api/jobs/-1", "/api/jobs/" + "9" * 30):
        assert visitor.ask(path).status == 404
    assert "default-src 'none'" in visitor.ask("/").headers["Content-Security-Policy"]
    assert visitor.get("pool")


def test_idle_and_vanishing_connections_are_bounded_and_leave_the_pool_alone(pool):
    ann = pool.add_user("ann")
    visitor = logged_in(ann)
    request = f"GET /api/pool HTTP/1.1\r\nHost: localhost\r\nCookie: {visitor.cookie}\r\n\r\n".encode()
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(socket.create_connection(("127.0.0.1", visitor.link.port)))
                       for _ in range(400)]
        assert ann.json("jobs") == []
        assert len(os.listdir(f"/proc/{pool.coordinator.process.pid}/fd")) < 300
        for connection in connections[::2]:
            with contextlib.suppress(ConnectionError):
                connection.sendall(request * 2)
    assert visitor.get("pool")


def test_beyond_loopback_it_needs_a_certificate(programs, folder):
    cert, key = folder / "cert.pem", folder / "key.pem"
    make_certificate(cert, key)
    assert "or a loopback address" in refusal_of(programs, folder, "--web", ":0")
    assert "needs web-cert" in refusal_of(programs, folder, "--web-key", key)
    assert "key cannot be read" in refusal_of(programs, folder, *ANY_PORT, "--web-cert", cert)
    assert "absent.pem" in refusal_of(programs, folder, *ANY_PORT, "--web-cert", folder / "absent.pem")

    with Pool(programs, folder, options=[*ANY_PORT, "--web-cert", cert, "--web-key", key]) as pool:
        visitor = Visitor(pool.add_user("ann"), ssl.create_default_context(cafile=cert))
        assert visitor.link.scheme == "https" and visitor.use_link().headers["Set-Cookie"].endswith("; Secure")
        assert visitor.ask("/api/pool", Host="pool.example").status == 200


def test_a_busy_port_stops_only_a_coordinator_that_asked_for_it(programs, folder):
    with Pool(programs, folder / "first") as first, Pool(programs, folder / "second") as second:
        visitors = [logged_in(pool.add_user("ann")) for pool in (first, second)]
        assert visitors[0].link.port != visitors[1].link.port
        assert "already in use" in refusal_of(programs, folder, "--web", visitors[0].link.netloc)


def test_it_can_be_off_and_the_embedded_pool_has_none(programs, folder, embedded):
    assert "only a pool has a dashboard" in embedded.err("dashboard", status=2)
    with Pool(programs, folder / "pool", options=["--web", "off"]) as pool:
        assert "no dashboard" in pool.add_user("bob").err("dashboard", status=2)
        assert "microhttpd" not in Path(f"/proc/{pool.coordinator.process.pid}/maps").read_text()
