"""Tokens, roles, and peers that break the protocol."""

import base64
import hashlib
import random
import socket
import ssl
import struct
import subprocess

import pytest
from conftest import NOBODY
from harness import Pool, User

HELLO, WANT, CHUNK, INVITE, REGISTRATION, SESSION, QUERY = 1, 5, 6, 7, 9, 15, 23


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def frame(kind, *fields):
    body = field(kind, b"".join(fields))
    return struct.pack(">I", len(body)) + body


def hello_of(user):
    ticket = base64.urlsafe_b64decode((user.home / "credential").read_text().strip().split(".")[1] + "==")
    return frame(HELLO, field(1, 1), field(2, 2), field(3, ticket[2 + ticket[1] + 34 + 2:][:32]))


def dial(pool, version=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.maximum_version = version
    return context.wrap_socket(socket.create_connection((pool.host, pool.port), timeout=60))


def read_to_end(connection):
    received = b""
    try:
        while more := connection.recv(65536):
            received += more
    except (ConnectionResetError, ssl.SSLError):
        pass
    connection.close()
    return received


def agentd(pool, *words, prefix=()):
    state = pool.folder / "refused"
    state.mkdir(exist_ok=True)
    state.chmod(0o777)
    return subprocess.run([*prefix, pool.programs / "fallow-agentd", "--state", state, *words],
                          capture_output=True, text=True, timeout=60)


def test_a_token_works_as_often_as_it_was_made_for_and_gives_each_an_identity(pool):
    token = pool.invite("user", "--uses", "2")
    users = [User(pool.programs, pool.folder / str(n)) for n in range(3)]
    names = {user.err("login", token).split(" as ")[1] for user in users[:2]}
    assert len(names) == 2
    assert "used already" in users[2].err("login", token, status=2)
    assert not (users[2].home / "credential").exists()
    assert (users[0].home / "credential").stat().st_mode & 0o077 == 0


def test_a_token_can_come_from_a_file_or_stdin_as_mail_wraps_it(pool):
    user = User(pool.programs, pool.folder / "ann")
    token = pool.invite("user", "--name", "ann", "--uses", "2")
    (user.work / "token").write_bytes(b"\xef\xbb\xbf" + token[:70].encode() + b"\r\n" + token[70:].encode() + b"\r\n")
    assert "as ann" in user.err("login", "@token")
    assert "as ann" in user.err("login", "-", stdin=token.encode())


def test_wrong_tokens_are_named(pool):
    user = User(pool.programs, pool.folder / "ann")
    token = pool.invite("user")
    assert "not a token" in user.err("login", "hunter2", status=2)
    assert "damaged" in user.err("login", token[:-5], status=2)
    assert "for an agent" in user.err("login", pool.invite("agent"), status=2)
    for words, cause in ((["--join", token], "for a person"), ([], "has not joined")):
        result = agentd(pool, *words)
        assert result.returncode == 2 and cause in result.stderr


def test_a_shared_agent_needs_root(pool):
    result = agentd(pool, "--join", pool.invite("agent"), prefix=NOBODY)
    assert result.returncode == 2 and "needs root" in result.stderr


def test_another_key_at_the_address_is_never_sent_the_secret(pool):
    user = User(pool.programs, pool.folder / "ann")
    with Pool(pool.programs, pool.folder / "other") as other:
        address = f"{other.host}:{other.port}"
        assert "key" in user.err("login", pool.invite("user", "--address", address), status=2)
        result = agentd(pool, "--join", pool.invite("agent", "--for", "ann", "--address", address))
        assert result.returncode == 2 and "key" in result.stderr
        assert "refused" not in other.coordinator.log


def test_an_unreachable_pool_is_status_3(pool):
    user = pool.add_user("ann")
    token = pool.invite("agent", "--for", "ann")
    pool.coordinator.stop()
    assert f"cannot reach the pool at {pool.host}:{pool.port}" in user.err("run", "echo", ":::", "a", status=3)
    assert agentd(pool, "--join", token).returncode == 3


def test_a_port_or_state_folder_in_use_is_named(pool):
    for state, cause in ((pool.folder / "second", "--listen"), (pool.coordinator.state, "another coordinator")):
        result = subprocess.run([pool.programs / "fallow-coordinator", "--state", state, "--listen",
                                 f"{pool.host}:{pool.port}"], capture_output=True, text=True, timeout=60)
        assert result.returncode == 2 and cause in result.stderr


def test_users_see_only_their_own_jobs_and_admins_all(pool):
    ann, bob, boss = pool.add_user("ann"), pool.add_user("bob"), pool.add_user("boss", "admin")
    job = ann.detach("echo", ":::", "a")
    assert bob.json("jobs") == []
    for command in ("status", "wait", "cancel"):
        assert "no job" in bob.err(command, job, status=2)
    assert [listed["user"] for listed in boss.json("jobs")] == ["ann"]
    boss.call("wait", job, status=2)
    boss.call("cancel", job)
    assert ann.json("status", job)["state"] == "cancelled"


def test_a_personal_agent_takes_only_its_users_jobs(pool, personal):
    bob = pool.add_user("bob")
    job = bob.detach("echo", ":::", "b")
    assert personal.out("run", "echo", ":::", "a") == "a\n"
    assert bob.json("status", job)["state"] == "waiting" and bob.json("agents") == []


def test_only_admins_see_whether_an_owner_is_busy(pool, shared):
    assert "free_cores" not in shared.json("agents")[0]
    assert pool.add_user("boss", "admin").json("agents")[0]["free_cores"] == 2


def test_knowing_a_hash_gives_no_file(pool):
    ann, bob = pool.add_user("ann"), pool.add_user("bob")
    (ann.work / "data").write_bytes(b"private")
    job = ann.detach("cat", ":::", "data")
    connection = dial(pool)
    connection.sendall(hello_of(bob) + frame(WANT, field(1, int(job)), field(2, hashlib.sha256(b"private").digest()),
                                             field(4, 7), field(5, 9)))
    received = b""
    while field(CHUNK, field(1, 9) + field(3, 1)) not in received:
        received += connection.recv(4096)
        assert b"private" not in received
    connection.close()


def test_a_bad_message_closes_its_connection_and_nothing_else(pool, personal):
    job = personal.detach("sleep 1; echo {}", ":::", "unharmed")
    hello = hello_of(personal)
    noise = random.Random(1)
    for sent in (frame(QUERY), b"\xff\xff\xff\xff", struct.pack(">I", 5000), b"\0\0\0\3\xff\xff\xff",
                 frame(HELLO, field(1, 1), field(3, 5)), hello + struct.pack(">I", 2 << 20), hello + hello,
                 hello + frame(INVITE, field(1, 3)), hello + frame(REGISTRATION), hello + frame(CHUNK, field(1, 1)),
                 hello + frame(SESSION) + frame(SESSION),
                 *(hello + frame(kind, noise.randbytes(20)) + b"\xff" * 4 for kind in range(1, 32))):
        connection = dial(pool)
        connection.sendall(sent)
        assert b"fallow1" not in read_to_end(connection)

    for sent, cause in ((frame(HELLO, field(1, 99)), b"same release"),
                        (frame(HELLO, field(1, 1), field(2, 2), field(3, bytes(32))), b"does not know")):
        connection = dial(pool)
        connection.sendall(sent)
        assert cause in read_to_end(connection)

    plain = socket.create_connection((pool.host, pool.port), timeout=60)
    plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
    read_to_end(plain)
    with pytest.raises(OSError):
        dial(pool, ssl.TLSVersion.TLSv1_2)
    assert personal.out("wait", job) == "unharmed\n"
    assert "lost agent" not in pool.coordinator.log
