"""The tutorial's own commands give on a pool what they give at home."""

import re
import shutil
import subprocess

import pytest
from harness import CRASH, PATIENCE_S, ROOT, User


def follow_tutorial(user):
    """Returns the results by their paths."""
    blocks = re.findall(r"^```sh\n(.*?)^```$", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL | re.MULTILINE)
    # Installing pip takes seconds, and nothing here uses it.
    script = "".join(blocks).replace("-m venv", "-m venv --without-pip")
    done = subprocess.run(["bash", "-e", "-c", script], cwd=user.work, capture_output=True, text=True, check=False,
                          env={**user.env, "PATH": f"{user.programs}:{user.env['PATH']}"}, timeout=3 * PATIENCE_S,
                          stdin=subprocess.DEVNULL)
    assert done.returncode == 0 and not CRASH.search(done.stderr), done.stderr
    patterns = ["sweep/sizes.csv", "walk/ends/*", "align/aligned/*", "align/mapped.txt"]
    return {str(path.relative_to(user.work)): path.read_bytes() for each in patterns for path in user.work.glob(each)}


@pytest.mark.skipif(not (shutil.which("bwa") and shutil.which("samtools")), reason="bwa or samtools is missing")
def test_the_tutorial_gives_on_a_pool_what_it_gives_at_home(shared, programs, folder):
    alone = User(programs, folder / "alone")
    try:
        at_home = follow_tutorial(alone)
    finally:
        alone.stop_embedded_pool()

    assert follow_tutorial(shared) == at_home
    assert len(at_home) == 11 and at_home["align/mapped.txt"] == b"200\n300\n400\n"
    assert len(at_home["sweep/sizes.csv"].splitlines()) == 6
    assert [job["state"] for job in shared.json("jobs")] == ["done"] * 4
