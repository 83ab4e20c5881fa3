"""Batch normalisation of rows of channels, and layer normalisation along rows."""

from cellcraft_kernel.devices.cpu.kernels.functions import clamp
from cellcraft_kernel.devices.cpu.kernels.language import Floats, kernel, prefetch
from cellcraft_kernel.devices.cpu.kernels.vector import (
    LANES,
    first_lanes,
    lane_sum,
    load,
    select,
    sqrt,
    store,
    zeros,
)

RUN = 16  # rows for which one vector of channels keeps its figures in registers
AHEAD = 2048


@kernel
def batch_moments(x: Floats, rows: int, channels: int, moments: Floats) -> None:
    """Add to four rows of `moments`: a count, a shift, and the sums of x − shift and its square.

    The shift is near the mean, without which float32 would lose the variance of large values.
    """
    counts, shifts = moments, moments + channels
    sums, squares = moments + 2 * channels, moments + 3 * channels
    for channel in range(0, channels, LANES):
        if counts[channel] == 0:
            total = zeros()
            for row in range(min(rows, RUN)):
                total += load(x + rows // min(rows, RUN) * row * channels + channel)
            store(shifts + channel, total / min(rows, RUN), channels - channel)
        store(counts + channel, load(counts + channel) + rows, channels - channel)
    for first_row in range(0, rows, 4 * RUN):
        for channel in range(0, channels, LANES):
            shift, total, square = load(shifts + channel), zeros(), zeros()
            for row in range(first_row, min(first_row + 4 * RUN, rows)):
                shifted = load(x + row * channels + channel) - shift
                total += shifted
                square += shifted * shifted
            store(sums + channel, load(sums + channel) + total, channels - channel)
            store(squares + channel, load(squares + channel) + square, channels - channel)


@kernel
def batch_statistics(
    moments: Floats,
    threads: int,
    thread_stride: int,
    channels: int,
    epsilon: float,
    gamma: Floats,
    mean: Floats,
    variance: Floats,
    inverse: Floats,
    scale: Floats,
) -> None:
    """Merge the threads' moments, by the formula of Chan, Golub and LeVeque."""
    for channel in range(0, channels, LANES):
        count, centre, spread = zeros(), zeros(), zeros()
        for thread in range(threads):
            part = moments + thread * thread_stride + channel
            if part[0] > 0:
                added, total = load(part), load(part + 2 * channels)
                step = load(part + channels) + total / added - centre
                share = added / (count + added)
                spread += load(part + 3 * channels) - total * total / added
                spread += step * count * share * step
                centre += step * share
                count += added
        spread = select(spread < 0, 0, spread) / count
        reciprocal = 1 / sqrt(spread + epsilon)
        store(mean + channel, centre, channels - channel)
        store(variance + channel, spread, channels - channel)
        store(inverse + channel, reciprocal, channels - channel)
        store(scale + channel, reciprocal * load(gamma + channel), channels - channel)


@kernel
def batch_normalize(
    x: Floats,
    y: Floats,
    rows: int,
    channels: int,
    mean: Floats,
    scale: Floats,
    beta: Floats,
    addend: Floats,
    low: float,
    high: float,
) -> None:
    for first_row in range(0, rows, RUN):
        for channel in range(0, channels, LANES):
            centre, factor, shift = (
                load(mean + channel),
                load(scale + channel),
                load(beta + channel),
            )
            for row in range(first_row, min(first_row + RUN, rows)):
                at = row * channels + channel
                prefetch(x + at + AHEAD)
                result = (load(x + at) - centre) * factor + shift
                if addend:
                    prefetch(addend + at + AHEAD)
                    result += load(addend + at)
                store(y + at, clamp(result, low, high), channels - channel)


@kernel
def batch_gradient_sums(
    x: Floats, dy: Floats, rows: int, channels: int, mean: Floats, sums: Floats
) -> None:
    """Add to the two rows of `sums`: dy, and dy × (x − mean)."""
    products = sums + channels
    for first_row in range(0, rows, 2 * RUN):
        for channel in range(0, channels, LANES):
            centre, total, product = load(mean + channel), zeros(), zeros()
            for row in range(first_row, min(first_row + 2 * RUN, rows)):
                at = row * channels + channel
                prefetch(x + at + AHEAD)
                total += load(dy + at)
                product += load(dy + at) * (load(x + at) - centre)
            store(sums + channel, load(sums + channel) + total, channels - channel)
            store(products + channel, load(products + channel) + product, channels - channel)


@kernel
def batch_gradient(
    x: Floats,
    dy: Floats,
    dx: Floats,
    rows: int,
    channels: int,
    share: float,  # one over the rows of the whole batch
    gamma: Floats,
    mean: Floats,
    inverse: Floats,
    dgamma: Floats,
    dbeta: Floats,
) -> None:
    for first_row in range(0, rows, RUN):
        for channel in range(0, channels, LANES):
            centre, reciprocal = load(mean + channel), load(inverse + channel)
            scale = load(gamma + channel) * reciprocal
            level, slope = (
                load(dbeta + channel) * share,
                load(dgamma + channel) * share * reciprocal,
            )
            for row in range(first_row, min(first_row + RUN, rows)):
                at = row * channels + channel
                prefetch(x + at + AHEAD)
                prefetch(dy + at + AHEAD)
                inner = load(dy + at) - level - (load(x + at) - centre) * slope
                store(dx + at, inner * scale, channels - channel)


@kernel
def layer_normalize(
    x: Floats,
    y: Floats,
    rows: int,
    width: int,
    epsilon: float,
    gamma: Floats,
    beta: Floats,
    mean: Floats,
    inverse: Floats,
) -> None:
    share = 1 / width
    for row in range(rows):
        values, total, square = x + row * width, zeros(), zeros()
        for at in range(0, width, LANES):
            total += select(first_lanes(width - at), load(values + at), 0)
        centre = lane_sum(total) * share
        for at in range(0, width, LANES):
            centred = select(first_lanes(width - at), load(values + at) - centre, 0)
            square += centred * centred
        reciprocal = 1 / sqrt(lane_sum(square) * share + epsilon)
        store(mean + row, centre, 1)
        store(inverse + row, reciprocal, 1)
        for at in range(0, width, LANES):
            normal = (load(values + at) - centre) * reciprocal
            store(y + row * width + at, normal * load(gamma + at) + load(beta + at), width - at)


@kernel
def layer_gradient(
    x: Floats,
    dy: Floats,
    dx: Floats,
    rows: int,
    width: int,
    gamma: Floats,
    mean: Floats,
    inverse: Floats,
    dgamma: Floats,  # added to, as is dbeta
    dbeta: Floats,
) -> None:
    share = 1 / width
    for row in range(rows):
        start, centre, reciprocal = row * width, mean[row], inverse[row]
        total, product = zeros(), zeros()
        for at in range(0, width, LANES):
            normal, upstream = (load(x + start + at) - centre) * reciprocal, load(dy + start + at)
            store(dgamma + at, load(dgamma + at) + upstream * normal, width - at)
            store(dbeta + at, load(dbeta + at) + upstream, width - at)
            scaled = upstream * load(gamma + at)
            total += select(first_lanes(width - at), scaled, 0)
            product += select(first_lanes(width - at), scaled * normal, 0)
        level, slope = lane_sum(total) * share, lane_sum(product) * share
        for at in range(0, width, LANES):
            normal = (load(x + start + at) - centre) * reciprocal
            inner = load(dy + start + at) * load(gamma + at) - level - normal * slope
            store(dx + start + at, inner * reciprocal, width - at)
