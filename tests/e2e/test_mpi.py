"""`fallow mpirun`. Where a test needs no messages, its ranks are shell scripts."""

import re
import signal
import subprocess
import time

import pytest
from conftest import require_root
from harness import PATIENCE_S, ROOT, Pool, is_running, wait_for
from network import Network
from test_checkpoints import query

# Each rank saves in a file of its own, both at once, and then waits for this attempt to be lost.
COUNTING = """n=$(cat state/$RANK 2>/dev/null || echo 0)
echo "$n" > started-$RANK
[ "$n" = 2 ] && exit
echo 2 > state/$RANK
exec sleep 7701
"""


@pytest.fixture(scope="module")
def ring(top):
    subprocess.run(["mpicc", "-O1", "-o", top / "ring", ROOT / "bench" / "ring.c"], check=True)
    return top / "ring"


def add_desks(pool, count, cores=1, *options):
    require_root()
    for _ in range(count):
        pool.add_agent("--dedicated", "--mpi", "--cores", str(cores), *options)


@pytest.fixture
def ann(pool):
    """A user of two machines of two cores."""
    add_desks(pool, 2, 2)
    return pool.add_user("ann")


def script(user, text):
    (user.work / "rank.sh").write_text("#!/bin/bash\nRANK=$OMPI_COMM_WORLD_RANK\n" + text)
    (user.work / "rank.sh").chmod(0o755)
    return "./rank.sh"


def count_running(command):
    return int(subprocess.run(["pgrep", "-cfx", command], capture_output=True).stdout)


def plain(user, *words):
    return subprocess.run(["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", *words],
                          cwd=user.work, check=True, capture_output=True, text=True).stdout


def test_the_manuals_lammps_run_prints_the_energies_of_plain_mpirun(pool):
    add_desks(pool, 2)
    ann = pool.add_user("ann")
    example = re.search(r"^```sh\n(.*?)^```$", (ROOT / "docs/mpi.md").read_text(), re.DOTALL | re.MULTILINE)[1]
    result = subprocess.run(["bash", "-c", example], cwd=ann.work, capture_output=True, timeout=PATIENCE_S,
                            env={**ann.env, "PATH": f"{ann.programs}:{ann.env['PATH']}"})
    assert result.returncode == 0, result.stderr
    data = (ann.work / "final.data").read_text()

    def energies(text):
        return re.findall(r"^ +\d+(?: +-?[\d.]+){5} *$", text, re.M)

    assert len(energies(result.stdout.decode())) == 6
    assert energies(result.stdout.decode()) == energies(plain(ann, "-n", "2", "lmp", "-in", "in.melt"))
    assert data == (ann.work / "final.data").read_text()
    assert "2 ranks on 2 machines sent each other" in result.stderr.decode()


def test_the_next_run_keeps_the_traffic_within_sites(programs, folder, ring):
    require_root()
    north, south = ["north1", "north2"], ["south1", "south2"]
    with Network(north, south) as network, \
            Pool(programs, folder, network.addresses["north1"], network.enter["north1"]) as pool:
        for host in north + south:
            pool.add_agent("--dedicated", "--mpi", "--cores", "2", prefix=network.enter[host])
        ann = pool.add_user("ann", prefix=network.enter["south1"])
        runs = [ann.call("mpirun", "-n", "8", ring, "3", rounds, "64") for rounds in ("2", "5")]
        shares = [re.search(rb"(\d+)% of it between machines and (\d+)% between their 2 sites", run.stderr).groups()
                  for run in runs]
        assert int(shares[0][1]) >= 50 and shares[1] == (b"50", b"25")
        assert runs[1].stdout.split()[0].decode() == plain(ann, "-n", "8", ring, "3", "5", "64").split()[0]
        assert b"sites" not in ann.call("mpirun", "-n", "4", ring, "3", "1", "1").stderr, "one site has room for four"


def test_a_table_places_the_ranks(ann):
    (ann.work / "t.csv").write_text("From;To;Bytes\r\n0;3;900\r\n1;2;900\r\n0;1;5\r\n")
    hosts = dict(line.split() for line in
                 ann.out("mpirun", "-n", "4", "--traffic", "t.csv", script(ann, "echo $RANK $HOSTNAME")).splitlines())
    assert hosts["0"] == hosts["3"] != hosts["1"] == hosts["2"]


