"""`fallow forecast`, on traces and on a live agent."""

import contextlib
import json
import random
import sqlite3
import time
from datetime import datetime, timezone
from xml.etree import ElementTree

import pytest
from conftest import require_root
from harness import ROOT, wait_for

MONDAY = 1799020800
DAY = 86400
NOON = MONDAY + 22 * DAY + 13 * 3600
TRACES = ROOT.parent / "shared" / "data" / "traces"


def office(days=30):
    """Off at night and at weekends, and busy in the morning."""
    for moment in range(MONDAY, MONDAY + days * DAY, 600):
        day, hour = (moment - MONDAY) // DAY % 7, moment % DAY // 3600
        yield moment, "" if day >= 5 or not 8 <= hour < 19 else "0.9" if 9 <= hour < 12 else "0.05"


def spelled(moment, form):
    return datetime.fromtimestamp(moment, timezone.utc).strftime(form)


def clean(rows):
    return "time,load\n" + "".join(f"{moment},{load}\n" for moment, load in rows)


def forecast(user, text, *options):
    (user.work / "trace.csv").write_text(text)
    return user.out("forecast", "--trace", "trace.csv", *options)


def test_a_trace_tells_when_the_office_closes(embedded):
    lines = forecast(embedded, clean(office()), "--at", str(NOON), "--horizon", "8h", "--csv").splitlines()
    rows = [[float(cell) for cell in line.split(",")] for line in lines[1:]]
    assert lines[0] == "time,load,p_off,p_up"
    assert [row[0] for row in rows] == list(range(NOON, NOON + 8 * 3600, 3600))
    assert [round(row[3]) for row in rows] == [1] * 6 + [0] * 2
    assert [round(row[2]) for row in rows] == [0] * 6 + [1] * 2


@pytest.mark.parametrize("method", ["blend", "patterns", "last", "weekly"])
def test_rows_after_the_moment_are_not_seen(embedded, method):
    options = "--at", str(NOON), "--method", method, "--json"
    past = [row for row in office() if row[0] < NOON]
    assert forecast(embedded, clean(office()), *options) == forecast(embedded, clean(past), *options)


def chances_up(user, text, *options):
    return [row["p_up"] for row in json.loads(forecast(user, text, "--json", *options))]


def test_the_rest_of_the_present_slot_is_like_the_present(embedded):
    at = str(NOON + 5 * 3600 + 51 * 60)
    chances = chances_up(embedded, clean(office()), "--at", at, "--horizon", "27m", "--step", "9m")
    assert chances[0] == 1 and chances[2] < 0.1


def test_an_old_outage_is_not_the_present(embedded):
    assert chances_up(embedded, clean(office(20)), "--at", str(NOON), "--horizon", "1h")[0] > 0.9


def test_a_short_daily_outage_ends_staying_up(embedded):
    rows = ((moment, "" if 50400 <= moment % DAY < 50640 else 0) for moment in range(MONDAY, NOON, 60))
    assert [round(chance) for chance in chances_up(embedded, clean(rows), "--horizon", "2h")] == [1, 0]


def test_a_trace_may_change_its_step(embedded):
    moments = [*range(MONDAY, MONDAY + DAY, 60), *range(MONDAY + DAY, MONDAY + 21 * DAY, 3600)]
    assert "from 20d" in forecast(embedded, clean((moment, 0) for moment in moments))


def test_a_wall_time_before_the_clocks_change_has_the_old_offset(embedded):
    rows = [("2027-10-31T01:00+02:00", 0), ("2027-10-31T02:00+02:00", 0), ("2027-10-31T02:00+01:00", "")]
    assert json.loads(forecast(embedded, clean(rows), "--at", "2027-10-31T01:30", "--json"))[0]["time"] == 1824939000


