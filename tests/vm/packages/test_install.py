"""The first boot: from the packages to a finished job, and the services as they then stand."""

import contextlib
import gzip
import http.client
import json
import os
import shutil
from pathlib import Path

from harness import PATIENCE_S, Daemon, wait_for
from machine import GUESTS, HOME, WAITING_TASK, agents, as_ann, journal, shell, show, wait_for_task


def test_five_commands_lead_from_the_packages_to_the_demos_job():
    (HOME / "data").mkdir(parents=True)
    for name in ("stdio.h", "stdlib.h", "unistd.h"):
        shutil.copy(f"/usr/include/{name}", HOME / "data")
    shell(f"chown -R 1000:1000 {HOME}")

    shell("dpkg -i /root/first/*.deb")
    assert shell("fallow-coordinator invite agent | tee token | fallow-agentd enrol -").startswith("enrolled")
    token = shell("fallow-coordinator invite user --name ann")
    as_ann(f"fallow login {token}")
    as_ann("fallow run gzip -k {} ::: data/*.h")

    for path in HOME.glob("data/*.h"):
        assert gzip.decompress(path.with_suffix(".h.gz").read_bytes()) == path.read_bytes()


def test_enrolling_again_changes_nothing():
    keeper = show("fallow-agentd", "MainPID")
    assert shell("fallow-agentd enrol @token").startswith("already enrolled")
    assert show("fallow-agentd", "MainPID") == keeper
    assert not Path("/var/lib/fallow/agent/token").exists()
    assert list(agents().values()) == [True]


def test_the_template_plugin_builds_and_runs():
    told = as_ann("fallow plugin new mine")
    as_ann("cd mine;" + next(line for line in told.splitlines() if line.startswith("  cc ")))
    assert as_ann("fallow run --plugin mine/mine.so below=1000") == "871 takes 178 steps"


def test_a_large_input_is_lent_and_a_guest_has_its_own_uid():
    as_ann("head -c 9M /dev/zero > large")
    size, kind, uid = as_ann("fallow run 'wc -c < {}; stat -f -c %T {}; id -u; rm {}' ::: large").split()
    assert (int(size), kind) == (9 << 20, "overlayfs") and int(uid) > 0x70FA0000


def test_an_agent_that_is_started_by_hand_takes_other_uids(pool):
    pool.add_agent("--dedicated")
    assert [path.name for path in GUESTS.glob("agent-*")] == ["agent-0"]
    assert [path.name for path in GUESTS.parent.glob("agent-*")] == ["agent-1"]


def test_the_dashboard_answers_on_loopback():
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", 7412, timeout=PATIENCE_S)) as connection:
        connection.request("GET", "/")
        assert connection.getresponse().status < 500


def test_the_log_has_priorities_and_no_prefix():
    for daemon, start in (("fallow-agentd", "in the pool at"), ("fallow-coordinator", "listening on")):
        lines = journal(daemon)
        assert any(priority == 6 and text.startswith(start) for priority, text in lines)
        # So the probe has loaded, too.
        assert [line for line in lines if line[0] < 6 or line[1].startswith(("<", daemon))] == []
    assert show("fallow-agentd", "StatusText").startswith("In the pool at")


def test_the_service_runs_mpi_ranks_once_it_may(folder):
    path = Path("/etc/fallow/agent.conf")
    original = path.read_text()
    path.write_text(original + "mpi = yes\ncores = 1\ndedicated = yes\n")
    shell("systemctl restart fallow-agentd")
    other = Daemon(["fallow-agentd", "--mpi", "--cores", "1", "--dedicated", "--name", "other",
                    "--join", shell("fallow-coordinator invite agent")], folder / "other")
    try:
        wait_for(lambda: [(agent["state"], agent["cores"]) for agent in json.loads(as_ann("fallow agents --json"))]
                 == [("online", 1)] * 2)
        assert {"cell1", "cell2"} <= set(as_ann("fallow mpirun -n 2 hostname").splitlines())
    finally:
        other.stop()
        path.write_text(original)
        shell("fallow-coordinator remove other; systemctl restart fallow-agentd")


def test_a_reload_takes_a_good_file_and_refuses_a_bad_one():
    path = Path("/etc/fallow/agent.conf")
    original = path.read_text()
    path.write_text(original + "policy = eager\ncores = many\n")
    shell("systemctl reload fallow-agentd", status=1)
    line = original.count("\n") + 2
    assert any(priority == 3 and text.startswith(f"{path}:{line}: cores takes")
               for priority, text in journal("fallow-agentd"))
    assert '"gentle"' in as_ann("fallow here --json")

    path.write_text(original + "policy = eager\n")
    shell("systemctl reload fallow-agentd")
    wait_for(lambda: '"eager"' in as_ann("fallow here --json"), "the new policy")


def test_guests_run_in_the_idle_slice_under_limits_that_outlast_a_reload_of_systemd():
    """Its job is left running, for the reboot."""
    as_ann(f"fallow run --detach '{WAITING_TASK}' ::: rebooted")
    wait_for_task()
    shell("systemctl daemon-reload")
    assert (GUESTS.parent / "cpu.idle").read_text() == "1\n"
    assert {path.read_text().strip().isdigit() for path in GUESTS.glob("agent-*/cell-*/memory.max")} == {True}
    assert "fallow.slice" not in show("fallow-agentd", "ControlGroup")
    assert os.listdir("/sys/fs/bpf/fallow")
    assert shell("ps -o user:20= -C fallow-agentd,fallow-coordinator | sort").split() == [
        "fallow-agent", "fallow-coordinator", "root"]
