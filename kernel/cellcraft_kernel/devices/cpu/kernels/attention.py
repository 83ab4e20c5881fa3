"""Attention a tile of scores at a time, so that its memory is linear in the length.

A tile has a row for each of some keys, and a lane for each of `WIDTH` queries. The softmax then
runs down the rows with no sum across lanes, and keys and values are read where they lie. Only the
queries and the results are transposed. Each query keeps the peak and the total of its scores so
far, and what it has gathered is scaled down whenever the peak rises. The backward pass makes each
tile again from the final peaks and totals. Keys that none of a tile's queries sees are skipped.
"""

import math
from typing import Any

import numpy as np

from cellcraft_kernel.devices.cpu.kernels.blocks import WIDTH, any_lane, clear, multiply, transpose
from cellcraft_kernel.devices.cpu.kernels.functions import decay
from cellcraft_kernel.devices.cpu.kernels.language import (
    Floats,
    Offsets,
    Words,
    inline,
    kernel,
)
from cellcraft_kernel.devices.cpu.kernels.randomness import stream_key, survivors
from cellcraft_kernel.devices.cpu.kernels.vector import (
    LANES,
    Vector,
    first_lanes,
    lane_sum,
    load,
    select,
    store,
    zeros,
)
from cellcraft_kernel.devices.cpu.records import HEAD_COLUMNS, TILE_KEYS

HIDDEN = -math.inf
LOWEST = float(np.finfo(np.float32).min)
"""The peak before any score. It is finite, so that a hidden score less the peak is not NaN."""

QUERY, KEY, VALUE, Y, MASK, NUMBER, MEMBER, DY, DQUERY, DKEY, DVALUE = range(len(HEAD_COLUMNS))
FORWARD_COLUMNS, BACKWARD_COLUMNS = MEMBER, len(HEAD_COLUMNS)


@inline
def penalties(mask: Any, key: int, lane: int) -> Vector:
    """What a mask adds to one key's scores. It has a number for each query, or one for all."""
    start, by_query, by_key = mask
    return load(start + key * by_key + lane) if by_query else zeros() + start[key * by_key]


@inline
def is_hidden(mask: Any, key: int, queries: int) -> bool:
    for lane in range(0, queries, LANES):
        sees = select(penalties(mask, key, lane) == HIDDEN, 0, 1)
        if any_lane(select(first_lanes(queries - lane), sees, 0) > 0):
            return False
    return True


@inline
def seen_keys(mask: Any, first: int, end: int, queries: int) -> tuple[int, int]:
    """A range of keys, without those at its ends that the mask hides from all the queries."""
    if mask[0]:
        while first < end and is_hidden(mask, first, queries):
            first += 1
        while first < end and is_hidden(mask, end - 1, queries):
            end -= 1
    return first, end


@inline
def hide(scores: Floats, mask: Any, first: int, end: int, present: int) -> None:
    """Apply the mask, and hide each key from the queries before it. Lane 0 is at key `present`."""
    if mask[0]:
        for key in range(first, end):
            for lane in range(0, WIDTH, LANES):
                place = scores + (key - first) * WIDTH + lane
                store(place, load(place) + penalties(mask, key, lane))
    for key in range(max(first, present + 1), end):
        for lane in range(0, WIDTH, LANES):
            place = scores + (key - first) * WIDTH + lane
            store(place, select(first_lanes(key - present - lane), HIDDEN, load(place)))


@inline
def drop(tile: Floats, dropout: Any, first_query: int, first: int, end: int) -> None:
    """Dropout, in which element [query, key] is number `query × key_count + key`."""
    random_key, threshold, scale, key_count = dropout
    for key in range(first, end):
        for lane in range(0, WIDTH, LANES):
            place, number = tile + (key - first) * WIDTH + lane, (first_query + lane) * key_count
            stays = survivors(random_key, number + key, key_count, threshold)
            store(place, load(place) * select(stays, scale, 0))


@inline
def exponentiate(scores: Floats, rows: int, peak: Vector) -> tuple[Vector, Vector]:
    """Replace a tile with exp(score − the new peak). Returns that peak and the rows' sum."""
    other = peak  # Two chains of comparisons, so that neither waits for the other.
    for row in range(rows):
        score = load(scores + row * WIDTH, WIDTH)
        peak, other = other, select(score > peak, score, peak)
    peak, total = select(other > peak, other, peak), zeros(WIDTH)
    for row in range(rows):
        power = decay(load(scores + row * WIDTH, WIDTH) - peak)
        store(scores + row * WIDTH, power)
        total += power
    return peak, total


@inline
def scale_rows(tile: Floats, rows: int, factors: Vector) -> None:
    for row in range(rows):
        store(tile + row * WIDTH, load(tile + row * WIDTH, WIDTH) * factors)


