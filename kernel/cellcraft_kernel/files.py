"""Writing a file so that it is always whole."""

import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cellcraft_kernel.errors import FileError, InvalidTypeError

ABANDONED_AFTER_SECONDS = 60
HELD_FOR_SECONDS = 3.0
"""How long a file may be open elsewhere before replacing it is given up."""


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InvalidTypeError(f"Expected the path of a file, not {path!r:.60}.")
    return Path(path)


def write_durably(path: Path, content: bytes) -> None:
    """Make a new file, and wait until the disk has it."""
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def move_over(source: Path, target: Path) -> None:
    """Put a new file in the place of `target`, with the permissions that that one has.

    Windows refuses while either is open. Watchers, indexers and virus scanners soon let go.
    """
    with suppress(OSError):  # There may be none yet, or the file system may have no permissions.
        source.chmod(stat.S_IMODE(target.stat().st_mode))
    deadline = time.monotonic() + HELD_FOR_SECONDS
    while True:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if time.monotonic() > deadline:
                cause = f"{target.name} is open in another program, or is read-only"
                raise PermissionError(error.errno, cause) from error
        time.sleep(0.005)


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """A folder for files that will be moved to `parent`, removed at the end.

    `tempfile`'s are private, and on Windows a file keeps the permissions of where it was made.
    """
    folder = parent / f"{prefix}{secrets.token_hex(4)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file with `content`. After a crash or a full disk it is the old or the new."""
    target = as_path(path).resolve()
    scratch = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        write_durably(scratch, content)
        move_over(scratch, target)
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def remove_abandoned_parts(folder: Path) -> None:
    """Remove what `write_atomically` left in a process that was killed."""
    for part in folder.glob(f".{'[0-9a-f]' * 12}.part"):
        with suppress(OSError):
            if time.time() - part.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                part.unlink()


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        return as_path(path).read_bytes()
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
