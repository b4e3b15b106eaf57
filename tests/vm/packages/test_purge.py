"""The third boot, of the same disk in another machine: a clone, enrolment's other ways, and the purge."""

from pathlib import Path

from harness import wait_for
from machine import GUESTS, agents, shell, show

FRESH = "systemctl disable --now fallow-agentd; rm -r /var/lib/fallow/agent"


def test_a_clone_with_the_same_machine_id_becomes_an_agent_of_its_own():
    wait_for(lambda: list(agents().values()) == [False, True], "the clone to join")


def test_a_removed_agent_comes_back_with_a_new_token():
    shell("fallow-coordinator remove vm-2")
    wait_for(lambda: show("fallow-agentd", "MainPID") == "0", "the agent to stop")
    assert shell("fallow-coordinator invite agent | fallow-agentd enrol -").startswith("enrolled")
    assert agents() == {"vm": False, "vm-2": True}


def test_a_spent_token_is_refused_and_leaves_nothing_behind():
    shell(FRESH)
    assert "has been used already" in shell("fallow-agentd enrol @token", status=2)
    assert (show("fallow-agentd", "UnitFileState"), show("fallow-agentd", "MainPID")) == ("disabled", "0")
    assert not Path("/var/lib/fallow/agent/token").exists()


def test_an_image_keeps_its_token_private_until_its_first_start():
    waiting = Path("/var/lib/fallow/agent/token")
    shell("fallow-coordinator invite agent --expires 90d > token")
    assert shell("fallow-agentd enrol --no-start @token").endswith("from the next boot")
    assert shell("fallow-agentd enrol --no-start @token").startswith("already enrolled")
    assert waiting.stat().st_mode & 0o777 == 0o600 and show("fallow-agentd", "MainPID") == "0"
    shell("systemctl start multi-user.target")
    wait_for(lambda: not waiting.exists(), "the token to be spent")
    assert len(agents()) == 3


def test_a_purge_leaves_nothing():
    shell("dpkg --purge fallow fallow-agent fallow-coordinator")
    # What dpkg has written to /usr is in the overlay's upper folder.
    assert shell("find /etc /var /run /sys/fs/bpf /mnt/usr.upper -name '*fallow*'") == ""
    assert not GUESTS.parent.exists()
    assert "fallow" not in Path("/etc/passwd").read_text() + Path("/etc/group").read_text()
    assert "fallow" not in shell("ps -eo comm; systemctl list-units --all --no-legend --plain | cut -d' ' -f1")