def attend(
    queries: Floats,
    keys: Floats,
    values: Floats,
    y: Floats,
    mask: Floats,  # added to the scores, if there is one
    peaks: Floats,  # heads × queries, as is `shares`, which is 1 / total
    shares: Floats,
    scratch: Floats,  # (TILE_KEYS + features + value_features) × WIDTH
    heads: int,
    head_offsets: Offsets,
    query_count: int,
    key_count: int,
    features: int,
    value_features: int,
    query_row: int,
    key_row: int,
    value_row: int,
    y_row: int,
    mask_by_query: int,  # 0 or 1
    mask_by_key: int,
    scale: float,
    is_causal: int,
    clock: Words,  # null without dropout
    stream: int,
    threshold: int,
    survivor_scale: float,
    first_head: int,
) -> None:
    scores = scratch
    asking = scores + TILE_KEYS * WIDTH
    gathered = asking + features * WIDTH
    dropout = stream_key(clock, stream) if clock else 0, threshold, survivor_scale, key_count
    for head in range(heads):
        starts = head_offsets + head * FORWARD_COLUMNS
        for query in range(0, query_count, WIDTH):
            count, place = min(WIDTH, query_count - query), starts[NUMBER] * query_count + query
            own_queries = queries + starts[QUERY] + query * query_row, query_row
            own_mask = mask + starts[MASK] + query * mask_by_query, mask_by_query, mask_by_key
            transpose((asking, WIDTH), own_queries, count, features, scale)
            clear(gathered, WIDTH, value_features, WIDTH)
            peak, total = zeros(WIDTH) + LOWEST, zeros(WIDTH)
            present = query if is_causal else key_count
            limit = min(present + count, key_count)
            for block in range(0, limit, TILE_KEYS):
                first, end = seen_keys(own_mask, block, min(block + TILE_KEYS, limit), count)
                rows = end - first
                if rows == 0:
                    continue
                own_keys = keys + starts[KEY] + first * key_row, key_row
                sizes = rows, features, WIDTH
                multiply((scores, WIDTH), own_keys, 1, (asking, WIDTH), sizes, False)
                hide(scores, own_mask, first, end, present)
                new_peak, added = exponentiate(scores, rows, peak)
                fading = decay(peak - new_peak)
                peak, total = new_peak, total * fading + added
                if block:
                    scale_rows(gathered, value_features, fading)
                if clock:
                    drop(scores, dropout, first_head * query_count + place, first, end)
                own_values = values + starts[VALUE] + first * value_row, 1
                sizes = value_features, rows, WIDTH
                multiply((gathered, WIDTH), own_values, value_row, (scores, WIDTH), sizes, True)
            share = select(total == 0, 0, 1 / total)
            store(peaks + place, peak, count)
            store(shares + place, share, count)
            scale_rows(gathered, value_features, share)
            own_y = y + starts[Y] + query * y_row, y_row
            transpose(own_y, (gathered, WIDTH), value_features, count, 1.0)


@inline
def dot(a: Floats, b: Floats, count: int) -> Vector:
    """In every lane."""
    total = zeros()
    for at in range(0, count, LANES):
        total += select(first_lanes(count - at), load(a + at) * load(b + at), 0)
    return lane_sum(total)


def attend_singly(
    queries: Floats,
    keys: Floats,
    values: Floats,
    y: Floats,
    mask: Floats,
    peaks: Floats,
    shares: Floats,
    scratch: Floats,  # key_count
    heads: int,
    head_offsets: Offsets,
    query_count: int,
    key_count: int,
    features: int,
    value_features: int,
    query_row: int,
    key_row: int,
    value_row: int,
    y_row: int,
    mask_by_query: int,
    mask_by_key: int,
    scale: float,
    is_causal: int,
) -> None:
    """`attend` for too few queries to fill a tile: one at a time, with features in the lanes."""
    for head in range(heads):
        starts = head_offsets + head * FORWARD_COLUMNS
        for query in range(query_count):
            own_mask = mask + starts[MASK] + query * mask_by_query, 0, mask_by_key
            limit = min(query + 1, key_count) if is_causal else key_count
            first, end = seen_keys(own_mask, 0, limit, 1)
            asking = queries + starts[QUERY] + query * query_row
            peak, total = zeros() + LOWEST, zeros()
            for key in range(first, end):
                score = dot(asking, keys + starts[KEY] + key * key_row, features) * scale
                if mask:
                    score += penalties(own_mask, key, 0)
                peak = select(score > peak, score, peak)
                store(scratch + key, score, 1)
            for key in range(first, end, LANES):
                power = select(first_lanes(end - key), decay(load(scratch + key) - peak), 0)
                store(scratch + key, power, end - key)
                total += power
            total = lane_sum(total)
            share, place = select(total == 0, 0, 1 / total), starts[NUMBER] * query_count + query
            store(peaks + place, peak, 1)
            store(shares + place, share, 1)
            own_values, own_y = values + starts[VALUE], y + starts[Y] + query * y_row
            for at in range(0, value_features, WIDTH):
                gathered = zeros(WIDTH)
                for key in range(first, end):
                    gathered += scratch[key] * load(own_values + key * value_row + at, WIDTH)
                store(own_y + at, gathered * shares[place], value_features - at)


