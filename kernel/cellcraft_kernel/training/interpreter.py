"""Sharing the interpreter with the notebook: its interrupts, and its GIL."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cellcraft_kernel.devices.plan import StopFlag

SWITCH_SECONDS = 0.0002


@contextmanager
def interrupts_deferred(stop: StopFlag) -> Iterator[None]:
    """Hold Ctrl-C back until the step and its counters agree. A second one gets through."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or not callable(former := signal.getsignal(signal.SIGINT)):
        yield
        return
    caught: list[Any] = []

    def hold(_: int, frame: Any) -> None:
        caught.append(frame)
        stop.set()
        signal.signal(signal.SIGINT, former)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, former)
    if caught:
        former(signal.SIGINT, caught[0])


@contextmanager
def quick_switching() -> Iterator[None]:
    """On a background thread, shorten the wait for the GIL that a busy cell holds.

    NumPy lets the GIL go some twenty times an epoch, and by default each costs 5 ms to get back.
    """
    former = sys.getswitchinterval()
    if threading.current_thread() is threading.main_thread() or former < 2 * SWITCH_SECONDS:
        yield
        return
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(former)
