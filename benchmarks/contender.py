"""One library in a process of its own, which times workloads when it is asked to.

Each request and each answer is a line of JSON. The process is suspended between requests, so that
its spinning threads cannot slow the contender whose turn it is.
"""

import importlib
import importlib.util
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from workloads import WORKLOADS, Step

PEERS_PYTHON = Path(os.environ.get("CELLCRAFT_PEERS", ".peers")) / "speed" / "bin" / "python"
"""Where JAX and OpenVINO are installed, unless they are beside Cellcraft."""


class Entrant(NamedTuple):
    """A library in one of its settings, which are arguments of `build` in its `in_` module."""

    title: str
    library: str
    precision: str = "float32"
    settings: tuple[tuple[str, object], ...] = ()


COMPILED, NARROW = ("compiled", True), ("narrow", True)
ENTRANTS = {
    "cellcraft": Entrant("Cellcraft", "cellcraft"),
    "cellcraft-bf16": Entrant("Cellcraft", "cellcraft", "bfloat16", (("precision", "bfloat16"),)),
    "torch": Entrant("PyTorch", "torch"),
    "torch-compile": Entrant("PyTorch compiled", "torch", "float32", (COMPILED,)),
    "torch-bf16": Entrant("PyTorch bfloat16", "torch", "bfloat16", (NARROW,)),
    "torch-compile-bf16": Entrant(
        "PyTorch compiled bfloat16", "torch", "bfloat16", (COMPILED, NARROW)
    ),
    "jax": Entrant("JAX", "jax"),
    "onnxruntime": Entrant("onnxruntime", "onnxruntime"),
    "openvino": Entrant("OpenVINO", "openvino"),
    "openvino-bf16": Entrant("OpenVINO bfloat16", "openvino", "bfloat16", (NARROW,)),
}


def python_with(library: str) -> str | None:
    """The interpreter that has the library, if there is one."""
    if importlib.util.find_spec(library):
        return sys.executable
    probe = [str(PEERS_PYTHON), "-c", f"import importlib.metadata as m; m.version({library!r})"]
    is_there = PEERS_PYTHON.exists() and not subprocess.run(probe, capture_output=True).returncode
    return str(PEERS_PYTHON) if is_there else None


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
            [python_with(name) or sys.executable, __file__, name, str(threads)],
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
        self.steps: dict[str, list[Step]] = {}

    def version(self) -> str:
        return str(self.library.VERSION)

    def build(
        self, name: str, train: bool, entrants: list[str], most_variants: int | None = None
    ) -> None:
        """Make each entrant's variants of a workload ready, and run them once."""
        self.steps = {}
        for entrant in entrants:
            settings = dict(ENTRANTS[entrant].settings)
            variants = self.library.build(WORKLOADS[name], train, self.threads, **settings)
            self.steps[entrant] = variants[:most_variants]
            for step in self.steps[entrant]:
                step()

    def load(self, path: str, shape: list[int], entrant: str) -> None:
        """Make an ONNX file with one input of this shape ready, and run it once."""
        inputs = np.random.default_rng(0).standard_normal(shape, np.float32)
        self.steps = {entrant: [self.library.load(path, inputs, self.threads)]}
        self.steps[entrant][0]()

    def peak_memory(self) -> int:
        """Bytes, on Linux."""
        status = dict(
            line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines()
        )
        return 1024 * int(status["VmHWM"].split()[0])

    def time(self, seconds: float) -> dict[str, float]:
        """Each entrant's shortest call. Each of its variants is called for this long."""
        return {
            entrant: min(_shortest(step, seconds) for step in steps)
            for entrant, steps in self.steps.items()
        }


def _shortest(step: Step, seconds: float) -> float:
    shortest, deadline = float("inf"), time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline:
        step()
        shortest = min(shortest, time.perf_counter() - start)
    return shortest


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    server = Server(sys.argv[1], int(sys.argv[2]))
    for line in sys.stdin:
        request, *arguments = json.loads(line)
        print(json.dumps(getattr(server, request)(*arguments)), file=answers, flush=True)
