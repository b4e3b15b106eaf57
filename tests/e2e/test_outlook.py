"""What an agent tells the pool about its room, its link and its coming week."""

import pytest
from conftest import require_root
from harness import wait_for

pytestmark = pytest.mark.alone


def told(user, key):
    return wait_for(lambda: user.json("agents")[0].get(key), key)


def test_an_agent_tells_its_room_at_once_and_its_link_after_a_large_file(remote, pool):
    admin = pool.add_user("root", role="admin")
    agent = admin.json("agents")[0]
    assert 0 < agent["free_memory_bytes"] <= agent["memory_bytes"] and agent["free_disk_bytes"] > 0

    (remote.work / "small").write_bytes(bytes(1000))
    (remote.work / "large").write_bytes(bytes(5 << 20))
    remote.call("run", "wc", "-c", ":::", "small")
    assert "link_bytes_per_s" not in admin.json("agents")[0]
    remote.call("run", "wc", "-c", ":::", "large")
    assert told(admin, "link_bytes_per_s") > 1000


def test_an_agent_with_no_owner_forecasts_a_free_day_from_the_start(remote, pool):
    assert told(pool.add_user("root", role="admin"), "free_next_day") == 1


def test_a_dedicated_agent_forecasts_its_hours(pool):
    require_root()
    pool.add_agent("--dedicated", "--cores", "1", "--hours", "06:00-12:00")
    # Daylight saving can add or drop an hour.
    assert 0.2 < told(pool.add_user("root", role="admin"), "free_next_day") < 0.3
