"""`fallow sim`, with its events checked against the traces by a slow and obvious oracle."""

import csv
import io
import itertools
import math
import random
from xml.etree import ElementTree

import pytest
from harness import ROOT

POLICIES = ["default", "paper", "replicate", "index", "random"]
DAY = 86400
START = 1801472400
END = START + 6 * DAY
SLACK = 1e-3
LIBRARY = ROOT.parent / "shared" / "data" / "traces" / "uncg-library"


def make_rows(seed, begin, end, gaps=(600, 600, 600, 7, 1800, 7200)):
    dice = random.Random(seed)
    rows = []
    while begin < end:
        rows.append((begin, dice.choices([0, 0.3, 0.8, 1, None], [12, 3, 2, 1, 1])[0]))
        begin += dice.choice(gaps)
    return rows


def make_pool():
    return {f"m{n}": (index, make_rows(n, START - 3 * DAY, END)) for n, index in enumerate([3.25, 2, 1, 0.5])}


def make_job():
    """Rows of cost, estimate and round."""
    dice = random.Random(7)
    costs = [0, *(round(dice.lognormvariate(7.5, 0.8), 2) for _ in range(23))]
    return [(cost, dice.choice([cost, 2 * cost, ""]), dice.choice([10, -1, 2.5])) for cost in costs]


def write_csv(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])


def write_files(user, pool, job, start=START):
    for number, (_, rows) in enumerate(pool.values()):
        write_csv(user.work / "lab" / "traces" / f"{number}.csv", "time,load", rows)
    write_csv(user.work / "lab" / "pool.csv", "machine,trace,index",
              [(name, f"traces/{number}.csv", pool[name][0]) for number, name in enumerate(pool)])
    write_csv(user.work / "job.csv", "cost,estimate,round", job)
    return ["sim", "--pool", "lab/pool.csv", "--job", "job.csv", "--start", str(start)]


def simulate(user, *words):
    report = user.json(*words, "--events", "events.csv")
    rows = csv.DictReader(io.StringIO((user.work / "events.csv").read_text()))
    assert rows.fieldnames == ["task", "machine", "start", "end", "outcome"]
    return report, [{**row, "task": int(row["task"]), "start": float(row["start"]), "end": float(row["end"])}
                    for row in rows]


def work_of(event, pool):
    index, rows = pool[event["machine"]]
    assert rows[0][0] <= event["start"] <= event["end"] <= rows[-1][0]
    work = 0.0
    for (time, load), (until, _) in zip(rows, rows[1:]):
        overlap = min(until, event["end"]) - max(time, event["start"])
        if overlap > SLACK or time <= event["start"] < until:
            assert load is not None, f"{event} ran while its machine was off"
            work += index * (1 - load) * overlap
    return work


def check(report, events, pool, job, start=START):
    done = {event["task"]: event for event in events if event["outcome"] == "done"}
    assert sorted(event["task"] for event in events if event["outcome"] == "done") == list(range(len(job)))
    wasted = 0.0
    for event in events:
        cost, _, its_round = job[event["task"]]
        work = work_of(event, pool)
        if event["outcome"] == "done":
            assert work == pytest.approx(cost, abs=0.05)
        else:
            assert work <= cost + 0.05 and event["end"] <= done[event["task"]]["end"]
            assert event["outcome"] == "cancelled" or (event["end"], None) in pool[event["machine"]][1]
            wasted += work
        assert event["start"] >= max([start, *(done[task]["end"] for task in done if job[task][2] < its_round)])
    for name in pool:
        spans = sorted((event["start"], event["end"]) for event in events if event["machine"] == name)
        assert all(before[1] <= after[0] for before, after in zip(spans, spans[1:]))
    assert report["wasted"] == pytest.approx(wasted, abs=0.5) and report["attempts"] == len(events)
    assert report["makespan"] == pytest.approx(max(event["end"] for event in events) - start, abs=SLACK)
    assert report["makespan"] == pytest.approx(sum(each["makespan"] for each in report["rounds"]))
    assert 0 < report["lower_bound"] <= report["makespan"] + SLACK


@pytest.mark.parametrize("policy", POLICIES)
def test_events_agree_with_the_traces(embedded, policy):
    pool, job = make_pool(), make_job()
    report, events = simulate(embedded, *write_files(embedded, pool, job), "--policy", policy)
    check(report, events, pool, job)
    assert report["policy"] == policy and len(report["rounds"]) == 3 and report["wasted"] > 0


