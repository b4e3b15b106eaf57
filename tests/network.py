"""Hosts in network namespaces of their own, on one LAN or on several with a router between them; and a long
way to a port."""

import contextlib
import os
import queue
import socket
import subprocess
import threading
import time
from typing import Sequence

from harness import wait_for

SUBNETS = "192.0.2", "198.51.100"


class Network:
    """`sites` names the hosts of each LAN. `enter` has a prefix for each that runs a command there."""

    def __init__(self, *sites: Sequence[str]) -> None:
        self.sites = sites
        self.addresses = {host: f"{subnet}.{n + 1}"
                          for subnet, site in zip(SUBNETS, sites) for n, host in enumerate(site)}
        self.holders = {name: subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
                        for name in ["router", *self.addresses]}
        self.enter = {name: ["nsenter", f"--net=/proc/{holder.pid}/ns/net"] for name, holder in self.holders.items()}

    def run(self, host: str, tool: str, *lines: str) -> None:
        subprocess.run([*self.enter[host], tool, "-batch", "-"], input="\n".join(lines), text=True, check=True)

    def connect(self) -> None:
        for holder in self.holders.values():
            wait_for(lambda: os.readlink(f"/proc/{holder.pid}/ns/net") != os.readlink("/proc/self/ns/net"))
        subprocess.run([*self.enter["router"], "sysctl", "-q", "net.ipv4.ip_forward=1"], check=True)
        for n, (subnet, site) in enumerate(zip(SUBNETS, self.sites)):
            self.run("router", "ip", f"link add lan{n} up type bridge", f"address add {subnet}.254/24 dev lan{n}")
            for host in site:
                self.run("router", "ip",
                         f"link add {host} up master lan{n} type veth peer name eth0 netns {self.holders[host].pid}")
                self.run(host, "ip", f"address add {self.addresses[host]}/24 dev eth0", "link set eth0 up",
                         "link set lo up", f"route add default via {subnet}.254")

    def slow_down(self, mbit: int) -> None:
        """The link between the sites, each way."""
        self.run("router", "tc", *(f"qdisc add dev lan{n} root tbf rate {mbit}mbit burst 128k latency 50ms"
                                   for n in range(len(self.sites))))

    def __enter__(self) -> "Network":
        try:
            self.connect()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        for holder in self.holders.values():
            holder.kill()
            holder.wait()


class DelayLine:
    """A proxy on loopback that holds all bytes for a while, each way."""

    def __init__(self, far_port: int, delay_s: float) -> None:
        self.far_port = far_port
        self.delay_s = delay_s
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                ends = self.listener.accept()[0], socket.create_connection(("127.0.0.1", self.far_port))
                for source, sink in ends, ends[::-1]:
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    parcels: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
                    threading.Thread(target=self.take, args=[source, parcels], daemon=True).start()
                    threading.Thread(target=self.give, args=[sink, parcels], daemon=True).start()

    def take(self, source: socket.socket, parcels: "queue.SimpleQueue[tuple[float, bytes]]") -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                parcels.put((time.monotonic() + self.delay_s, data))
        parcels.put((0, b""))

    @staticmethod
    def give(sink: socket.socket, parcels: "queue.SimpleQueue[tuple[float, bytes]]") -> None:
        with contextlib.suppress(OSError):
            while (parcel := parcels.get())[1]:
                time.sleep(max(parcel[0] - time.monotonic(), 0))
                sink.sendall(parcel[1])
            sink.shutdown(socket.SHUT_WR)

    def __enter__(self) -> "DelayLine":
        return self

    def __exit__(self, *error: object) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
