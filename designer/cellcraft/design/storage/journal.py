"""Replacing a file and its partner as one, between processes and across a kill.

Both are first written under hidden names: the partner, then the main file. Moving the partner into
place commits the change. So a staged partner marks a change to discard, and a main file that is
staged alone marks one to finish.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from cellcraft_kernel.errors import FileError
from cellcraft_kernel.files import move_over, write_durably

WAIT_SECONDS = 30.0


class Journal:
    def __init__(self, main: Path) -> None:
        self._main = main = main.resolve()
        self._lock, self._first, self._second = (
            main.parent / f".{main.name}.{suffix}" for suffix in ("lock", "1.part", "2.part")
        )

    @property
    def is_in_use(self) -> bool:
        """Whether anything was ever written through it."""
        return any(map(os.path.exists, (self._lock, self._first, self._second)))

    @property
    def committed(self) -> Path:
        """Where the main file's latest content is."""
        is_halfway = os.path.exists(self._second) and not os.path.exists(self._first)  # noqa: PTH110
        return self._second if is_halfway else self._main

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out, and settle what a killed one left."""
        self._main.parent.stat()  # The lock would make a folder that is missing.
        # Whoever may write in a shared folder may take the lock.
        lock = filelock.FileLock(self._lock, WAIT_SECONDS, mode=0o666, poll_interval=0.005)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise FileError(
                f"Another program has been saving {self._main.name} for {WAIT_SECONDS:.0f} "
                "seconds. Try again once it has finished."
            ) from None
        try:
            self._settle()
            yield
        finally:
            lock.release()

    def commit(self, files: Mapping[Path, bytes]) -> None:
        """Replace the partner, the main file, or both in that order. The lock must be held."""
        try:
            for staged, content in zip((self._first, self._second), files.values(), strict=False):
                write_durably(staged, content)
            if files:
                move_over(self._first, next(iter(files)).resolve())
        finally:
            self._settle()

    def _settle(self) -> None:
        if self._first.exists():
            self._second.unlink(missing_ok=True)
            self._first.unlink()
        with suppress(FileNotFoundError):
            move_over(self._second, self._main)
