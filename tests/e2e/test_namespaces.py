"""A coordinator, two agents and a dispatcher on four hosts that share a network and no files."""

import gzip
import random

import pytest
from conftest import require_root
from harness import Pool
from network import Network

HOSTS = ["coordinator", "desk1", "desk2", "ann"]


def address_of(host):
    return f"192.0.2.{HOSTS.index(host) + 1}"


@pytest.fixture
def hosts(folder):
    """For each host, a prefix that runs a command in its network, seeing no other host's folder."""
    require_root()

    def hide_others(host):
        mounts = "".join(f"mount -t tmpfs none {folder / other} && " for other in HOSTS if other != host)
        return ["unshare", "--mount", "sh", "-c", mounts + 'exec "$@"', "sh"]

    for host in HOSTS:
        (folder / host).mkdir()
    with Network(HOSTS) as network:
        yield {host: network.enter[host] + hide_others(host) for host in HOSTS}


def test_every_result_comes_back_byte_for_byte(programs, folder, hosts):
    with Pool(programs, folder, address_of("coordinator"), hosts["coordinator"]) as pool:
        agents = [pool.add_agent("--dedicated", "--cores", "1", prefix=hosts[name]) for name in ("desk1", "desk2")]
        ann = pool.add_user("ann", prefix=hosts["ann"])
        noise = random.Random(2)
        inputs = {f"data/{n}.csv": noise.randbytes(int(10 ** noise.uniform(0, 7.1))) for n in range(40)}
        (ann.work / "data").mkdir()
        for name, content in inputs.items():
            (ann.work / name).write_bytes(content)

        result = ann.call("run", "-k", "gzip -k {} && head -c 50000 {}", ":::", *inputs)

        assert result.stdout == b"".join(content[:50000] for content in inputs.values())
        for name, content in inputs.items():
            assert gzip.decompress((ann.work / f"{name}.gz").read_bytes()) == content
        assert all(list(agent.state.glob("worker/cache/*/*")) for agent in agents), "both agents worked"
