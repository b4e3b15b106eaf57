"""Files far past their limits: each is refused, and its limit is named."""

import subprocess

import pytest
from harness import PATIENCE_S

MAP = "fallow map --topology 2:1 --traffic"
READERS = {
    "params": "fallow run --dry-run --params FILE echo",
    "trace": "fallow forecast --trace FILE",
    "log": "fallow estimate --log FILE",
    "job": "fallow sim --job FILE",
    "traffic": f"{MAP} FILE",
    "hostfile": f"{MAP} <(echo from,to,bytes; echo 0,1,5) --rankfile ranks --hostfile FILE",
    "config": "fallow-coordinator --check --config FILE",
}


@pytest.fixture
def refusal(programs, folder):
    def run(line):
        done = subprocess.run(["bash", "-c", line], cwd=folder, capture_output=True, text=True, timeout=PATIENCE_S,
                              env={"PATH": f"{programs}:/usr/bin:/bin", "FALLOW_HOME": str(folder),
                                   "ASAN_OPTIONS": "hard_rss_limit_mb=2000"})
        assert done.returncode == 2, done.stderr
        return done.stderr
    return run


@pytest.mark.parametrize("kind", READERS)
def test_an_endless_or_huge_file_is_refused(refusal, kind):
    line = READERS[kind]
    assert "is not UTF-8 text" in refusal(line.replace("FILE", "/dev/zero"))
    assert " 1 MiB" in refusal(line.replace("FILE", "<(tr '\\0' , </dev/zero)"))
    assert "big is larger than" in refusal("seq 99999 >big; truncate -s 9G big; " + line.replace("FILE", "big"))


def test_an_endless_list_of_short_lines_is_refused(refusal):
    assert "larger than 64 MiB" in refusal(READERS["hostfile"].replace("FILE", "<(yes desk)"))


def test_short_rows_count_for_the_width_of_their_header(refusal):
    told = refusal("(echo -n time,load; seq -f ,%g 9000 | tr -d '\\n'; echo; seq 9000) | fallow forecast --trace -")
    assert "more than 64 million cells" in told


def test_a_quote_that_stays_open_is_given_up(refusal):
    told = refusal("(echo cost; echo 1; echo '\"'; seq 999999) | fallow sim --job -")
    assert "a quote after line 2 is not closed within 2 MiB" in told


def test_a_log_has_a_limit_of_runs(refusal):
    assert "at most 1,000,000 runs" in refusal("(echo seconds; seq 1000001) | fallow estimate --log -")


def test_an_endless_or_huge_xyz_file_is_refused(embedded):
    big = embedded.work / "big"
    with big.open("wb") as file:
        file.truncate(9 << 30)
    assert "larger than 4096 MiB" in embedded.err("run", "--plugin", "md", "input=big", status=2)
    big.unlink()
    assert "not plain text" in embedded.err("run", "--plugin", "md", "input=/dev/zero", status=2)
