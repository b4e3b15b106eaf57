"""Starts fallow's real programs on this machine, for the end-to-end tests and the benchmark."""

import contextlib
import fcntl
import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Optional, Sequence, TypeVar, Union

ROOT = Path(__file__).resolve().parent.parent
# A crash must fail a test even where the program's exit status is not looked at.
CRASH = re.compile(r"Sanitizer|runtime error|Assertion .* failed|CRITICAL")
PATIENCE_S = int(os.environ.get("FALLOW_PATIENCE_S", 120))

Word = Union[str, bytes, Path]
T = TypeVar("T")


def wait_for(condition: Callable[[], Optional[T]], what: str = "a condition") -> T:
    """Asks ever more rarely, since to an agent on this machine the asking is its owner's doing."""
    start = time.monotonic()
    while not (value := condition()):
        if time.monotonic() > start + PATIENCE_S:
            raise TimeoutError(f"waited {PATIENCE_S} s for {what}")
        time.sleep(min(0.01 + (time.monotonic() - start) / 4, 2))
    return value


def children_of(pid: int) -> list[int]:
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False)
    return [int(word) for word in found.stdout.split()]


def is_running(command: str) -> bool:
    return subprocess.run(["pgrep", "-fx", command], capture_output=True, check=False).returncode == 0


def status_kib(pid: int, field: str) -> int:
    text = Path(f"/proc/{pid}/status").read_text()
    return int(text.split(field + ":")[1].split()[0])


def make_certificate(cert: Path, key: Path) -> None:
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", "/CN=pool", "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key],
                   check=True, capture_output=True)


class Daemon:
    def __init__(self, command: Sequence[Word], state: Path) -> None:
        self.command = [*command, "--state", state]
        self.state = state
        self.log_path = state.with_suffix(".log")
        self.start()

    def start(self) -> None:
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def stop(self, how: int = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        self.process.wait(PATIENCE_S)

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")


class User:
    """Someone with a home and a working folder of their own. `prefix` is put before each command."""

    def __init__(self, programs: Path, folder: Path, prefix: Sequence[Word] = ()) -> None:
        self.programs = programs
        self.prefix = list(prefix)
        self.home = folder / "home"
        self.work = folder / "work"
        self.work.mkdir(parents=True)
        self.env = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "FALLOW_HOME": str(self.home)}

    def start(self, *words: Word, **options: Any) -> "subprocess.Popen[bytes]":
        defaults: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
                                    "cwd": self.work, "env": self.env}
        return subprocess.Popen([*self.prefix, self.programs / "fallow", *words], **{**defaults, **options})

    def call(self, *words: Word, stdin: bytes = b"", status: Optional[int] = 0,
             **options: Any) -> "subprocess.CompletedProcess[bytes]":
        with self.start(*words, **options) as process:
            try:
                out, err = process.communicate(stdin, PATIENCE_S)
            finally:
                process.kill()
        text = (err or b"").decode(errors="replace")
        if CRASH.search(text) or status not in (None, process.returncode):
            raise AssertionError(f"fallow {words} ended with {process.returncode}, not {status}:\n{text}")
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def out(self, *words: Word, **options: Any) -> str:
        return self.call(*words, **options).stdout.decode()

    def err(self, *words: Word, **options: Any) -> str:
        return self.call(*words, **options).stderr.decode()

    def json(self, *words: Word) -> Any:
        return json.loads(self.out(*words, "--json"))

    def detach(self, *words: Word, **options: Any) -> str:
        return self.out("run", "--detach", *words, **options).strip()

    def stop_embedded_pool(self) -> str:
        """Returns its log."""
        logs = ""
        for state in self.home.glob("embedded/*"):
            with socket.socket(socket.AF_UNIX) as connection:
                if connection.connect_ex(str(state / "socket")) == 0:
                    os.kill(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED), signal.SIGTERM)
            with contextlib.suppress(FileNotFoundError), open(state / "agent" / "lock", "r+b") as lock:
                fcntl.lockf(lock, fcntl.LOCK_EX)
            logs += (state / "log").read_text()
        return logs


class Pool:
    def __init__(self, programs: Path, folder: Path, host: str = "127.0.0.1", prefix: Sequence[Word] = (),
                 options: Sequence[Word] = ()) -> None:
        self.programs = programs
        self.folder = folder
        self.host = host
        self.agents: list[Daemon] = []
        folder.mkdir(parents=True, exist_ok=True)
        command: list[Word] = [*prefix, programs / "fallow-coordinator", *options, "--listen", f"{host}:0"]
        self.coordinator = Daemon(command, folder / "coordinator")
        self.port = int(wait_for(lambda: re.search(r"listening on \S+:(\d+)", self.coordinator.log))[1])
        # A restart must find the same port.
        self.coordinator.command[len(command) - 1] = f"{host}:{self.port}"

    def kill_and_restart(self, daemon: Daemon) -> None:
        daemon.stop(signal.SIGKILL)
        daemon.start()
        self.invite("user")  # answered once the coordinator is listening

    def invite(self, role: str, *options: str) -> str:
        command: list[Word] = [self.programs / "fallow-coordinator", "invite", role, *options,
                               "--state", self.coordinator.state]
        return subprocess.run(command, capture_output=True, check=True, text=True).stdout.strip()

    def admin(self, *words: Word) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([self.programs / "fallow-coordinator", *words, "--state", self.coordinator.state],
                              capture_output=True, check=False, text=True)

    def lend(self, borrower: "Pool", cores: int) -> None:
        """Each knows the other by its folder's name."""
        done = self.admin("lend", borrower.folder.name, str(cores), borrower.invite("pool", "--name", self.folder.name))
        if done.returncode:
            raise AssertionError(done.stdout + done.stderr)

    def add_user(self, name: str, role: str = "user", prefix: Sequence[Word] = ()) -> User:
        user = User(self.programs, self.folder / name, prefix)
        user.call("login", self.invite(role, "--name", name))
        return user

    def add_agent(self, *options: str, personal_for: str = "", prefix: Sequence[Word] = (),
                  address: str = "") -> Daemon:
        name = f"desk{len(self.agents) + 1}"
        token = self.invite("agent", *(["--for", personal_for] if personal_for else []),
                            *(["--address", address] if address else []))
        agent = Daemon([*prefix, self.programs / "fallow-agentd", "--join", token, "--name", name, *options],
                       self.folder / name)
        self.agents.append(agent)
        wait_for(lambda: f"agent {name} is here" in self.coordinator.log or agent.process.poll() is not None)
        if agent.process.poll() is not None:
            raise AssertionError(agent.log)
        return agent

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *error: object) -> None:
        daemons = [*self.agents, self.coordinator]
        for daemon in daemons:
            daemon.stop()
        for daemon in daemons:
            if CRASH.search(daemon.log):
                raise AssertionError(daemon.log)
