"""The primitives of products, convolution, pooling and normalisation: see `primitives`."""

from collections.abc import Callable
from typing import Any

from cellcraft.formats.mindir.context import MindirTranslation, Tensor, require

TAKE_A_BIAS = ("Conv2D", "Conv2DTranspose", "MatMul")
"""Their functions take the bias of a BiasAdd that follows as one more input."""


def _nchw(format: Any) -> None:
    require(format in (0, "NCHW"), "only the format NCHW is read")


def _pads(mode: Any, pads: tuple[int, ...] = (0, 0, 0, 0)) -> dict[str, Any]:
    if str(mode).lower() in ("same", "1"):
        return {"auto_pad": "SAME_UPPER"}
    top, bottom, left, right = pads
    return {"pads": (top, left, bottom, right)} if any(pads) else {}


def _conv(g: MindirTranslation, x: Any, weight: Any, bias: Any = None, **options: Any) -> str:
    _nchw(options["format"])
    return g.emit(
        "Conv", x, weight, bias, kernel_shape=options["kernel_size"], group=options["group"],
        strides=options["stride"][-2:], dilations=options["dilation"][-2:],
        **_pads(options["pad_mode"], options["pad"]),
    )  # fmt: skip


def _conv_transpose(
    g: MindirTranslation, x: Any, weight: Any, shape: Any, bias: Any = None, **options: Any
) -> str:
    _nchw(options["format"])
    kernel, strides, gaps = (options[key][-2:] for key in ("kernel_size", "stride", "dilation"))
    top, bottom, left, right = options["pad_list"]
    extras = [0, 0]
    for axis, margin in enumerate((top + bottom, left + right)):
        old, new = getattr(x, "shape", (-1,) * 4)[2 + axis], shape[2 + axis]
        if old > 0 and isinstance(new, int):
            reached = (old - 1) * strides[axis] + (kernel[axis] - 1) * gaps[axis] + 1 - margin
            extras[axis] = new - reached
    return g.emit(
        "ConvTranspose", x, weight, bias, kernel_shape=kernel, strides=strides, dilations=gaps,
        group=options["group"], pads=(top, left, bottom, right), output_padding=tuple(extras),
    )  # fmt: skip


def _bias_add(g: MindirTranslation, x: Any, bias: Any, format: int, **_: Any) -> str:
    _nchw(format)
    require(isinstance(x, Tensor), "the rank of its input is not noted")
    rank = len(x.shape)
    return g.emit("Add", x, g.emit("Reshape", bias, (-1, *[1] * (rank - 2))) if rank > 2 else bias)


def _max_pool(g: MindirTranslation, x: Any, **options: Any) -> str:
    _nchw(options["format"])
    window = {"kernel_shape": options["kernel_size"][-2:], "strides": options["strides"][-2:]}
    return g.emit("MaxPool", x, **window, **_pads(options["pad_mode"]))


def _max_pool_3d(g: MindirTranslation, x: Any, **options: Any) -> tuple[str]:
    """What a padded MaxPool2d is made of."""
    window = {"kernel_shape": options["ksize"], "strides": options["strides"]}
    window |= {"pads": options["pads"] * 2, "dilations": options["dilation"]}
    return (g.emit("MaxPool", x, **window, ceil_mode=int(options["ceil_mode"])),)


def _average_pool(
    g: MindirTranslation, x: Any, kernel: Any, strides: Any, mode: int, format: int
) -> str:
    _nchw(format)
    return g.emit("AveragePool", x, kernel_shape=kernel[-2:], strides=strides[-2:], **_pads(mode))