def attend_backward(
    queries: Floats,
    keys: Floats,
    values: Floats,
    y: Floats,
    mask: Floats,
    peaks: Floats,
    shares: Floats,
    scratch: Floats,  # (2 × TILE_KEYS + 2 × features + value_features + 1) × WIDTH
    heads: int,
    head_offsets: Offsets,
    query_count: int,
    key_count: int,
    features: int,
    value_features: int,
    query_row: int,
    key_row: int,
    value_row: int,
    y_row: int,
    mask_by_query: int,
    mask_by_key: int,
    scale: float,
    is_causal: int,
    clock: Words,
    stream: int,
    threshold: int,
    survivor_scale: float,
    first_head: int,
    dy: Floats,
    dqueries: Floats,
    dkeys: Floats,
    dvalues: Floats,
    dy_row: int,
    dquery_row: int,
    dkey_row: int,
    dvalue_row: int,
) -> None:
    weights = scratch
    slopes = weights + TILE_KEYS * WIDTH
    asking = slopes + TILE_KEYS * WIDTH
    dasking = asking + features * WIDTH
    upstream = dasking + features * WIDTH
    levels = upstream + value_features * WIDTH
    dropout = stream_key(clock, stream) if clock else 0, threshold, survivor_scale, key_count
    for head in range(heads):
        starts = head_offsets + head * BACKWARD_COLUMNS
        if starts[MEMBER] == 0:
            clear(dkeys + starts[DKEY], dkey_row, key_count, features)
            clear(dvalues + starts[DVALUE], dvalue_row, key_count, value_features)
        for query in range(0, query_count, WIDTH):
            count, place = min(WIDTH, query_count - query), starts[NUMBER] * query_count + query
            own_queries = queries + starts[QUERY] + query * query_row, query_row
            own_dy = dy + starts[DY] + query * dy_row, dy_row
            own_mask = mask + starts[MASK] + query * mask_by_query, mask_by_query, mask_by_key
            transpose((asking, WIDTH), own_queries, count, features, scale)
            transpose((upstream, WIDTH), own_dy, count, value_features, scale)
            clear(dasking, WIDTH, features, WIDTH)
            # The softmax's gradient takes off Σ weight × slope over the keys, which equals dy · y.
            for lane in range(count):
                own_y = y + starts[Y] + (query + lane) * y_row
                store(levels + lane, dot(own_dy[0] + lane * dy_row, own_y, value_features), 1)
            level = load(levels, WIDTH) * scale
            peak, share = load(peaks + place, WIDTH), load(shares + place, WIDTH)
            present = query if is_causal else key_count
            limit = min(present + count, key_count)
            for block in range(0, limit, TILE_KEYS):
                first, end = seen_keys(own_mask, block, min(block + TILE_KEYS, limit), count)
                rows = end - first
                if rows == 0:
                    continue
                own_keys = keys + starts[KEY] + first * key_row, key_row
                own_values = values + starts[VALUE] + first * value_row, value_row
                sizes = rows, features, WIDTH
                multiply((weights, WIDTH), own_keys, 1, (asking, WIDTH), sizes, False)
                hide(weights, own_mask, first, end, present)
                sizes = rows, value_features, WIDTH
                multiply((slopes, WIDTH), own_values, 1, (upstream, WIDTH), sizes, False)
                if clock:
                    drop(slopes, dropout, first_head * query_count + place, first, end)
                for at in range(0, rows * WIDTH, WIDTH):
                    weight = decay(load(weights + at, WIDTH) - peak) * share
                    store(weights + at, weight)
                    store(slopes + at, weight * (load(slopes + at, WIDTH) - level))
                if clock:
                    drop(weights, dropout, first_head * query_count + place, first, end)
                own_dvalues = dvalues + starts[DVALUE] + first * dvalue_row, dvalue_row
                own_dkeys = dkeys + starts[DKEY] + first * dkey_row, dkey_row
                sizes = rows, count, value_features
                multiply(own_dvalues, (weights, WIDTH), 1, own_dy, sizes, True)
                multiply(own_dkeys, (slopes, WIDTH), 1, own_queries, (rows, count, features), True)
                sizes = features, rows, WIDTH
                multiply((dasking, WIDTH), (own_keys[0], 1), key_row, (slopes, WIDTH), sizes, True)
            own_dqueries = dqueries + starts[DQUERY] + query * dquery_row, dquery_row
            transpose(own_dqueries, (dasking, WIDTH), features, count, 1.0)


kernel(attend, "attention.forward.tiled")
kernel(attend_singly, "attention.single.forward")
kernel(attend_backward, "attention.backward.tiled")
