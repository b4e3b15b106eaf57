"""A crowd of stand-in agents and a plain client of the dashboard, for the tests and the benchmark."""

import contextlib
import http.client
import json
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Optional
from urllib.parse import urlsplit

from harness import PATIENCE_S, Pool, User


@contextlib.contextmanager
def crowd_of(build: Path, pool: Pool, count: int, task_s: float, *name: str) -> Iterator[None]:
    token = pool.invite("agent", "--uses", str(count))
    command = [str(build / "bench" / "crowd"), token, str(count), str(task_s), *name]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline() == b"ready\n"
            yield
        finally:
            process.kill()


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str


class Visitor:
    """Has a link of the user's, and opens a new connection for each request."""

    def __init__(self, user: User, tls: Optional[ssl.SSLContext] = None) -> None:
        self.link = urlsplit(user.out("dashboard").strip())
        self.tls = tls
        self.cookie = ""

    def ask(self, path: str, method: str = "GET", body: Optional[bytes] = None, **headers: str) -> Reply:
        connection = (http.client.HTTPSConnection(self.link.netloc, timeout=PATIENCE_S, context=self.tls) if self.tls
                      else http.client.HTTPConnection(self.link.netloc, timeout=PATIENCE_S))
        with contextlib.closing(connection):
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path, body, {"Cookie": self.cookie, **named})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def use_link(self) -> Reply:
        reply = self.ask("/api/login", "POST", Authorization=f"Bearer {self.link.fragment.split('/')[1]}")
        self.cookie = reply.headers.get("Set-Cookie", self.cookie).split(";")[0]
        return reply

    def get(self, page: str) -> Any:
        reply = self.ask(f"/api/{page}")
        assert reply.status == 200, reply.text
        return json.loads(reply.text)


def logged_in(user: User) -> Visitor:
    visitor = Visitor(user)
    assert visitor.use_link().status == 200
    return visitor
