"""One library in a process of its own, which times workloads when it is asked to.

Each request and each answer is a line of JSON. The process is suspended between requests, so that
its spinning threads cannot slow the contender whose turn it is.
"""

import importlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from workloads import WORKLOADS, Step


def environment(threads: int, at_its_best: bool = True) -> dict[str, str]:
    settings = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": 1}
    if at_its_best:  # PyTorch is much faster if malloc keeps the memory that it frees
        settings |= {"MALLOC_TRIM_THRESHOLD_": 4 * 10**9, "MALLOC_MMAP_THRESHOLD_": 2 * 10**9}
    inherited = {name: value for name, value in os.environ.items() if name != "OPENBLAS_CORETYPE"}
    return inherited | {name: str(value) for name, value in settings.items()}


class Contender:
    def __init__(self, name: str, threads: int, at_its_best: bool = True) -> None:
        import psutil

        self.name = name
        self.process = psutil.Popen(
            [sys.executable, __file__, name, str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment(threads, at_its_best),
        )

    def ask(self, request: str, *arguments: object) -> Any:
        self.process.resume()
        print(json.dumps([request, *arguments]), file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise SystemExit(f"The process for {self.name} ended early.")
        self.process.suspend()
        return json.loads(answer)

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


class Server:
    def __init__(self, name: str, threads: int) -> None:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
        self.library, self.threads = importlib.import_module(f"in_{name}"), threads
        self.steps: list[Step] = []

    def version(self) -> str:
        return str(self.library.VERSION)

    def build(self, name: str, train: bool, most_variants: int | None = None) -> None:
        """Make each variant ready, and run it once."""
        workload = WORKLOADS[name]
        variants = self.library.variants(workload)[:most_variants]
        self.steps = [self.library.build(workload, train, self.threads, v) for v in variants]
        for step in self.steps:
            step()

    def peak_memory(self) -> int:
        """Bytes, on Linux."""
        status = dict(
            line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines()
        )
        return 1024 * int(status["VmHWM"].split()[0])

    def time(self, seconds: float) -> float:
        """The shortest call of any variant, each of which is called for this long, and twice."""
        shortest = float("inf")
        for step in self.steps:
            deadline, calls = time.perf_counter() + seconds, 0
            while (start := time.perf_counter()) < deadline or calls < 2:
                step()
                shortest, calls = min(shortest, time.perf_counter() - start), calls + 1
        return shortest


if __name__ == "__main__":
    server = Server(sys.argv[1], int(sys.argv[2]))
    for line in sys.stdin:
        request, *arguments = json.loads(line)
        print(json.dumps(getattr(server, request)(*arguments)), flush=True)
