"""A silent, slow, deaf or flooding peer harms no other."""

import base64
import contextlib
import socket
import struct
import threading

import pytest
from harness import PATIENCE_S, Pool, status_kib, wait_for
from test_access import HELLO, QUERY, REGISTRATION, dial, field, frame, hello_of, read_to_end
from test_terms import add_desktop
from web import logged_in

FAREWELL, JOB_LIST, OFFER, LOAD = 22, 24, 25, 29
ASK_OFFER, ASK_JOBS, ASK_STATUS = (frame(QUERY, field(1, kind)) for kind in range(3))


@pytest.fixture
def pool(programs, folder):
    """The sanitizer would keep freed memory."""
    with Pool(programs, folder, prefix=["env", "ASAN_OPTIONS=quarantine_size_mb=0"]) as pool:
        yield pool


@pytest.fixture
def stack(pool):
    with contextlib.ExitStack() as stack:
        yield stack


def peak_mib(pool):
    return status_kib(pool.coordinator.process.pid, "VmHWM") / 1024


def is_served(user):
    return user.out("run", "-k", "echo", ":::", "a", "b") == "a\nb\n"


def send_until_stuck(connection, data):
    connection.settimeout(0.2)
    with contextlib.suppress(OSError):
        for _ in range((32 << 20) // len(data)):
            connection.sendall(data)


@contextlib.contextmanager
def flood(connections, data):
    """Each connection sends `data` again whenever anything has come back."""
    def keep_asking(connection):
        with contextlib.suppress(OSError):
            while not over.is_set():
                connection.sendall(data)
                connection.recv(1 << 20)

    over = threading.Event()
    threads = [threading.Thread(target=keep_asking, args=[connection], daemon=True) for connection in connections]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        over.set()
        for connection, thread in zip(connections, threads):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
            thread.join()


def test_silent_and_trickling_strangers_keep_nobody_out(pool, personal, stack):
    for sent in (b"", b"\x16\x03") * 100:
        stack.enter_context(socket.create_connection((pool.host, pool.port))).sendall(sent)
    for size in range(1, 20):
        stack.enter_context(dial(pool)).sendall(hello_of(personal)[:size])
    assert is_served(personal)


def test_strangers_cannot_fill_the_log(pool):
    for _ in range(70):
        connection = dial(pool)
        connection.sendall(frame(HELLO, field(1, 99)))
        assert b"same release" in read_to_end(connection)
    assert pool.coordinator.log.count("refused 127.0.0.1") == 60 and "will not be logged" in pool.coordinator.log


def test_a_user_and_an_agent_that_never_read_cost_little_memory(pool, personal, stack):
    bob = pool.add_user("bob")
    bob.detach("echo", "x" * 100000, ":::", "a")
    ticket = base64.urlsafe_b64decode(pool.invite("agent").split(".")[1] + "==")
    agent = stack.enter_context(dial(pool))
    agent.sendall(frame(HELLO, field(1, 1), field(2, 1), field(3, b"c" * 32), field(4, ticket[ticket[1] + 38:][:32]))
                  + frame(REGISTRATION, field(1, field(1, 1) + b"\x25" + struct.pack("<f", 1))))
    wait_for(lambda: pool.coordinator.log.count("is here") == 2, "the stand-in agent")
    assert is_served(personal)
    before_mib = peak_mib(pool)

    send_until_stuck(agent, frame(FAREWELL) * 2000)
    for _ in range(3):
        connection = stack.enter_context(dial(pool))
        connection.sendall(hello_of(bob))
        send_until_stuck(connection, ASK_STATUS * 2000)
    assert is_served(personal)
    assert peak_mib(pool) - before_mib < 32


def test_questions_that_wait_their_turn_are_all_answered_in_order(pool, stack):
    hello = hello_of(pool.add_user("bob"))
    connections = [stack.enter_context(dial(pool)) for _ in range(8)]
    for connection in connections:
        connection.sendall(hello + (ASK_JOBS + ASK_OFFER) * 20)
    for connection in connections:
        stream, kinds = stack.enter_context(connection.makefile("rb")), []
        while len(kinds) < 40:
            body = stream.read(struct.unpack(">I", stream.read(4))[0])
            kinds += [kind for kind in (JOB_LIST, OFFER) if body == field(kind, b"")]
        assert kinds == [JOB_LIST, OFFER] * 20


def test_floods_of_valid_requests_leave_room_for_a_job(pool, personal, stack):
    bob = pool.add_user("bob")
    visitor = logged_in(bob)
    askers = [stack.enter_context(dial(pool)) for _ in range(4)]
    browsers = [stack.enter_context(socket.create_connection((pool.host, visitor.link.port))) for _ in range(8)]
    for asker in askers:
        asker.sendall(hello_of(bob))
    request = f"GET /api/jobs HTTP/1.1\r\nHost: localhost\r\nCookie: {visitor.cookie}\r\n\r\n".encode()
    before_mib = peak_mib(pool)
    with flood(askers, ASK_JOBS * 100), flood(browsers, request * 10):
        assert is_served(personal) and logged_in(personal).get("jobs")
    assert peak_mib(pool) - before_mib < 32


def test_silent_connections_to_the_dashboard_make_way(pool, stack):
    visitor = logged_in(pool.add_user("ann"))
    silent = [stack.enter_context(socket.create_connection((pool.host, visitor.link.port), PATIENCE_S))
              for _ in range(300)]
    assert visitor.get("pool") and silent[0].recv(1) == b""
    # Had the visitor waited for the first ones' deadline, this one would have gone with them.
    silent[200].sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert silent[200].recv(100).startswith(b"HTTP/1.1 200")


def test_silent_and_deaf_visitors_leave_an_agent_to_its_owner_and_its_work(pool, stack):
    owner = add_desktop(pool)
    [path] = (pool.folder / "run" / "fallow").glob("agent-*")
    visitors = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(50)]
    for visitor in visitors:
        visitor.connect(str(path))
    send_until_stuck(visitors[-1], frame(LOAD) * 500)
    with flood(visitors[-3:-1], frame(LOAD) * 50):
        assert owner.json("here") and is_served(pool.add_user("ann"))
