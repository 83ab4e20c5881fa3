"""Attention's two products against a cache: see operators/decoding.py."""

from cellcraft_kernel.devices.cpu.kernels.language import Floats, Offsets, Words, kernel
from cellcraft_kernel.devices.cpu.kernels.vector import (
    LANES,
    first_lanes,
    lane_sum,
    load,
    select,
    store,
    zeros,
)

WIDE = 4 * LANES


def scores(
    own: Floats,
    new: Floats,
    cache: Floats,
    positions: Offsets,
    result: Floats,
    first_head: int,
    heads: int,
    heads_per_group: int,
    rows: int,
    capacity: int,
    features: int,
    fault: Words,
) -> None:
    start = positions[0]
    if not 0 <= start <= capacity - rows:
        fault[0] = 1
        return
    whole = features // LANES * LANES
    for line in range(heads * rows):
        group, seen = (first_head + line // rows) // heads_per_group, start + line % rows + 1
        query, target = own + line * features, result + line * capacity
        earlier, later = (
            cache + group * capacity * features,
            new + (group * rows - start) * features,
        )
        for place in range(seen):
            key, total = (earlier if place < start else later) + place * features, zeros()
            for at in range(0, whole, LANES):
                total += load(query + at) * load(key + at)
            if whole < features:
                rest = load(query + whole) * load(key + whole)
                total += select(first_lanes(features - whole), rest, 0)
            store(
                target + place, lane_sum(total), capacity - place
            )  # The next overwrites the rest.
        for place in range(seen, capacity, LANES):
            store(target + place, zeros(), capacity - place)


def mix(
    own: Floats,
    new: Floats,
    cache: Floats,
    positions: Offsets,
    result: Floats,
    first_head: int,
    heads: int,
    heads_per_group: int,
    rows: int,
    capacity: int,
    features: int,
    fault: Words,
) -> None:
    start = positions[0]
    if not 0 <= start <= capacity - rows:
        fault[0] = 1
        return
    for line in range(heads * rows):
        group, seen = (first_head + line // rows) // heads_per_group, start + line % rows + 1
        weights = own + line * capacity
        earlier, later = (
            cache + group * capacity * features,
            new + (group * rows - start) * features,
        )
        for at in range(0, features, WIDE):
            total = zeros(WIDE)
            for place in range(seen):
                value = (earlier if place < start else later) + place * features
                total += weights[place] * load(value + at, WIDE)
            store(result + line * features + at, total, features - at)


kernel(scores, "decoding.scores")
kernel(mix, "decoding.mix")
