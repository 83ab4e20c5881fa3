"""Hosts in network namespaces of their own, joined through this process by links that it carries.

It must run in a namespace of its own too: see `in_own_namespace`. Nothing leads out of these.
"""

import fcntl
import itertools
import os
import queue
import struct
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import distributed

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000
MTU, PORT = 65000, 8786
QUICK_TO_GIVE_UP = {
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "12s",
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "12s",
}


def in_own_namespace(module, *arguments):
    """The command that runs a module where there is no network but the one that it makes."""
    return ["unshare", "--net", sys.executable, "-m", module, *arguments]


def _tunnel(name):
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TUN | IFF_NO_PI))
    return descriptor


def _ip(*commands, inside=None):
    enter = ["nsenter", f"--net=/proc/{inside}/ns/net"] if inside else []
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Host:
    """One process, whose packets take `delay` seconds each way, or are lost while `is_cut`."""

    def __init__(self, number, *command):
        self.address, gateway = f"10.0.{number}.2", f"10.0.{number}.1"
        self.delay, self.is_cut = 0.0, False
        self.process = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", 'echo; read _; exec "$@"', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.process.stdout.readline()  # It is in its namespace.
        near, far = _tunnel(f"near{number}"), _tunnel(f"far{number}")
        _ip(
            f"link set far{number} netns {self.process.pid}",
            f"address add {gateway}/24 dev near{number}",
            f"link set near{number} mtu {MTU} up",
        )
        _ip(
            "link set lo up",
            f"address add {self.address}/24 dev far{number}",
            f"link set far{number} mtu {MTU} up",
            f"route add default via {gateway}",
            inside=self.process.pid,
        )
        for source, target in ((near, far), (far, near)):
            packets = queue.SimpleQueue()
            threading.Thread(target=self._take, args=(source, packets), daemon=True).start()
            threading.Thread(target=self._deliver, args=(packets, target), daemon=True).start()
        self.process.stdin.close()

    def _take(self, source, packets):
        with suppress(OSError):  # The far end goes with its host.
            while packet := os.read(source, MTU):
                if not self.is_cut:
                    packets.put((time.monotonic() + self.delay, packet))

    def _deliver(self, packets, target):
        with suppress(OSError):
            while True:
                due, packet = packets.get()
                time.sleep(max(0, due - time.monotonic()))
                os.write(target, packet)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Cluster:
    def __init__(self, stack):
        self._stack, self._numbers = stack, itertools.count(1)
        self.scheduler = self._start("scheduler", f"--port={PORT}")
        self.address = f"tcp://{self.scheduler.address}:{PORT}"

    def _start(self, *arguments):
        number = next(self._numbers)
        options = (f"--host=10.0.{number}.2", "--no-dashboard")
        host = Host(number, sys.executable, "-m", "dask", *arguments, *options)
        self._stack.callback(host.kill)
        return host

    def add_worker(self):
        return self._start("worker", self.address, "--no-nanny", "--nthreads=1")

    def connect(self, workers):
        client = distributed.Client(self.address, timeout=30, set_as_default=False)
        self._stack.callback(client.close, timeout=5)
        client.wait_for_workers(workers, timeout=120)
        return client


@contextmanager
def cluster():
    links = subprocess.run(["ip", "-brief", "link"], capture_output=True, text=True, check=True)
    assert " UP " not in links.stdout and "LOWER_UP" not in links.stdout, "not a new namespace"
    _ip("link set lo up")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    with ExitStack() as stack:
        yield Cluster(stack)