SAVED = {
    "doubled": lambda rows: clean(rows + rows),
    "basic": lambda rows: clean((spelled(moment, "%Y%m%dT%H%M%SZ"), load) for moment, load in rows),
    "digits": lambda rows: clean((spelled(moment, "%Y%m%d%H%M"), load) for moment, load in rows),
    "digits and seconds": lambda rows: clean((spelled(moment, "%Y%m%d%H%M%S"), load) for moment, load in rows),
    "digits and clock": lambda rows: clean((spelled(moment, "%Y%m%d %H:%M"), load) for moment, load in rows),
    "milliseconds": lambda rows: clean((moment * 10**3, load) for moment, load in rows),
    "nanoseconds": lambda rows: clean((moment * 10**9, load) for moment, load in rows),
    "without empty cells": lambda rows: clean(rows).replace(",\n", "\n"),
    "shuffled": lambda rows: clean(random.Random(1).sample(rows, len(rows))),
    "titled": lambda rows: "\ufeffRoom 12\r\n\r\n" + clean(rows).upper().replace("\n", "\r\n") + ",\r\n",
    "iso": lambda rows: clean((spelled(moment, "%Y-%m-%dT%H:%M:%SZ"), load) for moment, load in rows),
    "american": lambda rows: clean((spelled(moment, "%m/%d/%Y %I:%M %p"), load) for moment, load in rows),
    "british": lambda rows: clean((spelled(moment, "%d/%m/%Y %H:%M"), load) for moment, load in rows),
    "german": lambda rows: "Load;Time\n" + "".join(
        f"{load.replace('.', ',')};{spelled(moment, '%d.%m.%Y %H:%M')}\n" for moment, load in rows),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_trace_as_people_save_it_reads_like_a_clean_one(embedded, way):
    assert forecast(embedded, SAVED[way](list(office())), "--csv") == forecast(embedded, clean(office()), "--csv")


@pytest.mark.parametrize("rest", ["18016", "1801612800"])
def test_a_last_row_that_is_cut_short_is_left_out(embedded, rest):
    rows = [row for row in office() if row[0] < NOON]
    whole = forecast(embedded, clean(rows), "--csv")
    assert forecast(embedded, clean(rows) + rest, "--csv") == whole
    message = embedded.err("forecast", "--trace", "trace.csv", status=0)
    assert f"line {len(rows) + 2}: the last row is cut short" in message


@pytest.mark.parametrize("times, end", [
    ([20270102, 20270103], MONDAY),
    ([0, 20270101, 20270102, 20270103], 20270104),
])
def test_eight_digits_are_a_date_unless_the_clock_counts_from_zero(embedded, times, end):
    assert json.loads(forecast(embedded, clean((each, 0) for each in times), "--json"))[0]["time"] == end


@pytest.mark.parametrize("text, words", [
    ("time,load\n1800000000,0.5\n1800000600\n1800001200,0.5\n", ["line 3", "ends before its load"]),
    ("time,load\n1800000000,\n1800000600\n1800001200\n", ["line 3", "ends before its load"]),
    ("time,load\n1800000000\n", ["line 2", "ends before its load"]),
    ("time,load\n20270101,0\n20271301,0\n", ["line 3", "not a time"]),
    ("time,load\n1.80E+09,0\n1.80E+09,1\n", ["line 3", "rounded"]),
    ("time,load\n46391,0\n46391.25,1\n", ["line 2", "count of days"]),
    ("time,load\n1800000000,0.5\n1800000600,35\n", ["line 3", "from 0 to 1"]),
    ("time,load\n01/02/2027 10:00,0.5\n", ["line 2", "ambiguous"]),
    ("time,load\nnoon,0.5\n", ["line 2", "not a time"]),
    ("time,load\n27-01-04 09:00,0.5\n", ["line 2", "2027-01-31"]),
    ("", ["empty"]),
])
def test_a_bad_trace_names_the_line_and_the_cause(embedded, text, words):
    (embedded.work / "trace.csv").write_text(text)
    message = embedded.err("forecast", "--trace", "trace.csv", status=2)
    assert all(word in message for word in words), message


def test_pictures(embedded):
    screen = forecast(embedded, clean(office()), "--at", str(NOON), "--svg", "week.svg", "--cost", "7h")
    days = {line[:3]: line[12:60] for line in screen.splitlines()[2:8]}
    assert days["Sat"] == "x" * 48 and set(days["Wed"][24:38]) <= set("▓█") and set(days["Wed"][19:24]) <= set("·░")
    assert "chance that the machine goes off first" in screen
    assert len(ElementTree.parse(embedded.work / "week.svg").findall("{*}rect")) > 7 * 48
    assert "pattern B" in forecast(embedded, clean(office()), "--patterns")


@pytest.mark.skipif(not TRACES.exists(), reason="the real traces are absent")
def test_the_default_method_beats_the_others_on_real_traces(embedded):
    text = sorted((TRACES / "uncg-library").glob("*.csv"))[0].read_text()
    (embedded.work / "trace.csv").write_text(text)
    blend, *others = json.loads(embedded.out("forecast", "--score", ".", "--json"))
    assert all(blend["free_share"] < other["free_share"] for other in others)


@pytest.mark.alone
def test_an_agent_keeps_its_history_and_speed_across_a_restart(pool):
    require_root()
    agent = pool.add_agent("--dedicated", "--cores", "1")
    admin = pool.add_user("root", role="admin")
    assert admin.out("forecast", "--benchmark").startswith("index ")
    agent.stop()

    yesterday = int(time.time()) // 600 * 600 - DAY
    with contextlib.closing(sqlite3.connect(agent.state / "worker" / "history.db")) as database, database:
        database.execute("UPDATE speed SET integer = 8, floating = 8, memory = 8")
        database.execute("DELETE FROM slot")
        database.executemany("INSERT INTO slot VALUES (?, 0, 125)", [(yesterday + 600 * i,) for i in range(6)])
    agent.start()
    wait_for(lambda: [each for each in admin.json("agents") if each["index"] == 8])

    exported = admin.out("forecast", "--export")
    loads = [line.partition(",")[2] for line in exported.splitlines()[1:]]
    assert loads[:6] == ["0.500"] * 6 and set(loads[6:120]) == {""}
    assert forecast(admin, exported, "--csv").count("\n") == 1 + 7 * 24
    assert "never off" in admin.out("forecast")


@pytest.mark.alone
def test_an_agent_sets_a_damaged_history_aside_and_goes_on(pool):
    require_root()
    agent = pool.add_agent("--dedicated", "--cores", "1")
    admin = pool.add_user("root", role="admin")
    path = agent.state / "worker" / "history.db"
    admin.out("forecast", "--benchmark")

    # The pages of its tables while it runs, and then its header while it does not.
    for is_stopped, kept in (False, 4096), (True, 0):
        if is_stopped:
            agent.stop()
        damaged = path.read_bytes()[:kept].ljust(path.stat().st_size, b"?")
        path.write_bytes(damaged)
        if is_stopped:
            agent.start()
            wait_for(lambda: [each for each in admin.json("agents") if each["state"] == "online"])
        assert admin.out("forecast", "--benchmark").startswith("index ")
        assert path.with_suffix(".db.damaged").read_bytes() == damaged
        with contextlib.closing(sqlite3.connect(path)) as database:
            assert database.execute("SELECT count(*) FROM speed").fetchone() == (1,)
    assert agent.log.count("history.db is damaged") == 2
