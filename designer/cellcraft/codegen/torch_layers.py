"""Each layer as the PyTorch module that computes the same."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, replace
from typing import Any

from cellcraft.codegen.syntax import Either, Expr, Hole, call
from cellcraft.codegen.target import Values
from cellcraft.codegen.torch_spelling import dtype_keyword, like
from cellcraft.design.document.structure import Node
from cellcraft.design.probe import construct_blank
from cellcraft.nn.activations import get_activation
from cellcraft.ops.windows import explicit_pads, pair, per_axis

Writer = Callable[[Values], Expr]


def short(extent: tuple[int, ...]) -> Any:
    """One number in place of several that are equal."""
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
    if name == "Conv1d":
        return _filters("nn.Conv1d", values, padding=values("padding", 0))
    pads = explicit_pads(_built(values).sides())
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    even = _filters(f"nn.{name}", values, padding=values("padding", 0, short(before)))
    general = _filters(f"Padded{name}", values, sides=_sides(before, after))
    return Either(even if before == after else general, general)


def _built(values: Values) -> Any:
    return construct_blank(values.info.node_type, values.info.resolved or {})


def _sides(before: Sequence[int], after: Sequence[int]) -> Hole:
    """Both ends of each axis, the last axis first, as `F.pad` takes them."""
    pairs = zip(reversed(before), reversed(after), strict=True)
    return Hole(tuple(end for ends in pairs for end in ends), "sides")


def _transposed(values: Values) -> Expr:
    operator, axes = _built(values).operator(), int(values.info.type[4])
    middle = len(operator.strides)
    before, after = operator.pads[:middle][-axes:], operator.pads[middle:][-axes:]
    added = [n - cut for n, cut in zip(operator.output_padding[-axes:], after, strict=True)]
    sides = _sides([-cut for cut in before], added)
    general = _filters(f"CutConvTranspose{axes}d", values, sides=sides)
    extra = tuple(n + cut for n, cut in zip(added, before, strict=True))
    if not all(0 <= n < step for n, step in zip(extra, operator.strides[-axes:], strict=True)):
        return Either(general, general)
    padding = values("padding", 0, short(before))
    extras: Expr = Hole(short(extra), "output_padding", default=0)
    if "output_padding" in values.info.node_type.attributes:
        extras = values("output_padding", 0, short(extra))
    plain = _filters(f"nn.ConvTranspose{axes}d", values, padding=padding, output_padding=extras)
    return Either(plain, general)


def _pool(values: Values) -> Expr:
    name = values.info.type
    if values["pad_mode"] == "same":
        axes = int(name[-2])
        extents = (
            values(key, value=per_axis(values[key], axes)) for key in ("kernel_size", "stride")
        )
        counts_padding = name == "AvgPool3d" and values["count_include_pad"]
        return call("PaddedAvgPool3d" if counts_padding else f"Same{name[:-2]}", *extents)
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


def _instance_norm(values: Values) -> Expr:
    """In training mode, PyTorch's uses each sample's statistics and also keeps moving ones."""
    options = {"eps": values("eps", 1e-5), "momentum": values("momentum", 0.1)}
    kept = {"affine": "True", "track_running_stats": "True", **dtype_keyword(values)}
    module = call(f"nn.{values.info.type}", values("num_features"), **options, **kept)
    return call("always", module, training="True")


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


def _recurrent(module: str, **more: tuple[str, Any]) -> Writer:
    return like(
        module,
        "input_size",
        "hidden_size",
        num_layers=("num_layers", 1),
        bias=("has_bias", True),
        batch_first=("batch_first", False),
        dropout=("dropout", 0.0),
        bidirectional=("bidirectional", False),
        **more,
    )


def _step(module: str, **more: tuple[str, Any]) -> Writer:
    return like(module, "input_size", "hidden_size", bias=("has_bias", True), **more)


def _transformer(module: str) -> Writer:
    return like(
        module,
        "d_model",
        "nhead",
        dim_feedforward=("dim_feedforward", 2048),
        dropout=("dropout", 0.1),
        activation=("activation", "relu"),
        layer_norm_eps=("layer_norm_eps", 1e-5),
        batch_first=("batch_first", False),
        norm_first=("norm_first", False),
    )


def _patches(values: Values) -> Expr:
    extents = (values(name, value=values[name][1:3]) for name in ("ksizes", "strides", "rates"))
    return call("Patches", *extents, values("padding"))


_WITHOUT_ARGUMENTS = "ReLU ReLU6 SiLU Sigmoid Tanh Identity Mish Softsign LogSigmoid"
_BORDERS = "ZeroPad2d ReflectionPad1d ReflectionPad2d ReplicationPad1d ReplicationPad2d"
_ADAPTIVE = "AvgPool1d AvgPool2d AvgPool3d MaxPool1d MaxPool2d"

LAYERS: dict[str, Writer] = {
    **{name: like(f"nn.{name}") for name in _WITHOUT_ARGUMENTS.split()},
    "SeLU": like("nn.SELU"),
    "CELU": like("nn.CELU", alpha=("alpha", 1.0)),
    "Hardtanh": like("nn.Hardtanh", min_val=("min_val", -1.0), max_val=("max_val", 1.0)),
    "GLU": like("nn.GLU", dim=("axis", -1)),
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
    "GaussianLatent": lambda values: call("GaussianLatent", values("divergence_weight")),
    "DiffusionNoise": lambda values: call("DiffusionNoise"),
    **{f"Dropout{axes}d": like(f"nn.Dropout{axes}d", "p") for axes in "123"},
    **{f"BatchNorm{axes}d": _batch_norm for axes in "123"},
    **{f"InstanceNorm{axes}d": _instance_norm for axes in "123"},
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
    "TransformerEncoderLayer": _transformer("nn.TransformerEncoderLayer"),
    "TransformerDecoderLayer": _transformer("nn.TransformerDecoderLayer"),
    **{f"Conv{axes}d": _convolution for axes in "123"},
    **{f"Conv{axes}dTranspose": _transposed for axes in "123"},
    **{f"{kind}Pool{axes}d": _pool for kind in ("Max", "Avg") for axes in "123"},
    **{f"Adaptive{name}": like(f"nn.Adaptive{name}", "output_size") for name in _ADAPTIVE.split()},
    "LSTM": _recurrent("nn.LSTM"),
    "GRU": _recurrent("nn.GRU"),
    "RNN": _recurrent("nn.RNN", nonlinearity=("nonlinearity", "tanh")),
    "RNNCell": _step("nn.RNNCell", nonlinearity=("nonlinearity", "tanh")),
    "LSTMCell": _step("nn.LSTMCell"),
    "GRUCell": _step("nn.GRUCell"),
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
    "PixelUnshuffle": like("nn.PixelUnshuffle", "downscale_factor"),
    "ChannelShuffle": like("nn.ChannelShuffle", "groups"),
    "Unflatten": like("nn.Unflatten", "axis", "unflattened_size"),
    "Unfold": _patches,
    **{name: like(f"nn.{name}", "padding") for name in _BORDERS.split()},
    **{f"ConstantPad{axes}d": like(f"nn.ConstantPad{axes}d", "padding", "value") for axes in "123"},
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
    "bn2d": "",
}
"""PyTorch's word for each part of a parameter's name, where it has another or none."""


def torch_slot(slot: str) -> str:
    """PyTorch's name for a layer's parameter: "running_mean" for "moving_mean"."""
    return ".".join(filter(None, (SLOT_NAMES.get(part, part) for part in slot.split("."))))
