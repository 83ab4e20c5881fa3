"""Files that an export writes beside the one that the user named. They replace only their own."""

import hashlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from cellcraft_kernel.files import read_bytes

Files: TypeAlias = Mapping[str, Sequence[bytes | memoryview]]
"""The pieces of each file, by its name."""
Mark: TypeAlias = Callable[[Path], bytes]
"""What a main file contains if this side file was written with it."""


def by_name(side: Path) -> bytes:
    """For a name that only this main file's export would use, such as `net.onnx.data`."""
    return side.name.encode()


def by_checksum(side: Path) -> bytes:
    """For a name that anything may have been saved under since, such as `net.ckpt`."""
    return checksum(read_bytes(side)).encode()


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def free_stem(main: Path, sides: Files, mark: Mark = by_checksum) -> str:
    """The first of `net`, `net-2`, … under which the side files of `main` destroy nothing."""

    def is_free(side: Path, pieces: Sequence[bytes | memoryview]) -> bool:
        if not side.is_file():
            return not side.exists()
        if main.is_file() and mark(side) in read_bytes(main):
            return True
        return side.stat().st_size == sum(map(len, pieces)) and read_bytes(side) == b"".join(pieces)

    stems = itertools.chain([main.stem], (f"{main.stem}-{n}" for n in itertools.count(2)))
    return next(
        stem
        for stem in stems
        if all(
            is_free(main.with_name(stem + name.removeprefix(main.stem)), pieces)
            for name, pieces in sides.items()
        )
    )
