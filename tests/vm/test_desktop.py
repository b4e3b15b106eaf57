"""Guards that need the memory and pids controllers, pressure figures, bpffs or logind. Run by scripts/vm."""

import json
import time

import pytest
from desktop import MANAGER, output_of, service, session, spinner
from harness import is_running
from test_kernel import CGROUPS, SLICE, field, guest_share, start_guests, wait_quietly_for

MIB = 1 << 20


def holding(size_mib):
    return f"import time; memory = b'x' * {size_mib * MIB}; time.sleep(900)"


def growing(size_mib):
    """Slowly: an owner who takes the whole reserve between two of the agent's looks has guests evicted at once."""
    return (f"import time; memory = [time.sleep(0.1) or b'x' * {5 * MIB} for _ in range({size_mib // 5})]; "
            "time.sleep(900)")


def held_bytes(unit):
    """With swap: while the guest is being pushed out, the kernel may swap some of the owner's pages too."""
    cgroup = CGROUPS / "user.slice" / unit
    return sum(int((cgroup / name).read_text()) for name in ("memory.current", "memory.swap.current"))


def reason(user):
    return user.json("here")[0]["reason"]


@pytest.mark.parametrize("line", ["tail /dev/zero", "head -c 60M /dev/zero > /dev/shm/f; tail /dev/zero"])
def test_the_kernel_stops_a_guest_at_its_memory_limit(shared, line):
    result = shared.call("run", "--mem", "64M", f"test {{}} = good || {{ {line}; }}; echo {{}}", ":::", "bad", "good",
                         status=1)
    assert "memory limit of 64.0 MiB" in result.stderr.decode() and result.stdout == b"good\n"


def test_a_hog_that_asks_for_nothing_meets_its_own_limit_before_the_machines(shared):
    assert "ask for more with --mem" in shared.err("run", "tail /dev/zero # {}", ":::", "x", status=1)


def test_cells_have_the_kernels_limits_and_the_slice_the_lowest_io_weight(shared):
    cell = start_guests(shared, 1).parent
    assert (cell / "pids.max").read_text() == "1280\n"
    assert (SLICE / "io.weight").read_text() == "default 1\n"
    assert int((cell / "memory.max").read_text()) < int((cell.parent / "memory.max").read_text()) < 1400 * MIB


def test_guests_are_reclaimed_and_then_evicted_when_the_owner_needs_the_memory(shared):
    job = shared.detach("python3", "-c", "{}", ":::", holding(600))
    wait_quietly_for(lambda: field(SLICE / "memory.stat", "anon") > 600 * MIB, "the guest's memory")
    swapped = field(SLICE / "memory.stat", "pgsteal")

    with service("--slice=user.slice", "python3", "-c", growing(1000)) as owner:
        wait_quietly_for(lambda: reason(shared) == "short_of_memory", "the eviction")
        wait_quietly_for(lambda: held_bytes(owner) > 1000 * MIB, "the owner's memory")
        assert field(SLICE / "memory.stat", "pgsteal") > swapped
    assert shared.json("status", job)["failed"] == 0


def test_a_session_in_use_lengthens_the_wait_until_it_is_locked(pool):
    pool.add_agent()
    user = pool.add_user("ann")
    start_guests(user, 1)
    with session() as owner:
        with spinner(1):
            wait_quietly_for(lambda: reason(user) == "owner_present", "the visit")
        time.sleep(12)
        assert guest_share() < 0.001
        owner.set_locked(True)
        wait_quietly_for(lambda: guest_share() > 0.2, "the thaw")


def test_keep_awake_holds_off_only_idle_sleep_and_only_while_lending(pool):
    def inhibitors():
        return output_of(*MANAGER, "ListInhibitors")

    pool.add_agent("--keep-awake")
    user = pool.add_user("ann")
    wait_quietly_for(lambda: '"idle" "fallow"' in inhibitors(), "the inhibitor")
    assert "sleep" not in inhibitors()
    user.call("pause")
    wait_quietly_for(lambda: "fallow" not in inhibitors(), "its release")


def test_bpftool_prints_the_pinned_map_by_field_name(pool, shared):
    entries = json.loads(output_of("bpftool", "map", "dump", "pinned", "/sys/fs/bpf/fallow/agent-0/cpus"))
    assert len(entries) == 2 and all(entry["value"]["owner_ns"] > 0 for entry in entries)
    assert entries[0]["value"]["running"].startswith("PROBE_")


def test_a_fork_bomb_is_stopped(shared):
    line = "perl -e 'fork while 1' # {}"
    assert "processes and threads" in shared.err("run", line, ":::", "x", status=1)
    assert not is_running("perl -e fork while 1")