@pytest.mark.parametrize("policy", POLICIES)
def test_another_future_changes_no_earlier_decision(embedded, policy):
    pool, job = make_pool(), make_job()
    report, events = simulate(embedded, *write_files(embedded, pool, job), "--policy", policy)
    cut = START + int(report["makespan"] / 2)
    other = {name: (index, [row for row in rows if row[0] < cut] + make_rows(name, cut, END, [240]))
             for name, (index, rows) in pool.items()}
    _, other_events = simulate(embedded, *write_files(embedded, other, job), "--policy", policy)

    def before_cut(some):
        return [event if event["end"] < cut else (event["task"], event["machine"], event["start"])
                for event in some if event["start"] < cut]

    assert before_cut(events) == before_cut(other_events) != [] and events != other_events


@pytest.mark.skipif(not LIBRARY.exists(), reason="the real traces are absent")
def test_events_agree_with_real_traces(embedded):
    pool = {}
    for path in sorted(LIBRARY.iterdir())[::40]:
        rows = list(csv.reader(path.read_text().splitlines()))[1:]
        pool[path.stem] = (1.5, [(int(time), float(load) if load else None) for time, load in rows])
    job, start = make_job(), 1487066400
    check(*simulate(embedded, *write_files(embedded, pool, job, start)), pool, job, start)


def test_a_policy_sees_the_estimate_and_not_the_cost(embedded):
    pool = {"fast": (2, [(START, 0), (END, 0)]), "slow": (1, [(START, 0), (END, 0)])}
    words = write_files(embedded, pool, [(1000, 10, 1), (10, 1000, 1)])
    assert embedded.json(*words, "--policy", "index")["makespan"] == 1000
    assert embedded.json(*words, "--policy", "index", "--error", "1")["makespan"] == 500


def test_a_machine_is_on_from_its_first_row_until_a_step_after_its_last(embedded):
    pool = {"a": (1, [(START + 100 + 60 * n, 0) for n in range(5)])}
    assert embedded.json(*write_files(embedded, pool, [(299, 299, 1)]))["makespan"] == 399
    message = embedded.err(*write_files(embedded, pool, [(301, 301, 1)]), "--json", status=2)
    assert "the traces end before the job does: 0 of 1 task done" in message


def test_the_table_says_which_policy_did_not_finish(embedded):
    pool = {"busy": (1, [(START + 600 * n, 0.6) for n in range(10)])}
    table = embedded.out(*write_files(embedded, pool, [(240, 240, 1)]))
    rows = {line.split()[0]: line for line in table.splitlines() if line}
    assert "did not finish" in rows["replicate"] and "10m00s" in rows["index"] and "10m00s" in rows["lower"]


def test_one_seed_gives_one_schedule(embedded):
    words = [*write_files(embedded, make_pool(), make_job()), "--error", "2", "--failures", "3h", "--json",
             "--events", "events.csv", "--svg", "chart.svg"]
    first, again, other = ([embedded.out(*words, "--seed", seed), (embedded.work / "events.csv").read_bytes(),
                            (embedded.work / "chart.svg").read_bytes()] for seed in "112")
    assert first == again and first[1] != other[1]


def test_machine_names_stay_text_in_the_events(embedded):
    pool = {name: (1, [(START, 0), (END, 0)]) for name in ["=1+1", 'a, "b"']}
    _, events = simulate(embedded, *write_files(embedded, pool, [(600, 600, 1)] * 4))
    assert {event["machine"] for event in events} == {"'=1+1", 'a, "b"'}


def test_failures_come_at_their_rate(embedded):
    pool = {name: (1, [(START, 0), (END, 0)]) for name in "abcd"}
    words = write_files(embedded, pool, [(600, 600, 1)] * 800)
    report, events = simulate(embedded, *words, "--policy", "index", "--failures", "1h")
    expected = sum(event["end"] - event["start"] for event in events) / 3600
    assert abs(report["lost"] - expected) < 4 * math.sqrt(expected)


