"""Running a job in a process of its own, which is ended if it takes too long or too much memory."""

import multiprocessing
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, TypeVar

import cloudpickle
import psutil

from cellcraft_kernel import machine
from cellcraft_kernel.errors import CellcraftError, LimitError

T = TypeVar("T")
LOOK_SECONDS = 0.05
START = "fork" if sys.platform == "linux" else "spawn"
"""A fork starts at once, and knows a teacher's own layers. Elsewhere it is unsafe."""


class Limits(NamedTuple):
    seconds: float
    bytes: int


class _Job:
    """A function, which may be a lambda, on its way to another process."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.function = function

    def __getstate__(self) -> bytes:
        return bytes(cloudpickle.dumps(self.function))

    def __setstate__(self, pickled: bytes) -> None:
        self.function = cloudpickle.loads(pickled)


def _work(job: _Job, limits: Limits, answers: Connection) -> None:
    machine.process_limit = psutil.Process().memory_info().rss + limits.bytes
    answers.send(machine.process_limit)
    try:
        answers.send(job.function())
    except CellcraftError as error:
        answers.send(error)


def run_within(limits: Limits, function: Callable[[], T]) -> T:
    """What the function returns, or its CellcraftError, or a LimitError that names the limit."""
    context: Any = multiprocessing.get_context(START)
    answers, sending_end = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(_Job(function), limits, sending_end))
    process.start()
    sending_end.close()
    try:
        most_bytes = answers.recv()  # Starting up does not count.
        deadline, watched = time.monotonic() + limits.seconds, psutil.Process(process.pid)
        while not answers.poll(LOOK_SECONDS):
            if time.monotonic() > deadline:
                raise LimitError(f"It was stopped at the time limit, {limits.seconds:g} s.")
            with suppress(psutil.NoSuchProcess):
                if watched.memory_info().rss > most_bytes:
                    shown = limits.bytes // 2**20
                    raise LimitError(f"It was stopped at the memory limit, {shown:,} MB.")
        answer: T | CellcraftError = answers.recv()
    except EOFError:
        process.join()
        raise LimitError(f"Its process ended, with the code {process.exitcode}.") from None
    finally:
        process.kill()
        process.join()
        answers.close()
    if isinstance(answer, CellcraftError):
        raise answer
    return answer
