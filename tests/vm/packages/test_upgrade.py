"""The second boot: the services come back by themselves, and an upgrade loses nothing."""

from pathlib import Path

from machine import WAITING_TASK, agents, as_ann, shell, show, wait_for_task


def test_a_job_outlasts_the_reboot():
    (wait_for_task() / "go").touch()
    assert as_ann("fallow wait last") == "rebooted"
    assert list(agents().values()) == [True]


def test_an_upgrade_keeps_the_settings_the_members_and_a_running_job():
    as_ann(f"fallow run --detach '{WAITING_TASK}' ::: upgraded")
    wait_for_task()
    before = {unit: show(unit, "MainPID") for unit in ("fallow-agentd", "fallow-coordinator")}

    shell("dpkg -i /root/second/*.deb")
    assert all(show(unit, "MainPID") not in (pid, "0") for unit, pid in before.items())
    (wait_for_task() / "go").touch()
    assert as_ann("fallow wait last") == "upgraded"
    assert list(agents().values()) == [True]
    assert Path("/etc/fallow/agent.conf").read_text().endswith("policy = eager\n")


def test_root_backs_up_and_restores_the_services_state():
    shell("fallow-coordinator backup /root/backup; systemctl stop fallow-coordinator;"
          "fallow-coordinator restore /root/backup; systemctl start fallow-coordinator")
    assert as_ann("fallow run echo ::: restored") == "restored"
