"""The coordinator's keys and certificates."""

import socket
import ssl
import subprocess

from harness import PATIENCE_S, Pool, make_certificate
from test_config import reload
from web import Visitor


def test_a_key_that_is_out_of_reach_is_not_replaced(pool):
    pool.coordinator.stop()
    key = pool.coordinator.state / "key.pem"
    key.unlink()
    key.symlink_to(pool.folder / "unmounted" / "key.pem")
    done = subprocess.run(pool.coordinator.command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode and "cannot read the key" in done.stderr and key.is_symlink()


def test_a_reload_takes_the_dashboards_renewed_certificate_unless_it_is_broken(programs, folder):
    cert, key, config = folder / "cert.pem", folder / "key.pem", folder / "coordinator.conf"
    make_certificate(cert, key)
    config.touch()
    options = ["--config", config, "--web", "127.0.0.1:0", "--web-cert", cert, "--web-key", key]
    with Pool(programs, folder, options=options) as pool:
        visitor = Visitor(pool.add_user("ann"))

        def renew():
            make_certificate(cert, key)
            reload(pool.coordinator, config, "", f"has read {cert} again")
            visitor.tls = ssl.create_default_context(cafile=cert)

        renew()
        connection = socket.create_connection((pool.host, visitor.link.port), PATIENCE_S)
        with visitor.tls.wrap_socket(connection, server_hostname=pool.host) as earlier:
            renew()
            earlier.sendall(b"GET / HTTP/1.1\r\nHost: pool\r\n\r\n")
            assert earlier.recv(100).startswith(b"HTTP/1.1 200")
        assert visitor.ask("/").status == 200
        make_certificate(cert, folder / "another.key")
        reload(pool.coordinator, config, "", "keeps its certificate")
        assert visitor.ask("/").status == 200
