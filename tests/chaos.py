"""Runs jobs on a pool whose parts are killed, paused and cut off at random, and checks what comes home.

The seed fixes the faults and the times between them, but not what the programs are doing at those times."""

import contextlib
import os
import random
import select
import signal
import socket
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Callable, Self

from harness import CRASH, PATIENCE_S, Daemon, Pool, User, children_of, wait_for

TASKS_A_JOB = 60
# Every fifth file is too large to ride in a message, or to be kept in the database.
LINE = "sleep 0.01; { cat seed; yes {} | head -n $(({} % 5 ? 20 : 40000)); } > out/{}; echo {}"
SEED_FILE = "s" * 100000 + "\n"


def content_of(value: int) -> str:
    return SEED_FILE + f"{value}\n" * (20 if value % 5 else 40000)


class Cable:
    """A proxy on loopback. While it is not plugged in, bytes and hang-ups wait, as they do in a partition."""

    def __init__(self, far_port: int) -> None:
        self.far_port = far_port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.plugged = threading.Event()
        self.plugged.set()
        self.sockets: set[socket.socket] = set()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with contextlib.suppress(OSError), self.listener:
            while True:
                threading.Thread(target=self.carry, args=[self.listener.accept()[0]], daemon=True).start()

    def carry(self, near: socket.socket) -> None:
        self.sockets.add(near)
        with contextlib.suppress(OSError), near, socket.create_connection(("127.0.0.1", self.far_port)) as far:
            for end in near, far:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (ready := select.select([near, far], [], [])[0][0]) and self.plugged.wait():
                if not (data := ready.recv(1 << 18)):
                    break
                (far if ready is near else near).sendall(data)
        self.sockets.discard(near)

    def cut(self) -> None:
        """Ends its connections, and drops what was on its way."""
        for near in self.sockets.copy():
            with contextlib.suppress(OSError):
                near.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.plugged.set()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.cut()


def add_wired_agent(pool: Pool, cable: Cable, user: str) -> Daemon:
    name = f"desk{len(pool.agents) + 1}"
    token = pool.invite("agent", "--for", user, "--address", cable.address)
    agent = Daemon([pool.programs / "fallow-agentd", "--join", token, "--name", name, "--cores", "2"],
                   pool.folder / name)
    pool.agents.append(agent)
    wait_for(lambda: "in the pool" in agent.log, "the agent to join")
    return agent


class Delivery:
    """One job, and the `fallow wait`s that bring it home one after another."""

    def __init__(self, user: User, number: int) -> None:
        self.user = user
        self.folder = user.work / str(number)
        self.values = range(number * TASKS_A_JOB, (number + 1) * TASKS_A_JOB)
        (self.folder / "out").mkdir(parents=True)
        (self.folder / "seed").write_text(SEED_FILE)
        self.job = user.detach("-k", "--in", "seed", "--in", "out", LINE, ":::", *map(str, self.values),
                               cwd=self.folder)
        self.printed: list[int] = []
        self.may_repeat_from = TASKS_A_JOB
        self.start()

    def start(self) -> None:
        self.process = self.user.start("wait", self.job, cwd=self.folder)

    def check_files(self) -> None:
        for value in self.values:
            with contextlib.suppress(FileNotFoundError):
                assert (self.folder / "out" / str(value)).read_text() == content_of(value), f"file {value} is torn"

    def reap(self) -> bool:
        """Takes what the process printed, and returns whether the job is home; if not, starts the next."""
        out, err = self.process.communicate(timeout=PATIENCE_S)
        status = self.process.returncode
        assert status in (0, 3, -signal.SIGKILL) and not CRASH.search(err.decode()), (status, err)
        assert b"replaced" not in err, err
        places = [int(word) - self.values[0] for word in out.split()]
        if places:
            # Only what a killed process was the last to print may come again.
            assert min(self.may_repeat_from, len(self.printed)) <= places[0] <= len(self.printed), (places, err)
            assert places == list(range(places[0], places[-1] + 1)), places
            self.printed = list(range(max(len(self.printed), places[-1] + 1)))
            self.may_repeat_from = places[0] if status < 0 else places[-1] + 1
        self.check_files()
        if status:
            self.start()
            return False
        assert len(self.printed) == TASKS_A_JOB, f"job {self.job} printed only {len(self.printed)} results"
        assert sorted(os.listdir(self.folder / "out")) == sorted(map(str, self.values))
        return True


