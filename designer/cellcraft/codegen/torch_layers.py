"""Each layer as the PyTorch module that computes the same."""

from collections.abc import Callable
from dataclasses import MISSING, replace
from typing import Any

from cellcraft.codegen.syntax import Either, Expr, Hole, call
from cellcraft.codegen.target import Values
from cellcraft.codegen.torch_spelling import dtype_keyword, like
from cellcraft.design.document.structure import Node
from cellcraft.design.probe import construct_blank
from cellcraft.nn.activations import get_activation
from cellcraft.ops.windows import explicit_pads, pair

Writer = Callable[[Values], Expr]


def _short(extent: tuple[int, ...]) -> Any:
    return extent[0] if len(set(extent)) == 1 else extent


def _filters(module: str, values: Values, **padding: Expr) -> Expr:
    return call(
        module,
        *map(values, ("in_channels", "out_channels", "kernel_size")),
        stride=values("stride", 1),
        **padding,
        dilation=values("dilation", 1),
        groups=values("group", 1),
        bias=values("has_bias", True),
        **dtype_keyword(values),
    )


def _convolution(values: Values) -> Expr:
    name = values.info.type
    if values["pad_mode"] == "same":
        general = _filters(f"Same{name}", values)
        unstrided = set(pair(values["stride"])) == {1}
        return Either(
            _filters(f"nn.{name}", values, padding='"same"') if unstrided else general, general
        )
    top, left, bottom, right = explicit_pads(values["padding"])
    even = _filters(f"nn.{name}", values, padding=values("padding", 0, _short((top, left))))
    if name == "Conv1d":
        return even
    general = _filters("PaddedConv2d", values, sides=Hole((left, right, top, bottom), "sides"))
    return Either(even if (top, left) == (bottom, right) else general, general)


def _transposed(values: Values) -> Expr:
    operator = construct_blank(values.info.node_type, values.info.resolved or {}).operator()
    (top, left, bottom, right), (rows, columns) = operator.pads, operator.output_padding
    sides = -left, columns - right, -top, rows - bottom
    general = _filters("CutConvTranspose2d", values, sides=Hole(sides, "sides"))
    extra = rows + top - bottom, columns + left - right
    if not all(0 <= cells < step for cells, step in zip(extra, operator.strides, strict=True)):
        return Either(general, general)
    padding = values("padding", 0, _short((top, left)))
    extras = values("output_padding", 0, _short(extra))
    return Either(
        _filters("nn.ConvTranspose2d", values, padding=padding, output_padding=extras), general
    )


def _pool(values: Values) -> Expr:
    name = values.info.type
    if values["pad_mode"] == "same":
        axes = int(name[-2])
        extents = (values(key, value=pair(values[key])[:axes]) for key in ("kernel_size", "stride"))
        return call(f"Same{name[:-2]}", *extents)
    own = "dilation" if name.startswith("Max") else "count_include_pad"
    return call(
        f"nn.{name}",
        values("kernel_size"),
        values("stride"),
        padding=values("padding", 0),
        ceil_mode=values("ceil_mode", False),
        **{own: values(own, 1 if own == "dilation" else True)},
    )


def _dense(values: Values) -> Expr:
    sizes = values("in_channels"), values("out_channels")
    options = {"bias": values("has_bias", True), **dtype_keyword(values)}
    if values["activation"] is None:
        return call("nn.Linear", *sizes, **options)
    layer: Any = get_activation(values["activation"])
    inner = replace(
        values.info, node=Node("", ""), node_type=layer.node_type, resolved=layer.attribute_values
    )
    activation = LAYERS[inner.type](values.of(inner))
    return call("ActivatedLinear", *sizes, **options, activation=activation)


def _embedding(values: Values) -> Expr:
    # PyTorch's padding_idx stops that row from learning.
    row = values("padding_idx", None, None if values["padding_learns"] else values["padding_idx"])
    sizes = values("vocab_size"), values("embedding_size")
    return call("nn.Embedding", *sizes, padding_idx=row, **dtype_keyword(values))


def _batch_norm(values: Values) -> Expr:
    # PyTorch's momentum is the share of the new value, and MindSpore's that of the old.
    momentum = values("momentum", 0.1, round(1 - values["momentum"], 12))
    options = {"eps": values("eps", 1e-5), "momentum": momentum, **dtype_keyword(values)}
    module = call(f"nn.{values.info.type}", values("num_features"), **options)
    if values["use_batch_statistics"] is None:
        return module
    return call("always", module, training=values("use_batch_statistics"))


