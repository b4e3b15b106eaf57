"""Task costs: `fallow estimate` on logs, and what the coordinator learns from live jobs."""

import contextlib
import math
import os
import sqlite3
import struct
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import ROOT, User, wait_for

SQUARES = b"n,seconds\n10,1\n20,4\n40,16\n400,\n"
LOGS = Path(os.environ.get("FALLOW_RUNTIME_LOGS", ROOT.parent / "shared" / "data" / "runtimes"))
# Sleeps for (n / 10)^2 hundredths of a second.
NAP = "ms=$(({} * {} / 10)); sleep ${ms}e-3; echo {}"


@pytest.fixture
def reader(programs, folder):
    return User(programs, folder / "ann")


def rows_of(reader, log, *options):
    header, *lines = reader.out("estimate", "--log", "-", "--csv", *options, stdin=log).splitlines()
    assert header == "predicted,low,high"
    return [[float(cell) for cell in line.split(",") if cell] for line in lines]


def test_each_row_is_predicted_from_those_before_it(reader):
    rows = rows_of(reader, SQUARES)
    assert rows[0] == [] and rows[1][0] == 1
    predicted, low, high = rows[3]
    assert predicted == pytest.approx(1600, rel=0.01) and low < predicted < high
    assert rows_of(reader, SQUARES.replace(b"400,", b"400,7")) == rows
    assert rows_of(reader, SQUARES, "--method", "knn")[3][0] < 16
    assert "Run 4 should take 26m" in reader.out("estimate", "--log", "-", stdin=SQUARES)


def test_a_log_from_a_spreadsheet_reads_like_a_clean_one(reader):
    saved = "\ufeffMy runs\r\nSeconds;n\r\n1,0;10\r\n\r\n4s; 20\r\n16;40\r\nNA;400\r\n"
    assert rows_of(reader, saved.encode()) == rows_of(reader, SQUARES)


@pytest.mark.parametrize("log", [
    *(SQUARES.replace(b"\n", b"\n" + units + b"\n", 1) for units in (b"-,-", b"MB,", b"items,s", b"1,[sec]", b",(s)")),
    b"```csv\n" + SQUARES + b"```\n",
    b"~~~\n" + SQUARES + b"~~~\n",
    b"| n | seconds |\n|--:|:--|\n| 10 | 1 |\n| 20 | 4 |\n| 40 | 16 |\n| 400 | |\n",
    b" n  | seconds\n----+--------\n 10 | 1\n 20 | 4\n 40 | 16\n400 |\n",
    SQUARES.replace(b"40,16", b"n,seconds\n40,16"),
    SQUARES.replace(b"40,16", b"# rebuilt, with -O2, on Monday\n40,16"),
])
def test_what_only_dresses_a_table_is_no_run(reader, log):
    assert rows_of(reader, log) == rows_of(reader, SQUARES)


@pytest.mark.parametrize("log", [
    b"name,seconds\nnew,\nold,2\nnewer,\n",
    b"name,n,seconds\nold,,\nold,1,2\nold,,\n",
    b"n,seconds\n1,\n2,2\nNA,NA\n",
    b"seconds\nNA\n2\n-\n",
])
def test_a_run_that_says_little_is_still_a_run(reader, log):
    assert [row[:1] for row in rows_of(reader, log)] == [[], [], [2]]


def test_a_word_among_numbers_is_mentioned(reader):
    said = reader.err("estimate", "--log", "-", stdin=SQUARES.replace(b"20,", b"ca. \x1b20,"))
    assert 'line 3: n is "ca. \\x1b20" among numbers' in said
    assert reader.err("estimate", "--log", "-", stdin=SQUARES) == ""


@pytest.mark.parametrize("log, message", [
    (b"", "line 1: the file is empty"),
    (b"n,time\n1,2\n", "no header that names seconds"),
    (b"n,seconds\n1,2\n2,-3\n", "line 3: seconds is -3, which is negative"),
    (b"n,seconds\n1,so\x1bon\n", 'line 2: seconds is "so\\x1bon"'),
    (b'n,seconds\n"1,234",2\n', 'line 2: "1,234" seems to have thousands separators'),
    (b"n,seconds\n1,2\n2,4\nTotal,6\n", 'line 4: "Total" looks like a summary'),
    (b"n,seconds\nitems,ms\n1,2\n", 'line 2: seconds is "ms"'),
    (b"name,n,seconds\na,1,2\nExported on Monday\n", 'line 3: "Exported on Monday" looks like a remark'),
    (b"n;seconds\n1 234 567;2\n", "thousands separators"),
])
def test_a_bad_log_is_refused_with_its_line_and_cause(reader, log, message):
    assert message in reader.err("estimate", "--log", "-", stdin=log, status=2)


def test_a_logs_name_stays_text(reader):
    name = "<b>&\x1b[31m.csv"
    (reader.work / name).write_bytes(SQUARES)
    assert "\x1b" not in reader.out("estimate", "--log", name, "--svg", "plot.svg")
    assert "\x1b" not in reader.out("estimate", "--log", ".", "--score")
    picture = ElementTree.parse(reader.work / "plot.svg")
    assert len(picture.findall(".//{*}circle")) == 2
    assert picture.find(".//{*}text").text == "<b>&\\x1b[31m.csv"


