"""Pillow's resizing, as a product with a matrix that is worked out for the picture's size.

ONNX's Resize smooths only from opset 18 on, and then not as Pillow does. With Pillow's weights and
its roundings, a network gets the very bytes that it got in training. The exception is a picture
that loses over twice as many rows as columns, whose height Pillow 13 resizes first.
"""

import math
from collections.abc import Callable

import numpy as np

from cellcraft.formats.onnx.preparing.sketch import Term

ONE = 2**22
"""For pictures of bytes, Pillow's weights are whole multiples of 1 / ONE."""
Span = tuple[Term, Term]
"""Where the part that is kept of an axis begins, and how long it is, in pixels."""


def _sinc(x: Term) -> Term:
    return ((x * math.pi).op("Sin") / (x * math.pi)).where(x > 0, 1)


def _cubic(x: Term) -> Term:
    near, far = (x * 1.5 - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5
    return near.where(x < 1, far.where(x < 2, 0))


def _hamming(x: Term) -> Term:
    cosine = ((x + 0.5) * math.pi).op("Sin")
    return (_sinc(x) * (cosine * float(np.float32(0.46)) + float(np.float32(0.54)))).where(x < 1, 0)


FILTERS: dict[str, Callable[[Term], Term]] = {
    **dict.fromkeys(("nearest", "box"), lambda x: ((x > -0.5) & (x <= 0.5)).to(np.float64)),
    "bilinear": lambda x: (1 - x.op("Abs")).at_least(0),
    "bicubic": lambda x: _cubic(x.op("Abs")),
    "hamming": lambda x: _hamming(x.op("Abs")),
    "lanczos": lambda x: (_sinc(far := x.op("Abs")) * _sinc(far / 3)).where(far < 3, 0),
}
"""The weight of a pixel, by how far it is from the new one's centre."""


def _weights(old: Term, new: Term, span: Span, filter: str, old_axis: int) -> Term:
    """The share of each of `old` pixels in each of `new`, with the old along `old_axis`."""
    start, length = span
    scale, places = length / new.to(np.float64), new.counted().to(np.float64)
    if filter == "nearest":  # Pillow adds up its steps, and that decides a tie.
        centres = scale.where(places > 0, start + scale * 0.5).op("CumSum", np.array(0))
    else:
        centres = start + (places + 0.5) * scale
    sources = old.counted().to(np.float64)
    distances = (sources - centres.column() if old_axis else sources.column() - centres) + 0.5
    weights = FILTERS[filter](distances if filter == "nearest" else distances / scale.at_least(1))
    return weights / weights.op("ReduceSum", [old_axis], keepdims=1)


def resized(
    planes: Term,
    sizes: tuple[Term, Term],
    filter: str,
    in_bytes: bool,
    spans: tuple[Span, Span] | None = None,
) -> Term:
    """N×C×H×W at a new height and width, in float64. `in_bytes`, each pass rounds to a byte."""
    planes = planes.to(np.float64)
    for axis in (3, 2):
        old, new = planes.size(axis), sizes[axis - 2]
        whole = planes.sketch.hold(0, np.float64), old.to(np.float64)
        weights = _weights(old, new, spans[axis - 2] if spans else whole, filter, 3 - axis)
        # onnxruntime 1.20 fails on a float64 MatMul that is beside a Transpose or a scaling.
        weights = (weights * ONE + weights.op("Sign") * 0.5).whole() if in_bytes else weights
        planes = planes @ weights if axis == 3 else weights @ planes
        if in_bytes:
            planes = ((planes + ONE / 2) / ONE).at_least(0).at_most(255).whole()
    return planes
