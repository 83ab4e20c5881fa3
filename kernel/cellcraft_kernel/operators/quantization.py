"""Between floats and the small integers that stand for them: x = (q − zero) × scale.

The scale and the zero point broadcast against the tensor, so they serve all of it or a channel.
"""

from typing import Any

import numpy as np

from cellcraft_kernel.errors import InvalidTypeError, ShapeError
from cellcraft_kernel.graph import Composite, TensorDesc, Value, format_shape
from cellcraft_kernel.operators.activations import Clip
from cellcraft_kernel.operators.broadcasting import broadcast_shapes
from cellcraft_kernel.operators.elementary import Round
from cellcraft_kernel.operators.logic import cast


def limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)


def _check(x: TensorDesc, scale: TensorDesc, zero: TensorDesc) -> None:
    if scale.dtype != np.float32:
        raise InvalidTypeError(f"expects a scale of float32, not {scale.dtype}.")
    for each in (scale, zero):
        if broadcast_shapes(x.shape, each.shape) != x.shape:
            raise ShapeError(
                f"cannot apply {format_shape(each.shape)} scales or zero points to "
                f"{format_shape(x.shape)}."
            )


class Quantize(Composite):
    """Takes x, a scale and a zero point, whose dtype the result has. It rounds and saturates."""

    def infer(self, x: TensorDesc, scale: TensorDesc, zero: TensorDesc) -> TensorDesc:
        if zero.dtype.kind not in "iu":
            raise InvalidTypeError(f"quantizes to integers, not to {zero.dtype}.")
        _check(x, scale, zero)
        return TensorDesc(x.shape, zero.dtype)

    def decompose(self, x: Value, scale: Value, zero: Value) -> Value:
        whole = Round()(cast(x, "float32") / scale) + cast(zero, "float32")
        return cast(Clip(*limits(zero.dtype))(whole), zero.dtype)


class Dequantize(Composite):
    """Takes integers, a scale and a zero point, and gives float32."""

    def infer(self, whole: TensorDesc, scale: TensorDesc, zero: TensorDesc) -> TensorDesc:
        _check(whole, scale, zero)
        return TensorDesc(whole.shape, np.float32)

    def decompose(self, whole: Value, scale: Value, zero: Value) -> Value:
        return (cast(whole, "float32") - cast(zero, "float32")) * scale