def _adaptive_pool(g: MindirTranslation, x: Any, *, output_size: Any, **_: Any) -> str:
    if output_size == (1, 1):
        return g.emit("ReduceMean", x, (-2, -1))
    pairs = list(zip(getattr(x, "shape", (-1, -1))[-2:], output_size, strict=True))
    require(all(old >= new > 0 and not old % new for old, new in pairs), "its windows overlap")
    window = tuple(old // new for old, new in pairs)
    return g.emit("AveragePool", x, kernel_shape=window, strides=window)


def _padding_3d(options: dict[str, Any]) -> dict[str, Any]:
    if options["pad_mode"].lower() == "same":
        return _pads("same")
    return {"pads": (*options["pad_list"][::2], *options["pad_list"][1::2])}


def _conv_3d(g: MindirTranslation, x: Any, weight: Any, **options: Any) -> str:
    return g.emit(
        "Conv", x, weight, kernel_shape=options["kernel_size"], group=options["group"],
        strides=options["strides"][-3:], dilations=options["dilations"][-3:],
        **_padding_3d(options),
    )  # fmt: skip


def _average_pool_3d(g: MindirTranslation, x: Any, **options: Any) -> str:
    """What a padded AvgPool2d is made of."""
    require(not options["divisor_override"], "it has a divisor of its own")
    counts_padding = options["count_include_pad"] and options["pad_mode"].lower() == "pad"
    return g.emit(
        "AveragePool", x, kernel_shape=options["kernel_size"][-3:], strides=options["strides"][-3:],
        ceil_mode=int(options["ceil_mode"]), count_include_pad=int(counts_padding),
        **_padding_3d(options),
    )  # fmt: skip


def _response_norm(
    g: MindirTranslation, x: Any, *, depth_radius: int, alpha: float, **options: Any
) -> str:
    size, others = 2 * depth_radius + 1, {name: options[name] for name in ("beta", "bias")}
    return g.emit("LRN", x, size=size, alpha=alpha * size, **others)


def _group_norm(g: MindirTranslation, x: Any, groups: int, *inputs: Any, **_: Any) -> tuple[str]:
    *affine, epsilon = inputs
    return (g.emit("GroupNormalization", x, *affine, num_groups=groups, epsilon=epsilon),)


def _batch_norm(g: MindirTranslation, *inputs: Any, **_: Any) -> tuple[str]:
    *tensors, is_training, epsilon, share, format = inputs
    _nchw(format)
    require(not is_training, "it was exported in training mode")
    return (g.emit("BatchNormalization", *tensors, epsilon=epsilon, momentum=round(1 - share, 6)),)


def _layer_norm(g: MindirTranslation, *inputs: Any, **_: Any) -> tuple[str]:
    *tensors, axis, _parameter_axis, epsilon = inputs
    return (g.emit("LayerNormalization", *tensors, axis=axis, epsilon=epsilon),)


def _lstm(
    g: MindirTranslation, x: Any, hidden: Any, cell: Any, flat: Any, **options: Any
) -> tuple[str, ...]:
    """Translate MindSpore's LSTM primitive.

    Its weights are one vector, with the gates in the order input, forget, cell, output.
    """
    plain = options["num_layers"] == 1 and not (options["bidirectional"] or options["proj_size"])
    require(plain, "only one layer in one direction is read")
    size, features = options["hidden_size"], options["input_size"]
    flat, start = g.emit("Reshape", flat, (-1,)), 0
    parts: list[str] = []
    for width in (features, size, 1)[: 2 + options["has_bias"]]:
        part = g.emit("Slice", flat, (start,), (start := start + 4 * size * width,))
        gates = g.emit("Gather", g.emit("Reshape", part, (4, -1)), (0, 3, 1, 2))
        parts.append(g.emit("Reshape", gates, (1, 4 * size, width)[: 2 + (len(parts) < 2)]))
    bias = g.emit("Pad", parts[2], (0, 0, 0, 4 * size)) if options["has_bias"] else None
    y, *states = g.emit_several(
        3, "LSTM", x, *parts[:2], bias, None, hidden, cell, hidden_size=size
    )
    return g.emit("Squeeze", y, (1,)), *states


def _batch_matmul(
    g: MindirTranslation, a: Any, b: Any, turn_a: bool, turn_b: bool, **_: Any
) -> str:
    if turn_a or turn_b:
        equation = f"...{'ji' if turn_a else 'ij'},...{'kj' if turn_b else 'jk'}->...ik"
        return g.emit("Einsum", a, b, equation=equation)
    return g.emit("MatMul", a, b)


LAYERS: dict[str, Callable[..., Any]] = {
    "Conv2D": _conv,
    "Conv2DTranspose": _conv_transpose,
    "Conv2DBackpropInput": _conv_transpose,
    "Conv3D": _conv_3d,
    "AvgPool3D": _average_pool_3d,
    "GroupNorm": _group_norm,
    "LRN": _response_norm,
    "BiasAdd": _bias_add,
    "MatMul": lambda g, a, b, turn_a, turn_b, bias=None, **_: g.emit(
        "Gemm", a, b, bias, transA=int(turn_a), transB=int(turn_b)
    ),
    "BatchMatMul": _batch_matmul,
    "MaxPool": _max_pool,
    "MaxPool3DWithArgmax": _max_pool_3d,
    "AvgPool": lambda g, *inputs, **_: _average_pool(g, *inputs),
    "AdaptiveAvgPool2D": _adaptive_pool,
    "BatchNorm": _batch_norm,
    "LayerNorm": _layer_norm,
    "LSTM": _lstm,
    "MatMulExt": lambda g, a, b, **_: g.emit("MatMul", a, b),
}
