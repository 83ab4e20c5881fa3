"""Numbers as people write them: with a decimal point or comma, and perhaps grouped in thousands."""

import math
import re
from collections.abc import Sequence

import numpy as np

from cellcraft_kernel.graph import Array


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


def possible_marks(text: str) -> str:
    """The decimal marks with which it is a number: both for 1.200, and for 12."""
    return "".join(mark for mark, pattern in _WRITTEN.items() if pattern.fullmatch(text))


def is_crowded(low: Array, high: Array, dtype: type = np.float32) -> Array:
    """Whether fewer than 1,000 values of the dtype lie between each two different bounds."""
    with np.errstate(over="ignore", invalid="ignore"):
        step = np.spacing(np.maximum(np.abs(low), np.abs(high)).astype(dtype)).astype(float)
    return np.asarray((high > low) & (high - low < 1000 * step))


def blurred_features(array: Array) -> list[int]:
    """The places along the last axis whose values float32 would round by much of their range."""
    if np.can_cast(array.dtype, np.float32):
        return []
    axes = tuple(range(array.ndim - 1))
    crowded = is_crowded(array.min(axes).astype(float), array.max(axes).astype(float))
    columns = ((place, array[..., place]) for place in np.flatnonzero(crowded).tolist())
    return [place for place, values in columns if (values.astype(np.float32) != values).any()]
