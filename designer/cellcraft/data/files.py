"""Finding the files that hold data."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, NoReturn

from cellcraft.data.labels import natural_order
from cellcraft_kernel.errors import FileError, InvalidTypeError

TEXT_SUFFIXES = (".txt", ".md", ".rst", ".tex", ".text", ".eml", ".py", ".abc")


class RunningTextError(FileError):
    """What was to be loaded as samples is one long text."""


def existing(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InvalidTypeError(f"Expected the path of a file or a folder, not {path!r:.60}.")
    file = Path(os.path.expanduser(path))  # noqa: PTH111  (never raises, whatever the name)
    if not os.path.exists(file):  # noqa: PTH110  (likewise)
        raise FileError(f"There is no file or folder {os.fspath(path)!r:.200} in {Path.cwd()}.")
    return file


def is_shown(name: str) -> bool:
    """Hidden files, and what macOS and Jupyter leave behind, are no data."""
    return not name.startswith(".") and name != "__MACOSX"


def refuse_folder(error: OSError) -> NoReturn:
    raise FileError(f"Cannot read {error.filename}: {error.strerror}.")


def files_under(folder: Path, suffixes: Collection[str]) -> tuple[list[Path], list[str]]:
    """The files with these suffixes at any depth, in natural order, and the names of all others."""
    found, others = [], []
    for place, inner, names in os.walk(folder, onerror=refuse_folder):
        inner[:] = natural_order(filter(is_shown, inner))
        links = [path for each in inner if (path := Path(place, each)).is_symlink()]
        others += [f"{link.relative_to(folder)}/ (a link)" for link in links]
        for path in (Path(place, name) for name in natural_order(filter(is_shown, names))):
            if path.suffix.lower() in suffixes:
                found.append(path)
            else:
                others.append(str(path.relative_to(folder)))
    return found, others
