"""How many rows go to each part of a pipeline that is split."""

import math
from collections.abc import Sequence

import numpy as np

from cellcraft_kernel.errors import InvalidValueError


def part_sizes(sizes: Sequence[float], total: int) -> list[int]:
    """The rows of each part. What rounding adds or leaves goes to the first that can take it."""
    are_shares = all(isinstance(size, float) for size in sizes) and math.isclose(
        sum(sizes), 1, abs_tol=1e-5
    )
    counts = [round(size * total) if are_shares else size for size in sizes]
    if are_shares:
        excess = sum(counts) - total
        counts[next((i for i, count in enumerate(counts) if count > excess), 0)] -= excess
    if sum(counts) != total or not all(isinstance(n, int | np.integer) and n > 0 for n in counts):
        raise InvalidValueError(
            f"Cannot split {total:,} rows into {sizes}. Give numbers above 0 that add up to "
            f"{total:,}, or shares that add up to 1 and leave no part empty."
        )
    return [int(count) for count in counts]
