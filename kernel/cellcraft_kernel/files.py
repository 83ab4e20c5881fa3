"""Writing a file so that it is always whole."""

import os
import secrets
from pathlib import Path

from cellcraft_kernel.errors import FileError, InvalidTypeError


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InvalidTypeError(f"Expected the path of a file, not {path!r:.60}.")
    return Path(path)


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file with `content`. After a crash or a full disk it is the old or the new."""
    target = as_path(path).resolve()
    scratch = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with scratch.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        return as_path(path).read_bytes()
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
