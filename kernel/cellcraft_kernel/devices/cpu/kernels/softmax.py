"""Softmax along rows, and the cross-entropy that is built on it."""

import math

from cellcraft_kernel.devices.cpu.kernels.functions import exp, log, log1p
from cellcraft_kernel.devices.cpu.kernels.language import (
    Floats,
    Offsets,
    Words,
    inline,
    integer_at,
    kernel,
)
from cellcraft_kernel.devices.cpu.kernels.vector import (
    LANES,
    Vector,
    first_lanes,
    lane_maximum,
    lane_sum,
    load,
    select,
    store,
    zeros,
)


@inline
def exponentiate(x: Floats, y: Floats, width: int) -> tuple[Vector, Vector]:
    """Write exp(x − peak), which cannot overflow. Returns the peak and the sum."""
    peak, total = zeros() - math.inf, zeros()
    for at in range(0, width, LANES):
        values = select(first_lanes(width - at), load(x + at), -math.inf)
        peak = select(values > peak, values, peak)
    peak = lane_maximum(peak)
    for at in range(0, width, LANES):
        powers = exp(load(x + at) - peak)
        total += select(first_lanes(width - at), powers, 0)
        store(y + at, powers, width - at)
    return peak, lane_sum(total)


@kernel
def softmax(x: Floats, y: Floats, rows: int, width: int, logarithm: int) -> None:
    for row in range(rows):
        values, results = x + row * width, y + row * width
        peak, total = exponentiate(values, results, width)
        if logarithm:
            # The peak's own 1 is left out of the sum, where it would swallow small shares.
            others, peaks = zeros(), zeros()
            for at in range(0, width, LANES):
                is_peak, inside = load(values + at) == peak, first_lanes(width - at)
                others += select(inside, select(is_peak, 0, load(results + at)), 0)
                peaks += select(inside, select(is_peak, 1, 0), 0)
            total = log1p(lane_sum(others) + (lane_sum(peaks) - 1))
            for at in range(0, width, LANES):
                store(results + at, load(values + at) - peak - total, width - at)
        else:
            total = 1 / total
            for at in range(0, width, LANES):
                store(results + at, load(results + at) * total, width - at)


@kernel
def softmax_gradient(
    dy: Floats, y: Floats, dx: Floats, rows: int, width: int, scale: float
) -> None:
    for start in range(0, rows * width, width):
        total = zeros()
        for at in range(0, width, LANES):
            products = load(dy + start + at) * load(y + start + at)
            total += select(first_lanes(width - at), products, 0)
        total = lane_sum(total)
        for at in range(0, width, LANES):
            result = load(y + start + at) * (load(dy + start + at) - total)
            store(dx + start + at, result * scale, width - at)


@kernel
def count_labels(labels: Offsets, label_size: int, rows: int, ignored: int, count: Floats) -> None:
    total = 0
    for row in range(rows):
        total += integer_at(labels, label_size, row) != ignored
    count[0] = total


@kernel
def cross_entropy(
    scores: Floats,
    labels: Offsets,
    label_size: int,
    rows: int,
    width: int,
    ignores: int,
    ignored: int,
    losses: Floats,
    slopes: Floats,  # each loss's gradient for its scores, which it may replace
    stride: int,  # from row to row, in both
    factor: Floats,  # of the slopes
    fault: Words,
) -> None:
    for row in range(rows):
        values, results = scores + row * stride, slopes + row * stride
        label = integer_at(labels, label_size, row)
        is_ignored = ignores != 0 and label == ignored
        if is_ignored or not 0 <= label < width:
            if not is_ignored:
                fault[0] = 1
            losses[row] = 0
            for at in range(0, width, LANES):
                store(results + at, zeros(), width - at)
            continue
        chosen = values[label]
        peak, total = exponentiate(values, results, width)
        store(losses + row, log(total) + (peak - chosen), 1)
        share = factor[0] / total
        for at in range(0, width, LANES):
            store(results + at, load(results + at) * share, width - at)
        results[label] -= factor[0]
