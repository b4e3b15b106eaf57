import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import CRASH, ROOT, Pool, User

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
# Under nohup, the programs would inherit its deafness to hang-ups.
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def require_root():
    if os.geteuid() != 0:
        pytest.skip("shared agents need root")


@pytest.fixture(scope="session")
def top():
    folder = Path(tempfile.mkdtemp(prefix="fallow-test."))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session")
def programs(top):
    """Installed, where any user can run them."""
    build = os.environ.get("FALLOW_BUILD", ROOT / "build" / "check")
    manifest = Path(build) / "install_manifest.txt"
    subprocess.run(["cmake", "--install", build, "--prefix", top / "prefix"], check=True, capture_output=True)
    manifest.unlink(missing_ok=True)
    return top / "prefix" / "bin"


@pytest.fixture
def folder(top):
    path = Path(tempfile.mkdtemp(dir=top))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def pool(programs, folder):
    """A coordinator with no agents."""
    with Pool(programs, folder) as pool:
        yield pool


@pytest.fixture
def shared(pool):
    """A user of a pool with one shared agent of two cores."""
    require_root()
    pool.add_agent("--dedicated", "--cores", "2")
    return pool.add_user("ann")


@pytest.fixture
def personal(pool):
    """A user of a pool with one personal agent, which has no root."""
    (pool.folder / "desk1").mkdir()
    (pool.folder / "desk1").chmod(0o777)
    pool.add_agent("--cores", "2", personal_for="ann", prefix=NOBODY)
    return pool.add_user("ann")


@pytest.fixture
def embedded(programs, folder):
    """A user with no pool and no root."""
    user = User(programs, folder / "ann", NOBODY)
    user.work.chmod(0o777)
    user.work.parent.chmod(0o777)
    yield user
    log = user.stop_embedded_pool()
    assert not CRASH.search(log), log


@pytest.fixture(params=["shared", "personal"])
def remote(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["shared", "embedded"])
def user(request):
    return request.getfixturevalue(request.param)