def test_score_compares_all_methods_on_a_folder(reader):
    (reader.work / "a.csv").write_bytes(SQUARES)
    scores = {each["method"]: each["log_error"] for each in reader.json("estimate", "--log", ".", "--score")}
    assert scores["law"] < scores["knn"] < scores["mean"]


@pytest.mark.skipif(not LOGS.exists(), reason="the real run-time logs are absent")
def test_real_logs_are_predicted_better_than_by_knn(reader):
    scores = reader.json("estimate", "--log", LOGS.resolve(), "--score")
    law, knn = ([each for each in scores if each["method"] == method] for method in ("law", "knn"))
    assert sum(ours["log_error"] / theirs["log_error"] for ours, theirs in zip(law, knn)) / len(law) < 0.9
    assert all(0.75 <= each["coverage"] <= 0.85 for each in law)


@pytest.fixture
def one_core(pool):
    pool.add_agent("--cores", "1", personal_for="ann")
    return pool.add_user("ann")


def count_programs(pool):
    with contextlib.closing(sqlite3.connect(pool.coordinator.state / "pool.db")) as database:
        return database.execute("SELECT count(*) FROM program").fetchone()[0]


def last_cost_s(pool):
    """A stored model ends with its latest sample's log cost, error and serial."""
    with contextlib.closing(sqlite3.connect(pool.coordinator.state / "pool.db")) as database:
        model, = wait_for(lambda: database.execute("SELECT model FROM program").fetchone())
    return math.exp(struct.unpack("ffI", model[-12:])[0])


SPIN = """
import sys, threading, time, zlib
block = bytes(1 << 22)
def spin():
    while time.process_time() < 0.5:
        zlib.crc32(block)
for _ in range(int(sys.argv[1])):
    threading.Thread(target=spin).start()
"""


@pytest.mark.parametrize("line, cores, alone_s", [
    ("/usr/bin/python3 spin.py 1 {} | cat", 1, 0.5),
    ("/usr/bin/python3 spin.py 3 {}", 1, 0.5),
    ("/usr/bin/python3 spin.py 3 {}", 3, 0.5 / 3),
    ("sleep 2; : {}", 1, 2),
])
@pytest.mark.alone
def test_a_task_is_not_charged_for_sharing_its_core(pool, line, cores, alone_s):
    """Four tasks at once on one processor: those that compute take two seconds."""
    one_processor = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    pool.add_agent("--cores", str(4 * cores), personal_for="ann", prefix=one_processor)
    ann = pool.add_user("ann")
    (ann.work / "spin.py").write_text(SPIN)
    ann.call("run", "--cores", str(cores), line, ":::", *"abcd")
    ratio = last_cost_s(pool) / ann.json("agents")[0]["index"] / alone_s
    print(f"costed at {ratio:.2f} of its time alone")
    assert 0.5 < ratio < (2.5 if alone_s < 2 else math.inf)


@pytest.mark.alone
def test_a_sweep_turns_to_its_heaviest_tasks_once_it_has_learned(one_core):
    order = one_core.out("run", NAP, ":::", *map(str, range(20, 65, 5))).split()
    assert order[-3:] == sorted(order[-3:], reverse=True)


@pytest.mark.alone
def test_a_live_sweep_is_remembered_across_jobs_and_restarts(pool, one_core):
    one_core.call("run", NAP, ":::", "30", "45", "60", "90", "120")
    wait_for(lambda: count_programs(pool) == 1)
    pool.kill_and_restart(pool.coordinator)
    job = one_core.detach(NAP, ":::", "500")
    left_s = wait_for(lambda: one_core.json("status", job)["seconds_left"])
    print(f"25 s of work: {left_s:.2f} s left")
    assert left_s == pytest.approx(25, rel=0.2)
    one_core.call("cancel", job)
    assert one_core.out("run", NAP, ":::", "10", "30", "20").split() == ["30", "20", "10"]


def test_stated_costs_set_the_order_and_the_time_left(one_core):
    assert one_core.out("run", "--cost", "2", "echo {1}", ":::", *"abc", ":::+", "5", "1m", "9").split() == [*"bca"]
    index = one_core.json("agents")[0]["index"]
    job = one_core.detach("--cost", "1", "sleep", ":::", "1000", "3000")
    assert wait_for(lambda: one_core.json("status", job)["seconds_left"]) == pytest.approx(4000 / index, rel=0.05)
    one_core.call("cancel", job)


def test_a_wrong_cost_column_is_refused(one_core):
    assert "each has 1" in one_core.err("run", "--cost", "2", "echo", ":::", "1", status=2)
    assert 'value 2 of the --cost column is "x"' in one_core.err("run", "--cost", "1", "echo", ":::", "1", "x",
                                                                 status=2)
