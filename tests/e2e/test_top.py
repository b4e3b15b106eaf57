"""`fallow top`, printed once and in a real terminal."""

import subprocess

import pytest
from harness import wait_for


class Terminal:
    def __init__(self, user, folder):
        self.tmux = ["tmux", "-u", "-S", folder / "tmux"]
        subprocess.run([*self.tmux, "new-session", "-d", "-x", "110", "-y", "24",
                        f"{user.programs / 'fallow'} top; echo left with $?; sleep 60"], env=user.env, check=True)

    def press(self, *keys):
        subprocess.run([*self.tmux, "send-keys", *keys], check=True)

    def shows(self, text):
        return wait_for(lambda: text in subprocess.check_output([*self.tmux, "capture-pane", "-p"], text=True), text)


@pytest.fixture
def terminal(pool, personal):
    terminal = Terminal(personal, pool.folder)
    yield terminal
    try:
        terminal.press("q")
        terminal.shows("left with 0")
    finally:
        subprocess.run([*terminal.tmux, "kill-server"], check=True)


def test_keys_hold_release_and_cancel_the_selected_job(pool, personal, terminal):
    terminal.shows("1 of 1 agent online")
    first, second = (personal.detach("sleep", ":::", "600") for _ in range(2))
    terminal.shows("2 tasks running")
    terminal.press("Down", "h")
    terminal.shows("job 1 of ann is held")
    terminal.press("h")
    terminal.shows("job 1 of ann was released")
    terminal.press("c", "n", "Up", "c")
    terminal.shows("Cancel job 2?")
    terminal.press("y")
    terminal.shows("job 2 of ann was cancelled")
    assert [personal.json("status", job)["state"] for job in (first, second)] == ["running", "cancelled"]


def test_it_outlasts_a_restart_of_the_coordinator(pool, personal, terminal):
    terminal.shows("agent online")
    pool.coordinator.stop()
    terminal.shows("does not answer")
    pool.kill_and_restart(pool.coordinator)
    personal.call("run", "true", ":::", "1")
    terminal.shows("job 1 of ann is done")


def test_users_see_only_their_own_and_text_stays_text(pool, shared):
    shared.call("run", "echo", "\x1b[2J\nx", ":::", "1")
    own, others, admins = (user.out("top") for user in (shared, pool.add_user("bob"), pool.add_user("eve", "admin")))
    assert "job 1 of ann is done" in own and r"\x1b[2J\nx" in own and "\x1b" not in own
    assert "ann" not in others and "is here" not in own + others and "% free" not in own
    assert "job 1 of ann is done" in admins and "agent desk1 is here" in admins and "% free" in admins
