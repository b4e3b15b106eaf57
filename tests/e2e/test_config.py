"""The daemons' configuration files, reloading them, and how the daemons speak to systemd."""

import os
import re
import signal
import socket
import subprocess

import pytest
from conftest import require_root
from harness import PATIENCE_S, Daemon, make_certificate, wait_for


def check(programs, daemon, path, *words, **options):
    return subprocess.run([programs / daemon, "--config", path, "--check", *words], text=True, timeout=PATIENCE_S,
                          **{"stderr": subprocess.PIPE, **options})


def reload(daemon, path, text, outcome):
    path.write_text(text)
    before = len(daemon.log)
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: outcome in daemon.log[before:], outcome)
    return daemon.log[before:]


@pytest.mark.parametrize("line, cause", [
    ("cores = many", 'cores takes a whole number from 1'),
    ("colour = blue", 'there is no key "colour"'),
    ("embedded = x", 'there is no key "embedded"'),
    ("hours = mon-fri 19-7 ; sat-sun", "start a comment with #"),
    ('policy = "gentle', "a line is `key = value`"),
    ("cores 4", "a line is `key = value`"),
    ("[agent]", "a line is `key = value`"),
    ("hours = " + "9-17, " * 40, "a line is `key = value`"),
    ("name = again", "name is set on line 3 already"),
    ("dedicated = maybe", "dedicated takes yes or no"),
    ("hours = 25-26", "hours takes hours such as"),
    ("folder = data", "folder takes an absolute path"),
    ("join = fallow1.abc", "join takes @/PATH here"),
    ("policy = \x1b[2J", r'policy takes gentle, strict or eager, not "\x1b[2J"'),
])
def test_a_bad_line_is_named(programs, folder, line, cause):
    path = folder / "agent.conf"
    path.write_text(f"# a comment\r\n\n  name = lab-7\n{line}\nkeep-awake = no")
    done = check(programs, "fallow-agentd", path)
    assert done.returncode == 2 and done.stderr.startswith(f"fallow-agentd: {path}:4: {cause}")


@pytest.mark.parametrize("line, cause", [
    ("web = 0.0.0.0:7412", 'web takes only "off" or a loopback address'),
    ("web = 8080", "web takes HOST:PORT"),
    ("web-cert = /nonexistent", "web-cert takes a readable certificate"),
    ("web-key = /nonexistent", "web-key needs web-cert"),
    ("listen = 7411", "listen takes HOST:PORT"),
    ("address = <pool>:7411", "address takes HOST:PORT"),
])
def test_a_line_that_would_stop_the_coordinator_is_named(programs, folder, line, cause):
    path = folder / "coordinator.conf"
    path.write_text(f"\n{line}\n")
    done = check(programs, "fallow-coordinator", path)
    assert done.returncode == 2 and done.stderr.startswith(f"fallow-coordinator: {path}:2: {cause}")


def test_a_file_that_is_named_must_exist(programs, folder):
    done = check(programs, "fallow-coordinator", folder / "absent")
    assert done.returncode == 2 and "absent" in done.stderr


@pytest.mark.parametrize("daemon", ["fallow-agentd", "fallow-coordinator"])
def test_every_option_is_a_key_whose_example_is_valid(programs, folder, daemon):
    example = subprocess.check_output([programs / daemon, "--example-config"], text=True)
    options = re.findall(r"^  --([a-z-]+)", subprocess.check_output([programs / daemon, "--help"], text=True), re.M)
    make_certificate(folder / "web.pem", folder / "web.key")
    lines = re.findall(r"^#([a-z].*)", example.replace("= /data", "= /usr").replace("/etc/fallow/web", f"{folder}/web"),
                       re.M)
    assert [line.split()[0] for line in lines] == options[:options.index("config")]
    (folder / "all.conf").write_text("\n".join(lines))
    assert check(programs, daemon, folder / "all.conf").stderr == ""


def test_an_agent_reloads_what_it_can_and_the_command_line_wins(pool):
    require_root()
    path = pool.folder / "agent.conf"
    fixed = "name = from-file\ndedicated = yes\n"
    path.write_text(fixed + "cores = 1\n")
    agent = pool.add_agent("--config", path)
    admin = pool.add_user("ada", "admin")

    def seen():
        return [(each["name"], each["cores"], each["free_cores"]) for each in admin.json("agents")]

    wait_for(lambda: seen() == [("desk1", 1, 1)])
    never = subprocess.check_output(["date", "-d", "3 days", "+%a"], text=True, env={}).strip()
    assert "need a restart: cores." in reload(agent, path, f"dedicated = yes\ncores = 2\nhours = {never}\n", "reloaded")
    wait_for(lambda: seen() == [("desk1", 1, 0)], "the new hours")
    assert f"{path}:3: cores takes" in reload(agent, path, fixed + "cores = 0\n", "stay as they were")
    assert seen() == [("desk1", 1, 0)]
    assert "restart" not in reload(agent, path, fixed + "cores = 1\n", "reloaded")
    assert admin.out("run", "echo", ":::", "back") == "back\n"


def test_a_coordinator_says_when_it_is_ready_and_reloads_its_address(programs, folder):
    path = folder / "coordinator.conf"
    path.write_text("listen = 127.0.0.1:0\naddress = 127.0.0.1:1\n")

    def leads_to():
        token = subprocess.check_output([programs / "fallow-coordinator", "invite", "user", "--state", daemon.state])
        done = subprocess.run([programs / "fallow", "login", "-"], input=token, capture_output=True,
                              env={"FALLOW_HOME": str(folder / "home")}, timeout=PATIENCE_S)
        return done.stderr.decode()

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(folder / "notify"))
        systemd.settimeout(PATIENCE_S)
        daemon = Daemon(["env", "--ignore-signal=HUP", f"NOTIFY_SOCKET={folder}/notify",
                         programs / "fallow-coordinator", "--config", path], folder / "coordinator")
        try:
            port = re.fullmatch(r"READY=1\nSTATUS=Listening on 127.0.0.1:(\d+)", systemd.recv(999).decode())[1]
            assert "restart: listen" in reload(daemon, path, f'address = "localhost:{port}" # here\n', "reloaded")
            assert f"at localhost:{port} as" in leads_to()
            reload(daemon, path, "address = nowhere:x\n", "stay as they were")
            reload(daemon, path, "web = 0.0.0.0\n", "stay as they were")
            assert f"at localhost:{port} as" in leads_to()
        finally:
            daemon.stop()


def test_in_the_journal_every_line_has_its_priority_and_text_stays_text(programs, folder):
    (folder / "empty").touch()
    with open(folder / "stream", "w") as stream:
        status = os.fstat(stream.fileno())
        env = {"JOURNAL_STREAM": f"{status.st_dev}:{status.st_ino}"}
        words = [programs, "fallow-agentd", folder / "empty", "--policy", "a\n<0>b"]
        check(*words, env=env, stderr=stream)
    assert (folder / "stream").read_text() == '<3>--policy takes gentle, strict or eager, not "a\n<3><0>b".\n'
    assert check(*words, env=env).stderr.startswith("fallow-agentd: --policy")