@pytest.mark.parametrize("policy", ["default", "replicate"])
def test_no_copies_means_one_attempt_at_a_time(embedded, policy):
    words = [*write_files(embedded, make_pool(), make_job()), "--policy", policy]

    def has_copies(events):
        return any(one["task"] == other["task"] and one["start"] < other["end"] and other["start"] < one["end"]
                   for one, other in itertools.combinations(events, 2))

    assert has_copies(simulate(embedded, *words)[1]) and not has_copies(simulate(embedded, *words, "--no-copies")[1])


def test_what_is_made_up_says_so(embedded):
    words = write_files(embedded, make_pool(), [(60, 60, 1)])
    assert "1 task on 20 synthetic machines" in embedded.out("sim", "--job", "job.csv", "--policy", "index")
    report = embedded.json(*words[:3], *words[5:], "--policy", "index")
    assert report["synthetic_job"] and not report["synthetic_pool"]


def test_the_papers_example_has_a_row_for_each_round(embedded):
    table = embedded.out("sim", "--example", "paper")
    rows = {line.split()[0]: line.split()[1:] for line in table.splitlines() if line}
    assert "5 synthetic machines" in table and rows["ROUND"] == POLICIES[::-1]
    for column in range(len(POLICIES)):
        assert sum(int(rows[str(n)][column]) for n in range(1, 12)) == pytest.approx(int(rows["total"][column]), abs=6)


def test_in_the_papers_example_forecasts_beat_the_index_and_that_beats_chance(embedded):
    def total(policy):
        return sum(embedded.json("sim", "--example", "paper", "--policy", policy, "--seed", str(seed))["makespan"]
                   for seed in range(1, 9))

    assert total("paper") < total("index") < total("random") / 1.25


def test_names_stay_text(embedded):
    name = '<b>&"x",\x1b[31m'
    words = write_files(embedded, {name: (1, [(START, 0), (END, 0)])}, [(60, 60, 1)])
    assert simulate(embedded, *words)[1][0]["machine"] == name
    screen = embedded.out(*words, "--policy", "index", "--svg", "chart.svg")
    texts = [text.text for text in ElementTree.parse(embedded.work / "chart.svg").findall("{*}text")]
    assert "\x1b" not in screen and name.replace("\x1b", "\\x1b") in texts


def test_five_hundred_machines_fit_a_screen(embedded):
    words = write_files(embedded, {"a": (1, [(START, 0), (END, 0)])}, [(60, 60, 1)] * 700)
    write_csv(embedded.work / "lab" / "pool.csv", "machine,trace,index",
              [(f"m{n}", "traces/0.csv", 1) for n in range(500)])
    lines = embedded.out(*words, "--policy", "index").splitlines()
    assert len(lines) < 40 and max(map(len, lines)) <= 80 and "took 2m00s" in lines[-1]


def test_a_spreadsheets_files_give_the_same_result(embedded):
    words = write_files(embedded, make_pool(), make_job())
    clean = embedded.json(*words)
    for path in embedded.work / "job.csv", embedded.work / "lab" / "pool.csv":
        text = path.read_text().replace(",", ";").replace(".", ",").replace(",csv", ".csv")
        path.write_text("\ufeffOur lab\n\n" + text.replace("cost", "Cost").replace("\n", "\r\n"))
    assert embedded.json(*words) == clean


@pytest.mark.parametrize("name, text, cause", [
    ("job.csv", "cost\n5\n-1\n", 'line 3: the cost "-1"'),
    ("job.csv", "cost,estimate\n5,soon\n", 'line 2: the estimate "soon"'),
    ("job.csv", "cost,round\n5,1\n5,\n", 'line 3: the round ""'),
    ("lab/pool.csv", "machine,trace,index\na,traces/0.csv,0\n", 'line 2: the index "0"'),
    ("lab/pool.csv", "machine,trace,index\na,gone.csv,1\n", "line 2: cannot read the trace lab/gone.csv"),
    ("lab/pool.csv", "machine,trace,index\n" + "a,traces/0.csv,1\n" * 2, 'line 3: the machine "a" is listed twice'),
    ("lab/traces/0.csv", "time,load\n1801472400,40\n", 'line 2: the load "40"'),
])
def test_bad_input_names_the_line_and_the_cause(embedded, name, text, cause):
    words = write_files(embedded, {"a": (1, [(START, 0)])}, [(1, 1, 1)])
    (embedded.work / name).write_text(text)
    assert f"{name}, {cause}" in embedded.err(*words, status=2)
