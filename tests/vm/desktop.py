"""The owner's side of the virtual machine: a logind session, and programs in user.slice."""

import contextlib
import subprocess
import uuid
from pathlib import Path
from typing import Iterator

from harness import PATIENCE_S, wait_for

LOGIND = "org.freedesktop.login1"
MANAGER = ["busctl", "call", LOGIND, "/org/freedesktop/login1", f"{LOGIND}.Manager"]


def output_of(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True, timeout=PATIENCE_S).stdout.strip()


@contextlib.contextmanager
def service(*arguments: str) -> Iterator[str]:
    """Runs a command as the owner. `arguments` are systemd-run's; yields the unit's name."""
    unit = f"owner-{uuid.uuid4().hex}.service"
    output_of("systemd-run", "--quiet", "--collect", "--uid=owner", "--unit", unit, *arguments)
    try:
        yield unit
    finally:
        # It may have ended already.
        subprocess.run(["systemctl", "stop", unit], stderr=subprocess.DEVNULL, check=False, timeout=PATIENCE_S)


def spinner(cpu: int) -> "contextlib.AbstractContextManager[str]":
    return service("--slice=user.slice", f"--property=CPUAffinity={cpu}", "sh", "-c", "while :; do :; done")


class Session:
    def __init__(self, path: str) -> None:
        self.address = [LOGIND, path, f"{LOGIND}.Session"]

    def get(self, name: str) -> str:
        """A property, as busctl prints it: "true", or a string in quotes."""
        return output_of("busctl", "get-property", *self.address, name).split(" ", 1)[1]

    def set_idle(self, idle: bool) -> None:
        output_of("busctl", "call", *self.address, "SetIdleHint", "b", str(int(idle)))

    def set_locked(self, locked: bool) -> None:
        output_of("busctl", "call", *self.address, "SetLockedHint", "b", str(int(locked)))


@contextlib.contextmanager
def session() -> Iterator[Session]:
    """The owner's active session on seat0. It is graphical, since logind takes an idle hint from no other kind."""
    settings = ["XDG_SESSION_TYPE=wayland", "XDG_SESSION_CLASS=user", "XDG_SEAT=seat0", "XDG_VTNR=1"]
    with service("--property=PAMName=desktop", *(f"--setenv={setting}" for setting in settings),
                 "sleep", "infinity") as unit:
        leader = output_of("systemctl", "show", "--value", "--property=MainPID", unit)
        wait_for(lambda: Path(f"/proc/{leader}/comm").read_text() == "sleep\n", "the login")
        path = output_of(*MANAGER, "GetSessionByPID", "u", leader).split('"')[1]
        try:
            yield Session(path)
        finally:
            output_of("loginctl", "terminate-user", "owner")
    wait_for(lambda: output_of(*MANAGER, "ListUsers").endswith(" 0"), "the logout")
