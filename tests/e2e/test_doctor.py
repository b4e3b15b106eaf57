"""`fallow doctor`, on this machine and in namespaces where something is missing."""

import json

import pytest
from conftest import require_root

pytestmark = pytest.mark.alone


def findings(user, status=None):
    return {each["check"]: each for each in json.loads(user.out("doctor", "--json", status=status))}


def test_every_check_reports_and_every_complaint_has_a_fix(personal):
    found = findings(personal)
    assert set(found) == {"kernel", "io_uring", "bpf", "cgroups", "sandbox", "suspend", "agent", "pool", "clock"}
    assert all((each["health"] == "ok") == (each["fix"] is None) for each in found.values())
    assert {found[check]["health"] for check in ("kernel", "io_uring", "pool", "clock")} == {"ok"}
    assert "the user ann" in personal.out("doctor", status=None)


def test_a_stopped_coordinator_is_named_for_the_user_and_the_agent(pool, shared):
    assert findings(shared)["sandbox"]["health"] == "ok"
    pool.coordinator.stop()
    found = findings(shared, status=1)
    for check in "pool", "agent":
        assert found[check]["health"] == "broken" and f"127.0.0.1:{pool.port}" in found[check]["finding"]
        assert "coordinator" in found[check]["fix"]


@pytest.mark.parametrize("hidden, check, health, fix", [("/sys/fs/cgroup", "cgroups", "broken", "unified"),
                                                        ("/sys/kernel/btf", "bpf", "weak", "BTF")])
def test_what_the_kernel_lacks_is_named(pool, hidden, check, health, fix):
    require_root()
    user = pool.add_user("ann")
    hide = f"mount -t tmpfs none {hidden} && mount -t tmpfs none /run"
    user.prefix = ["unshare", "--mount", "sh", "-c", f'{hide} && exec "$@"', "sh"]
    found = findings(user)[check]
    assert found["health"] == health and fix in found["fix"]
