"""Files on their way to tasks and back."""

import gzip
import hashlib
import os
import random

import pytest

MIB = 1 << 20


def write(user, files):
    for name, content in files.items():
        path = user.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


def seen(user, *words):
    """The files that a task with these arguments finds."""
    line = "find -type f -printf '%P\\n'; : " + words[-1]
    return set(user.out("run", "--hide-rest", *words[:-1], line, ":::", "y2").split())


def test_gzip_brings_back_what_it_makes_at_home(remote):
    contents = {name: random.Random(size).randbytes(size) for name, size in
                [("empty", 0), ("two words", 100), ("new\nline", 70000), ("\udcff", 900000), ("-dash", 5)]}
    (remote.work / "data").mkdir()
    for name, content in contents.items():
        (remote.work / "data" / name).write_bytes(content)
        os.utime(remote.work / "data" / name, (1e9, 1e9))

    err = remote.err("run", "gzip", "-k", "{}", ":::", *(f"data/{name}" for name in contents))
    assert "shipped 5 files" in err
    for name, content in contents.items():
        packed = remote.work / "data" / f"{name}.gz"
        assert gzip.decompress(packed.read_bytes()) == content
        assert packed.stat().st_mtime == 1e9
    assert len(list((remote.work / "data").iterdir())) == 10


def test_what_the_command_names_is_shipped_and_nothing_else(shared):
    write(shared, dict.fromkeys(["ref.fa", "ref.fa.alt", "ref.fasta", "idx.1", "idx.2", "dir/a", "dir/sub/b",
                                 "dir/.secret", ".env", "other", "x.csv", "y2-end.csv"], "."))
    assert seen(shared, "ref.fa") == {"ref.fa", "ref.fa.alt"}
    assert seen(shared, "--index=idx") == {"idx.1", "idx.2"}
    assert seen(shared, "dir") == {"dir/a", "dir/sub/b"}
    assert seen(shared, f"{shared.work}/other ./dir/../dir/a") == {"other", "dir/a"}
    assert seen(shared, "*.csv") == {"x.csv", "y2-end.csv"}
    assert seen(shared, "{}-end.csv") == {"y2-end.csv"}
    assert seen(shared, ". .env nothing") == set()
    assert seen(shared, "--in", ".env", "--in", "dir", "-") == {".env", "dir/a", "dir/sub/b", "dir/.secret"}
    assert shared.out("run", "sh", "-c", ":::", "cat other") == "."
    assert "dir/.secret stays at home" in shared.err("run", "ls", ":::", "dir")
    assert "cannot read missing" in shared.err("run", "--in", "missing", "true", ":::", "x", status=2)


def test_each_task_sees_only_its_own_inputs(remote):
    write(remote, {f"{a}{b}": a + b for a in "pq" for b in "12"} | {"common": ""})
    out = remote.out("run", "--hide-rest", "-k", "-j", "1", "cat common {1}{2}; echo :$(ls)",
                     ":::", "p", "q", ":::", "1", "2")
    assert out.split("\n")[:-1] == [f"{n}:common {n}" for n in ("p1", "p2", "q1", "q2")]


def test_scripts_modes_and_output_folders_survive(remote):
    write(remote, {"make": 'mkdir -p out/$1/deep empty; echo $1 > out/$1/deep/f; chmod 750 out/$1/deep/f'})
    (remote.work / "make").chmod(0o755)
    (remote.work / "logs").mkdir()
    remote.call("run", "./make {} && echo ok > logs/{}.txt", ":::", "a", "b")
    for name in "ab":
        assert (remote.work / f"out/{name}/deep/f").stat().st_mode & 0o777 == 0o750
        assert (remote.work / f"logs/{name}.txt").read_text() == "ok\n"
    assert (remote.work / "empty").is_dir()


def test_a_replaced_file_is_kept_and_a_deletion_never_comes_back(shared):
    write(shared, {"edited": "old", "deleted": "stays"})
    err = shared.err("run", "echo new > edited; rm {}", ":::", "deleted")
    assert (shared.work / "edited").read_text() == "new\n"
    assert (shared.work / "deleted").read_text() == "stays"
    [kept] = shared.home.glob("jobs/*/*/replaced/edited")
    assert kept.read_text() == "old" and str(kept.parent) in err


def test_an_input_that_one_task_spoils_is_whole_for_the_next(remote):
    write(remote, {"input": "whole\n"})
    assert remote.out("run", "-j", "1", "cat input; rm input # {}", ":::", "1", "2", "3") == "whole\n" * 3