def _layer_norm(values: Values) -> Expr:
    options = {"eps": values("epsilon", 1e-5), **dtype_keyword(values)}
    general = call(
        "AxisLayerNorm", values("normalized_shape"), **options, axis=values("begin_norm_axis")
    )
    output = values.info.outputs[0]
    axes = values["begin_norm_axis"], values["begin_params_axis"]
    same = axes[0] == axes[1] or (output and (axes[0] - axes[1]) % output.rank == 0)
    return Either(
        call("nn.LayerNorm", values("normalized_shape"), **options) if same else general, general
    )


def _dropout(values: Values) -> Expr:
    share = round(1 - values["keep_prob"], 12) if values["p"] is None else values["p"]
    return call("nn.Dropout", values("p", MISSING, share))


def _recurrent(module: str) -> Writer:
    return like(
        module,
        "input_size",
        "hidden_size",
        num_layers=("num_layers", 1),
        bias=("has_bias", True),
        batch_first=("batch_first", False),
        dropout=("dropout", 0.0),
        bidirectional=("bidirectional", False),
    )


LAYERS: dict[str, Writer] = {
    **{
        name: like(f"nn.{name}")
        for name in ("ReLU", "ReLU6", "SiLU", "Sigmoid", "Tanh", "Identity")
    },
    "HSwish": like("nn.Hardswish"),
    "HSigmoid": like("nn.Hardsigmoid"),
    "LeakyReLU": like("nn.LeakyReLU", negative_slope=("alpha", 0.01)),
    "PReLU": like("nn.PReLU", num_parameters=("channel", 1)),
    "ELU": like("nn.ELU", alpha=("alpha", 1.0)),
    "GELU": lambda values: call(
        "nn.GELU",
        approximate=values("approximate", "none", "tanh" if values["approximate"] else "none"),
    ),
    "Softmax": like("nn.Softmax", dim=("axis", MISSING)),
    "LogSoftmax": like("nn.LogSoftmax", dim=("axis", MISSING)),
    "Dense": _dense,
    "Embedding": _embedding,
    "Dropout": _dropout,
    "Dropout2d": like("nn.Dropout2d", "p"),
    "BatchNorm1d": _batch_norm,
    "BatchNorm2d": _batch_norm,
    "LayerNorm": _layer_norm,
    "RMSNorm": like("nn.RMSNorm", "normalized_shape", eps=("eps", None)),
    "GroupNorm": like("nn.GroupNorm", "num_groups", "num_channels", eps=("eps", 1e-5)),
    "MultiheadAttention": like(
        "nn.MultiheadAttention",
        "embed_dim",
        "num_heads",
        dropout=("dropout", 0.0),
        bias=("has_bias", True),
        kdim=("kdim", None),
        vdim=("vdim", None),
        batch_first=("batch_first", False),
    ),
    "TransformerEncoderLayer": like(
        "nn.TransformerEncoderLayer",
        "d_model",
        "nhead",
        dim_feedforward=("dim_feedforward", 2048),
        dropout=("dropout", 0.1),
        activation=("activation", "relu"),
        layer_norm_eps=("layer_norm_eps", 1e-5),
        batch_first=("batch_first", False),
        norm_first=("norm_first", False),
    ),
    "Conv1d": _convolution,
    "Conv2d": _convolution,
    "Conv2dTranspose": _transposed,
    **dict.fromkeys(("MaxPool1d", "MaxPool2d", "AvgPool1d", "AvgPool2d"), _pool),
    "AdaptiveAvgPool2d": like("nn.AdaptiveAvgPool2d", "output_size"),
    "LSTM": _recurrent("nn.LSTM"),
    "GRU": _recurrent("nn.GRU"),
    "Flatten": like("nn.Flatten", start_dim=("start_dim", 1), end_dim=("end_dim", -1)),
    "Pad": lambda values: call(
        "Pad", values("paddings"), values("mode", value=values["mode"].lower())
    ),
    "Upsample": like(
        "nn.Upsample",
        size=("size", None),
        scale_factor=("scale_factor", None),
        mode=("mode", "nearest"),
        align_corners=("align_corners", None),
        recompute_scale_factor=("recompute_scale_factor", None),
    ),
    "PixelShuffle": like("nn.PixelShuffle", "upscale_factor"),
}

SLOT_NAMES = {
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
    "embedding_table": "weight",
    "w": "weight",
    "dense1": "linear1",
    "dense2": "linear2",
}
"""PyTorch's word for each part of a parameter's name, where it has another."""