def test_without_a_pool_the_ranks_run_here(embedded, ring):
    ranks = str(min(int(subprocess.check_output("nproc")), 2))
    assert embedded.out("mpirun", "-n", ranks, ring, "0", "2", "8").split()[0] == \
        plain(embedded, "-n", ranks, ring, "0", "2", "8").split()[0]
    assert "this machine holds" in embedded.err("mpirun", "-n", "4000", ring, status=2)


def test_every_ranks_files_come_home_and_arguments_stay_text(ann):
    text = "a b $(c) {} '\"|"
    program = script(ann, 'mkdir -p out; printf %s "$1 $X" >out/$RANK; cp data same;'
                          'head -c 300000 /dev/zero >big$RANK')
    (ann.work / "data").write_bytes(b"x" * 200000)
    ann.call("mpirun", "-n", "4", "-x", "X=1", "--in", "data", program, text)
    assert [(ann.work / "out" / str(rank)).read_text() for rank in range(4)] == [text + " 1"] * 4
    assert [(ann.work / f"big{rank}").stat().st_size for rank in range(4)] == [300000] * 4
    assert [path.name for path in ann.work.glob("same*")] == ["same"]


def test_two_machines_writing_one_file_fail_the_job_and_lose_nothing(ann):
    assert "ranks on two machines wrote log" in ann.err("mpirun", "-n", "4", script(ann, "echo $RANK >> log"), status=1)
    assert sorted("".join(path.read_text() for path in ann.work.glob("log*")).split()) == list("0123")


def test_equal_appends_clash_too_unless_the_file_stays_behind(ann):
    program = script(ann, "echo hit >> count; touch kept")
    assert "two machines wrote count" in ann.err("mpirun", "-n", "4", program, status=1)
    ann.call("mpirun", "-n", "4", "--hide-rest", "--out", "kept", program)


def test_each_rank_has_its_disk(ann):
    ann.call("mpirun", "-n", "4", "--disk", "20M", script(ann, "head -c 15M /dev/zero > out$RANK"))
    assert [path.stat().st_size for path in ann.work.glob("out?")] == [15 << 20] * 4


def test_a_checkpoint_changes_nothing_for_running_ranks(ann):
    (ann.work / "data").write_text("home\n")
    program = script(ann, "[ $RANK = 3 ] && { echo changed > data; mkdir w; touch state/3; sleep 3; rmdir w; }\n"
                          "[ $RANK != 0 ] || { sleep 2; cat data; ls state; }")
    assert ann.out("mpirun", "-n", "4", "--in", "data", "--checkpoint", "state", program) == "home\n"
    assert not (ann.work / "w").exists()


def test_shared_windows_and_collective_writes_work(ann):
    subprocess.run(["mpicc", "-o", ann.work / "calls", ROOT / "tests/e2e/mpi_calls.c"], check=True)
    ann.call("mpirun", "-n", "4", "--mca", "coll_base_verbose", "0", "./calls", "all")
    assert (ann.work / "ranks.txt").read_text() == "0123"
    (ann.work / "ranks.txt").unlink()
    ann.call("mpirun", "-n", "4", "./calls", "each", status=1)


@pytest.mark.parametrize("rank", [0, 3])
def test_a_failure_of_any_rank_is_the_jobs(ann, rank):
    (ann.work / "secret").write_text("stays at home")
    ann.call("mpirun", "-n", "4", script(ann, f"[ $RANK = {rank} ] && exit 7; sleep 7702"), status=7)
    assert "--in secret" in ann.err("mpirun", "-n", "4", script(ann, f"[ $RANK != {rank} ] || cat sec''ret"), status=1)
    assert "memory limit" in ann.err("mpirun", "-n", "4", "--mem", "100M",
                                     script(ann, f"[ $RANK != {rank} ] || tail /dev/zero"), status=1)
    wait_for(lambda: not is_running("sleep 7702"))


