"""Where in its author's source a module is at the moment."""

import linecache
import sys
import traceback
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import torch

_TORCH, _OURS = (str(Path(file).parent) for file in (torch.__file__, __file__))
_PROBES = ("_detect_is_causal_mask",)
"""PyTorch's functions that look at values only to find a faster way to the same result."""


class Place(NamedTuple):
    file: str = ""
    line: int = 0
    is_in_probe: bool = False

    def text(self, offset: int = 0) -> str:
        return linecache.getline(self.file, self.line + offset).strip()

    @property
    def only_checks(self) -> bool:
        """Whether a value that is read here is only printed, or decides whether to raise."""
        if self.text().startswith(("assert", "print(")):
            return True
        ends = next((n for n in range(8) if self.text(n).partition("#")[0].strip()[-1:] == ":"), 0)
        return self.text().startswith(("if", "elif")) and self.text(ends + 1).startswith("raise")

    def __str__(self) -> str:
        if not self.file:
            return ""
        quoted = f" (`{self.text():.120}`)" if self.text() else ""
        return f" at line {self.line} of {Path(self.file).name}{quoted}"


def here() -> Place:
    """The innermost line that is neither PyTorch's nor the importer's."""
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001  (documented, and the quickest)
    is_in_probe = False
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(_OURS) and frame.f_code.co_name in ("record", "state"):
            break  # Further out is the code that asked for the import.
        is_in_probe |= frame.f_code.co_name in _PROBES or frame.f_code.co_name.startswith("_check")
        if not file.startswith((_TORCH, _OURS)):
            return Place(file, frame.f_lineno, is_in_probe)
        frame = frame.f_back
    return Place(is_in_probe=is_in_probe)


def raised_at(error: BaseException) -> Place:
    """The innermost line of an error's traceback that is neither PyTorch's nor the importer's."""
    frames = reversed(traceback.extract_tb(error.__traceback__))
    own = (each for each in frames if not each.filename.startswith((_TORCH, _OURS)))
    return next((Place(each.filename, each.lineno or 0) for each in own), Place())
