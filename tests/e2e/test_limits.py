"""Guests that run away: each is stopped, its researcher is told, and the task beside it is untouched."""

import pytest
from harness import is_running

RUNAWAYS = {
    "forks": ("f() { f & f & sleep 7571; }; f 2>/dev/null", "processes and threads; ask for more with --cores"),
    "memory": ("python3 -c 'import time; x = [b\"x\" * 9999999 for _ in range(60)]; time.sleep(600)'",
               "memory limit of 100.0 MiB; ask for more with --mem"),
    "one file": ("cat /dev/zero > /tmp/f", "disk limit of 30.0 MiB; ask for more with --disk"),
    "many files": ("for n in $(seq 100); do head -c 1M /dev/zero > $n; done; sleep 7571", "disk limit"),
    "deleted files": ("for n in 3 4 5 6; do eval \"exec $n>f\"; rm f; head -c 20M /dev/zero >&$n; done; sleep 7571",
                      "disk limit"),
    "a writer that ignores signals": ("python3 -c 'f = open(\"f\", \"w\")\nwhile True: f.write(\"x\" * 9999)'",
                                      "disk limit"),
    "pipes": ("seq 20000 | xargs mkfifo; sleep 7571", "disk limit"),
    "sparse files": ("truncate -s 20M 1 2 3 4", "disk limit"),
    "output": ("yes", "output limit of 30.0 MiB; ask for more with --disk"),
}


@pytest.mark.parametrize("kind", RUNAWAYS)
def test_a_runaway_is_stopped_and_told_how_to_ask_for_more(shared, kind):
    line, told = RUNAWAYS[kind]
    memory = "100M" if kind == "memory" else "1G"
    line = f"if test {{}} = bad; then {line}; else echo {{}}; fi"
    result = shared.call("run", "--mem", memory, "--disk", "30M", line, ":::", "bad", "good", "fine", status=1)
    assert told in result.stderr.decode()
    assert sorted(result.stdout.split()) == [b"fine", b"good"]
    assert not list(shared.work.iterdir()) and not is_running("sleep 7571")


def test_asking_for_more_helps(shared):
    line = "head -c 40M /dev/zero > /tmp/f; python3 -c 'import time; x = b\"x\" * 150000000; time.sleep(0.5)'; echo {}"
    assert shared.out("run", "--mem", "400M", "--disk", "60M", line, ":::", "fits") == "fits\n"


def test_shared_memory_is_not_held_against_the_disk(shared):
    line = "head -c 40M /dev/zero > /dev/shm/f; exec 3</dev/shm/f; rm /dev/shm/f; head -c 5M /dev/zero > /tmp/f"
    shared.call("run", "--disk", "8M", line + "; sleep 0.5; ionice -c 3 true {}", ":::", "x")


def test_more_than_any_machine_has_is_refused_at_once(shared):
    assert "Lower --mem" in shared.err("run", "--mem", "900T", "true", ":::", "x", status=2)
    assert "Lower --disk" in shared.err("run", "--disk", "900T", "true", ":::", "x", status=2)