def test_ranks_reach_each_other_and_nothing_else(ann, pool):
    program = script(ann, f"""for host in 127.0.0.1 cell1 cell2; do
    (: </dev/tcp/$host/{pool.port}) 2>&1 | grep -q refused || echo "$host does not refuse"
done
(: </dev/tcp/192.0.2.1/80) 2>&1 | grep -q unreachable || echo "there is a route"
tail -n +3 /proc/net/dev | cut -d: -f1 | grep -vwE 'lo|gang|sit0|tunl0' || true
""")
    assert ann.out("mpirun", "-n", "4", program) == ""


@pytest.mark.parametrize("lost", [0, 1])
def test_a_lost_machine_restarts_all_ranks_from_their_checkpoint(pool, lost):
    add_desks(pool, 2)
    ann = pool.add_user("ann")
    job = ann.out("mpirun", "-n", "2", "--detach", "--checkpoint", "state", "--checkpoint-every", "1",
                  script(ann, COUNTING)).strip()
    wait_for(lambda: query(pool, "SELECT hash FROM checkpoint"))
    add_desks(pool, 1)
    pool.agents[lost].stop(signal.SIGKILL)
    ann.call("wait", job)
    assert [(ann.work / f"started-{rank}").read_text() for rank in range(2)] == ["2\n"] * 2
    assert not (ann.work / "state").exists()
    wait_for(lambda: not is_running("sleep 7701"))


def test_ranks_start_together_outlive_a_coordinator_and_end_with_their_job(ann, pool):
    other = ann.detach("sleep", ":::", "7703")
    wait_for(lambda: is_running("sleep 7703"))
    job = ann.out("mpirun", "-n", "4", "--detach", "sleep", "7704").strip()
    wait_for(lambda: "all its ranks start at once" in ann.out("why", job))
    assert not is_running("sleep 7704")
    ann.call("cancel", other)
    wait_for(lambda: count_running("sleep 7704") == 4)
    pids = subprocess.check_output(["pgrep", "-fx", "sleep 7704"])

    pool.kill_and_restart(pool.coordinator)
    wait_for(lambda: ann.json("status", job)["running"] == 1)
    time.sleep(3)
    assert subprocess.check_output(["pgrep", "-fx", "sleep 7704"]) == pids
    ann.call("cancel", job)
    wait_for(lambda: not is_running("sleep 7704"))


def test_what_cannot_work_is_named_before_anything_starts(pool):
    require_root()
    pool.add_agent("--dedicated", "--cores", "2")
    ann = pool.add_user("ann")
    assert "forbids MPI" in ann.err("mpirun", "-n", "1", "true", status=2)
    pool.add_agent("--dedicated", "--mpi", prefix=[
        "unshare", "--mount", "sh", "-c", 'mount --bind /dev/null /usr/bin/orted && exec "$@"', "sh"])
    assert "Open MPI is missing on every machine" in ann.err("mpirun", "-n", "1", "true", status=2)
    add_desks(pool, 1, 2)
    assert "machines with MPI hold 2 at most" in ann.err("mpirun", "-n", "3", "true", status=2)
    assert "hold 1 at most" in ann.err("mpirun", "-n", "2", "--cores", "2", "true", status=2)
    assert "Open MPI is missing" in ann.err("mpirun", "-n", "1", "/bin/true", env={**ann.env, "PATH": "/"}, status=2)
    for rows, cause in ("0,x,1", 'line 2: "x" under to is not a rank'), ("0,2,1", "names rank 2"):
        (ann.work / "t.csv").write_text(f"from,to,bytes\n{rows}\n")
        assert cause in ann.err("mpirun", "-n", "2", "--traffic", "t.csv", "true", status=2)
    assert "needs a number of ranks" in ann.err("mpirun", "true", status=2)
    assert ann.json("jobs") == []


@pytest.mark.alone
def test_an_owner_comes_first(ann):
    job = ann.out("mpirun", "-n", "4", "--detach", "sleep", "7705").strip()
    wait_for(lambda: count_running("sleep 7705") == 4)
    ann.call("pause")
    wait_for(lambda: not is_running("sleep 7705"))
    ann.call("resume")
    wait_for(lambda: count_running("sleep 7705") == 4)
    assert ann.json("status", job)["failed"] == 0
