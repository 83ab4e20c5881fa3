"""Numbers as people write them: with a decimal point or comma, and perhaps grouped in thousands."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from cellcraft_kernel.graph import Array

GAPS = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "?", "-", "--", "<na>"))
"""What stands for a missing value, in lower case."""


def _pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{grouping}' \xa0\u202f]\d{{3}})+"
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?")


_WRITTEN = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_BARE = {mark: re.compile(f"[-+0-9eE{mark} ]*") for mark in ".,"}
_PLAIN = {
    mark: str.maketrans({mark: ".", "−": "-", **dict.fromkeys(f"{other}' \xa0\u202f")})
    for mark, other in (".,", ",.")
}


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _WRITTEN.values())


def read_number(text: str, mark: str) -> float:
    """NaN if it is not a number with this decimal mark."""
    return float(text.translate(_PLAIN[mark])) if _WRITTEN[mark].fullmatch(text) else math.nan


def read_plain_numbers(texts: Sequence[str], mark: str) -> Array | None:
    """All at once, which is much quicker. None if any is grouped, missing or not a number."""
    if not _BARE[mark].fullmatch(joined := " ".join(texts)):
        return None
    try:
        numbers = np.array(joined.replace(mark, ".").split(" "), float)
    except ValueError:
        return None
    return numbers if len(numbers) == len(texts) else None


def decimal_marks(texts: Iterable[str]) -> tuple[set[str], str | None]:
    """The marks that the texts prove, and an example of one that could be read in two ways."""
    proven, ambiguous = set(), None
    for text in texts:
        if "," in text or "." in text:
            marks = [mark for mark, pattern in _WRITTEN.items() if pattern.fullmatch(text)]
            if len(marks) == 1:
                proven.add(marks[0])
            elif marks and (ambiguous is None or "," in text):
                ambiguous = text
    return proven, ambiguous