class Chaos:
    def __init__(self, pool: Pool, seed: int) -> None:
        self.pool = pool
        self.random = random.Random(seed)
        self.cables = [Cable(pool.port) for _ in range(4)]
        self.user = User(pool.programs, pool.folder / "ann")
        self.user.call("login", pool.invite("user", "--name", "ann", "--address", self.cables[0].address))
        for cable in self.cables[1:]:
            add_wired_agent(pool, cable, "ann")
        self.n_jobs = 1
        self.delivery = Delivery(self.user, 0)
        self.mends: list[Callable[[], None]] = []
        self.counts: Counter[str] = Counter()

    def kill(self, daemon: Daemon) -> None:
        assert daemon.process.poll() is None, daemon.log
        daemon.stop(signal.SIGKILL)
        daemon.start()

    def kill_coordinator(self) -> None:
        self.kill(self.pool.coordinator)

    def kill_agent(self) -> None:
        """Never the third: a task that three hosts die under is rightly stopped."""
        self.kill(self.random.choice(self.pool.agents[:2]))

    def kill_dispatcher(self) -> None:
        self.delivery.process.kill()
        self.delivery.process.wait()

    def pause(self) -> None:
        process = self.random.choice([self.delivery.process, self.pool.coordinator.process,
                                      *(agent.process for agent in self.pool.agents)])
        if process.poll() is not None:
            return
        for pid in process.pid, *children_of(process.pid):
            with contextlib.suppress(ProcessLookupError):
                handle = os.pidfd_open(pid)
                self.mends.append(lambda handle=handle: self.resume(handle))  # type: ignore[misc]
                signal.pidfd_send_signal(handle, signal.SIGSTOP)

    @staticmethod
    def resume(handle: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGCONT)
        os.close(handle)

    def partition(self) -> None:
        cable = self.random.choice(self.cables)
        cable.plugged.clear()
        self.mends += [cable.cut] * self.random.randrange(2) + [cable.plugged.set]

    def mend(self) -> None:
        while self.mends:
            self.mends.pop(0)()

    def await_pool(self) -> None:
        self.mend()
        wait_for(lambda: self.user.call("jobs", status=None).returncode == 0, "the pool")

    def keep_busy(self) -> None:
        if self.delivery.process.poll() is not None and self.delivery.reap():
            self.await_pool()
            self.delivery = Delivery(self.user, self.n_jobs)
            self.n_jobs += 1

    def await_progress(self) -> None:
        """Otherwise most faults would hit a pool that is still dialling, and has nothing to lose."""
        def landed() -> tuple[int, int]:
            self.keep_busy()
            return self.n_jobs, len(os.listdir(self.delivery.folder / "out"))

        self.mend()
        before = landed()
        wait_for(lambda: landed() != before, "the pool to recover")

    def run(self, n_faults: int) -> None:
        faults = [self.kill_coordinator, self.kill_agent, self.kill_dispatcher, self.pause, self.partition]
        for _ in range(n_faults):
            if self.random.random() < 0.25:
                self.await_progress()
            time.sleep(self.random.expovariate(1 / 0.04))
            if self.random.random() < 0.6:
                self.mend()
            self.keep_busy()
            fault = self.random.choice(faults)
            self.counts[fault.__name__] += 1
            fault()
        self.mend()
        wait_for(self.delivery.reap, "the last job")
        self.await_pool()
        assert [job["state"] for job in self.user.json("jobs")] == ["done"] * min(self.n_jobs, 1000)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.mend()
        self.delivery.process.kill()
        self.delivery.process.wait()
        for cable in self.cables:
            cable.close()


def run(programs: Path, folder: Path, seed: int, n_faults: int) -> Chaos:
    print(f"chaos with seed {seed}", flush=True)
    with Pool(programs, folder) as pool, Chaos(pool, seed) as chaos:
        chaos.run(n_faults)
    return chaos