def test_an_edit_that_restores_the_time_is_still_an_edit(shared):
    write(shared, {"input": "AAAA"})
    shared.call("run", "sleep 0.05; touch -r input /tmp/t; printf {} 1<> input; touch -r /tmp/t input", ":::", "B")
    assert (shared.work / "input").read_text() == "BAAA"


def test_a_clash_keeps_every_version_and_fails_the_job(shared):
    err = shared.err("run", "-k", "echo {} > same; echo equal > agreed", ":::", "a", "b", "c", status=1)
    assert "both wrote same" in err and "agreed" not in err
    assert {p.name: p.read_text() for p in shared.work.iterdir()} == {
        "same": "a\n", "same.task-2": "b\n", "same.task-3": "c\n", "agreed": "equal\n"}
    shared.call("wait", "last", status=1)
    assert shared.json("status", "last")["state"] == "failed"


def test_nothing_lands_through_a_link_or_outside(shared):
    outside = shared.work.parent / "outside"
    outside.mkdir()
    (shared.work / "way").symlink_to(outside)
    err = shared.err("run", "echo x > way/f; ln -s /etc/passwd out; ln -s ../up up; ln -s f {}", ":::", "inside",
                     status=1)
    assert not list(outside.iterdir())
    assert sorted(p.name for p in shared.work.iterdir()) == ["inside", "way"]
    assert "diverted" in err and "leads outside" in err
    assert [p.read_text() for p in shared.home.glob("jobs/*/*/diverted/way/*")] == ["x\n"]


@pytest.mark.parametrize("size", [9 * MIB + 1, 130 * MIB + 1])
def test_a_large_input_is_an_ordinary_file_sent_once_and_never_spoiled(shared, size):
    content = random.Random(1).randbytes(size)
    (shared.work / "big").write_bytes(content)
    (shared.work / "big").chmod(0o640)
    line = f"1 640 {hashlib.sha256(content).hexdigest()}\n"
    look = "echo $(stat -c '%h %a' big) $(sha256sum < big | cut -c -64)"

    assert shared.out("run", "-j", "1", look + "; echo {} >> big; rm big", ":::", "1", "2") == line * 2
    result = shared.call("run", look + "; cp big {}", ":::", "copy")
    assert result.stdout.decode() == line and b"shipped 0 bytes" in result.stderr
    assert (shared.work / "copy").read_bytes() == content


def test_a_cached_file_that_rotted_while_the_agent_was_off_is_fetched_again(pool, shared):
    write(shared, {"input": "right"})
    shared.call("run", "cat", ":::", "input")
    pool.agents[0].stop()
    [cached] = pool.agents[0].state.glob("worker/cache/*/*")
    cached.write_text("wrong")
    pool.agents[0].start()
    assert shared.out("run", "cat", ":::", "input") == "right"


def test_thousands_of_small_files_go_out_and_come_back(shared):
    write(shared, {f"in/{n % 7}/{n}": str(n) for n in range(3000)})
    shared.call("run", "cp", "-r", "in", "{}", ":::", "out")
    assert {p.name: p.read_text() for p in shared.work.glob("out/*/*")} == {str(n): str(n) for n in range(3000)}


def test_wait_can_deliver_elsewhere(shared):
    job = shared.detach("echo {} > {}.txt", ":::", "a")
    assert "no folder here" in shared.err("wait", job, "--into", "there", status=2)
    (shared.work / "there").mkdir()
    shared.call("wait", job, "--into", "there")
    assert [p.name for p in shared.work.rglob("*.txt")] == ["a.txt"] and (shared.work / "there/a.txt").exists()


def test_small_files_travel_in_packs_of_which_a_change_renews_few(pool, remote):
    chance = random.Random(1)
    contents = {f"{n}.dat": chance.randbytes(chance.choice([0, 1, 100, 1000, 16383, 16384]) if n % 50 == 0 else 300)
                for n in range(3000)}
    (remote.work / "in").mkdir()
    for name, content in contents.items():
        (remote.work / "in" / name).write_bytes(content)

    def count_cached():
        return len(list((pool.agents[0].state / "worker" / "cache").glob("*/*")))

    remote.call("run", "cp", "-r", "in", "{}", ":::", "first")
    assert {path.name: path.read_bytes() for path in (remote.work / "first").iterdir()} == contents
    before = count_cached()
    assert 0 < before < 100

    (remote.work / "in" / "1501.dat").write_bytes(b"changed")
    (remote.work / "in" / "17.dat").unlink()
    assert remote.out("run", "cat in/{}; ls in | wc -l", ":::", "1501.dat") == "changed2999\n"
    assert before < count_cached() <= before + 8
