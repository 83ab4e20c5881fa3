"""The bytes of another framework's file, once it is clear that they can be a model."""

import os
from pathlib import Path

from cellcraft_kernel.errors import FileError, LimitError
from cellcraft_kernel.files import read_bytes

LFS_POINTER = b"version https://git-lfs."
MAX_FILE_BYTES = 2**31


def read_model_file(source: str | os.PathLike[str] | bytes) -> bytes:
    if isinstance(source, bytes):
        name, size = "The model", len(source)
    else:
        name = Path(source).name
        size = os.path.getsize(source) if os.path.isfile(source) else 0  # noqa: PTH113, PTH202
    if size > MAX_FILE_BYTES:
        raise LimitError(f"{name} has {size // 2**20:,} MB, and the limit for one file is 2 GB.")
    content = source if isinstance(source, bytes) else read_bytes(source)
    if content.startswith(LFS_POINTER):
        raise FileError(
            f"{name} is a git-lfs pointer, not the file that it stands for. Run `git lfs pull`, "
            "or download the file itself."
        )
    if not content:
        raise FileError(f"{name} is empty.")
    return content
