"""Kernels that choose elements: by index, by the maximum of a window, or by chance."""

from cellcraft_kernel.devices.cpu.kernels.functions import gated, maximum
from cellcraft_kernel.devices.cpu.kernels.language import (
    Floats,
    Offsets,
    Words,
    integer_at,
    kernel,
)
from cellcraft_kernel.devices.cpu.kernels.randomness import stream_key, survivors
from cellcraft_kernel.devices.cpu.kernels.vector import (
    LANES,
    load,
    select,
    store,
)


@kernel
def index_rows(
    table: Floats,  # planes × size × width
    picked: Floats,  # planes × count × width
    planes: int,
    size: int,
    count: int,
    width: int,
    indices: Offsets,
    index_size: int,
    weights: Floats,  # for each index, if any
    scatters: int,  # whether rows go from `picked` to `table`
    accumulate: int,
    from_end: int,  # whether an index may be negative
    fault: Words,
) -> None:
    lowest = -size if from_end else 0
    for plane in range(planes):
        for place in range(count):
            index = integer_at(indices, index_size, place)
            if not lowest <= index < size:
                fault[0], index = 1, 0
            source = table + (plane * size + (index + size if index < 0 else index)) * width
            target = picked + (plane * count + place) * width
            if scatters:
                source, target = target, source
            for at in range(0, width, LANES):
                values = load(source + at)
                if weights:
                    values *= weights[place]
                if accumulate:
                    values += load(target + at)
                store(target + at, values, width - at)


@kernel
def label_mask(
    mask: Floats,  # zeros
    labels: Offsets,
    label_size: int,
    rows: int,
    width: int,
    ignores: int,
    ignored: int,
    fault: Words,
) -> None:
    for row in range(rows):
        label = integer_at(labels, label_size, row)
        if ignores and label == ignored:
            continue
        if 0 <= label < width:
            mask[row * width + label] = 1
        else:
            fault[0] = 1


@kernel
def max_pool(
    x: Floats,
    y: Floats,
    windows: int,
    window_offsets: Offsets,  # into x and y
    taps: int,
    tap_offsets: Offsets,
    channels: int,
) -> None:
    for window in range(windows):
        cells, result = x + window_offsets[2 * window], y + window_offsets[2 * window + 1]
        for channel in range(0, channels, LANES):
            peak = load(cells + channel)
            for tap in range(1, taps):
                peak = maximum(peak, load(cells + tap_offsets[tap] + channel))
            store(result + channel, peak, channels - channel)


@kernel
def max_pool_gradient(
    x: Floats,
    y: Floats,
    dy: Floats,
    dx: Floats,
    windows: int,
    window_offsets: Offsets,  # into x and dx, and into y and dy
    taps: int,
    tap_offsets: Offsets,
    channels: int,
    accumulate: int,
    is_gated: int,  # whether x came from a clamp, whose gradient is taken too
    low: float,
    high: float,
) -> None:
    for window in range(windows):
        for channel in range(0, channels, LANES):
            corner = window_offsets[2 * window] + channel
            place = window_offsets[2 * window + 1] + channel
            peak, unclaimed = load(y + place), load(dy + place)
            if is_gated:
                unclaimed = gated(unclaimed, peak, low, high)
            for tap in range(taps):
                cell = corner + tap_offsets[tap]
                wins = load(x + cell) == peak
                share = select(wins, unclaimed, 0)
                unclaimed = select(wins, 0, unclaimed)
                if accumulate:
                    share += load(dx + cell)
                store(dx + cell, share, channels - channel)


@kernel
def dropout(
    x: Floats,
    y: Floats,
    first: int,
    count: int,
    clock: Words,
    stream: int,
    threshold: int,
    scale: float,
) -> None:
    key = stream_key(clock, stream)
    for at in range(0, count, LANES):
        factor = select(survivors(key, first + at, 1, threshold), scale, 0)
        store(y + at, load(x + at) * factor, count - at)
