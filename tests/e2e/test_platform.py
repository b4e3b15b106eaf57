"""What a job needs of a machine, and the refusal of one that no machine could run."""

import platform
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the extensions named here are x86's")
WITHOUT_SSE4_2 = ["env", "GLIBC_TUNABLES=glibc.cpu.hwcaps=-SSE4_2"]


def build(user, name, source, *options):
    subprocess.run(["gcc", "-o", name, "-x", "c", "-", "-x", "none", *options], input=source.encode(),
                   cwd=user.work, check=True)


def make_foreign(user, name):
    shutil.copy("/usr/bin/true", user.work / name)
    with open(user.work / name, "r+b") as program:
        program.seek(18)
        program.write(b"\xb7\0")  # e_machine: aarch64


def refusal(user, *words, **options):
    return user.err("run", "--detach", *words, status=2, **options)


def test_a_foreign_program_is_refused_wherever_it_stands_as_one(personal):
    make_foreign(personal, "arm")
    for words in (["./arm"], ["timeout", "5", "./arm"], ["echo {} | X=1 ./arm > out"], ["bash", "-c", "./arm"], ["{}"]):
        told = refusal(personal, *words, ":::", "./arm")
        assert "needs aarch64" in told and "the nearest, x86" in told, words
    assert "lacks aarch64" in refusal(personal, "./{}", stdin=b"arm\n")
    assert personal.json("jobs") == []


def test_a_foreign_program_that_is_only_data_or_one_choice_restricts_nothing(personal):
    make_foreign(personal, "arm")
    (personal.work / "pick.sh").write_text("case $(uname -m) in aarch64) ./arm;; *) echo native;; esac\n")
    assert personal.out("run", "wc", "-c", ":::", "./arm").endswith(" ./arm\n")
    assert personal.out("run", "echo 2>&1 {} 'x; ./arm' $(true) ./arm", ":::", "./arm") == "./arm x; ./arm ./arm\n"
    assert personal.out("run", "--in", "arm", "bash", "pick.sh", ":::", "x") == "native\n"
    assert personal.out("run", "./arm 2>/dev/null || echo {}", ":::", "x") == "x\n"


def test_a_shipped_library_adds_the_glibc_that_it_needs(personal):
    (personal.work / "versions").write_text("GLIBC_2.99 { novel; };")
    (personal.work / "lib").mkdir()
    build(personal, "libm.so.6", "void novel(void) {}", "-shared", "-Wl,--version-script=versions")
    build(personal, "lib/libuse.so", "void novel(void); void use(void) { novel(); }", "-shared", "libm.so.6")
    build(personal, "sim", "void use(void); int main(void) { use(); }", "-Llib", "-luse", "-Wl,-rpath-link,.")
    assert "lacks glibc 2.99" in refusal(personal, "--in", "lib", "./sim", ":::", "x")
    personal.call("run", "--in", "lib", "ls", ":::", "sim")


def test_a_level_that_a_program_records_counts_also_through_a_script(pool):
    pool.add_agent("--cores", "1", personal_for="ann", prefix=WITHOUT_SSE4_2)
    ann = pool.add_user("ann")
    build(ann, "sim", "int main(void) {}", "-Wl,-z,x86-64-v2")
    (ann.work / "go").write_text("#!/bin/sh\n# It's short.\nexec ./sim \"$@\"\n")
    (ann.work / "go").chmod(0o755)
    assert "lacks x86-64-v2" in refusal(ann, "./sim", ":::", "x")
    assert "lacks x86-64-v2" in refusal(ann, "--in", "sim", "./go", ":::", "x")
    features = ann.json("agents")[0]["features"]
    assert "x86_64" in features and "sse4_1" in features and not {"sse4_2", "x86-64-v2", "x86-64-v3"} & set(features)


def test_all_needs_must_meet_on_one_machine_that_the_user_may_use_even_if_it_is_off(pool):
    ann = pool.add_user("ann", role="admin")
    pool.add_agent("--cores", "16", personal_for="bob")
    ann.detach("--cores", "99", "true", ":::", "x")
    pool.add_agent("--cores", "8", personal_for="ann", prefix=WITHOUT_SSE4_2)
    pool.add_agent("--cores", "2", personal_for="ann")
    for agent in pool.agents:
        agent.stop()
    pool.kill_and_restart(pool.coordinator)

    assert "needs 9 cores, and the largest machine offers 8" in refusal(ann, "--cores", "9", "true", ":::", "x")
    assert "machine with sse4_2 offers 2" in refusal(ann, "--cores", "8", "--cpu", "SSE4.2", "true", ":::", "x")
    assert "machine with 8 cores offers" in refusal(ann, "--cores", "8", "--mem", "900T", "true", ":::", "x")
    ann.detach("--cores", "8", "true", ":::", "x")
    ann.detach("--cores", "2", "--cpu", "native", "true", ":::", "x")


def test_a_shared_agent_offers_only_the_memory_that_guests_can_have(shared):
    total = shared.json("agents")[0]["memory_bytes"]
    assert "Lower --mem" in refusal(shared, "--mem", f"{total * 95 // 100 >> 20}M", "true", ":::", "x")


def test_cpu_is_checked_with_no_pool_too(embedded):
    assert "avx512f, avx512bw" in refusal(embedded, "--cpu", "avx2,avx9", "true", ":::", "x")
    assert "lacks sve" in refusal(embedded, "--cpu", "sve", "true", ":::", "x")
    assert embedded.out("run", "--cpu", "x86-64", "echo", ":::", "x") == "x\n"


def test_an_illegal_instruction_points_to_cpu(embedded):
    for line in ("ulimit -c 0; kill -ILL $$ # {}", "ulimit -c 0; sh -c 'kill -ILL $$' {}; exit"):
        assert "with --cpu (yours is x86" in embedded.err("run", line, ":::", "x", status=1)
