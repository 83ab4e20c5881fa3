"""For each of Caffe's layers, the GE operator that it becomes.

A rule reads the fields that it implements. Whatever it leaves unread becomes a problem of the node.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cellcraft.design.operators.held import InputSize
from cellcraft.formats.caffe.layer import XAVIER, Layer, NotImplementedHere, Weights, option
from cellcraft.formats.messages import Message

CHANNELS = InputSize(1, 2)


class Translation(NamedTuple):
    type: str
    attributes: dict[str, Any]
    weights: Sequence[str] = ()
    """The tensors that follow the bottoms."""
    inputs: Sequence[str] | None = None
    """All its inputs, where they are not the bottoms and then the weights."""


class Rule(NamedTuple):
    translate: Callable[[Message, Layer, Weights], Translation]
    parameters: str
    bottoms: range


RULES: dict[str, Rule] = {}
MANY = range(1, 100_000)


def rule(names: str, parameters: str, bottoms: range = range(1, 2)) -> Callable[[Any], Any]:
    def register(translate: Any) -> Any:
        RULES.update(dict.fromkeys(names.split(), Rule(translate, parameters, bottoms)))
        return translate

    return register


def _given(fields: Message, **kinds: Any) -> dict[str, Any]:
    """The fields that are set, of those named. A pair is the field's own name and its kind."""
    pairs = {key: kind if isinstance(kind, tuple) else (key, kind) for key, kind in kinds.items()}
    return {
        key: fields.all(name, kind)[-1] for key, (name, kind) in pairs.items() if name in fields
    }


def _plain(names: str, type: str, parameters: str = "", bottoms: int = 1, **kinds: Any) -> None:
    translate = lambda fields, *_: Translation(type, _given(fields, **kinds))  # noqa: E731
    rule(names, parameters, range(bottoms, bottoms + 1))(translate)


_plain("AbsVal", "Abs")
_plain("BNLL", "Softplus")
_plain("Sigmoid", "Sigmoid", "sigmoid")
_plain("TanH", "Tanh", "tanh")
_plain("ReLU6", "Relu6")
_plain("Split", "Identity")
_plain("ELU", "Elu", "elu", alpha=float)
_plain("Exp", "Exp", "exp", base=float, scale=float, shift=float)
_plain("Log", "Log", "log", base=float, scale=float, shift=float)
_plain("Power", "Power", "power", power=float, scale=float, shift=float)
_plain("Swish", "Swish", "swish", scale=("beta", float))
_plain("Threshold", "Threshold", "threshold", threshold=float)
_plain("Dropout", "Dropout", "dropout", dropout_ratio=float)
_plain("Flatten", "FlattenV2", "flatten", axis=int, end_axis=int)
_plain("Tile", "TileWithAxis", "tile", axis=int, tiles=int)
_plain("MVN", "MVN", "mvn", normalize_variance=bool, across_channels=bool, eps=float)
_plain("ArgMax", "ArgMaxWithK", "argmax", axis=int, out_max_val=bool, topk=("top_k", int))
_plain("ShuffleChannel", "ShuffleChannel", "shuffle_channel", group=int)
_plain("BatchReindex", "Gather", bottoms=2)
_plain("Accuracy", "Accuracy", "accuracy", 2, top_k=int, axis=int, ignore_label=int)
_plain("EuclideanLoss", "EuclideanLoss", bottoms=2)
_plain("MultinomialLogisticLoss", "MultinomialLogisticLoss", bottoms=2)
_plain(
    "ContrastiveLoss", "ContrastiveLoss", "contrastive_loss", 3, margin=float, legacy_version=bool
)


def _per_axis(fields: Message, name: str, default: int | None, axes: int = 2) -> tuple[int, ...]:
    stem = name.removesuffix("_size")
    if f"{stem}_h" in fields or f"{stem}_w" in fields:
        values = [fields.get(f"{stem}_{axis}", default or 0) for axis in "hw"]
    else:
        values = fields.all(name, int) or ([] if default is None else [default])
    values = values * axes if len(values) == 1 else values
    if len(values) != axes or min(values) < (default != 0):
        raise fields.fault(f"needs one {name}, or one for each axis, but has {values}.")
    return tuple(values)


def _both_sides(pads: Sequence[int]) -> tuple[int, ...]:
    return tuple(pad for pad in pads for _ in range(2))


def _count(fields: Message, name: str, default: int = 0) -> int:
    if (count := fields.get(name, default)) < 1:
        raise fields.fault(f"needs a {name} of at least 1.")
    return count


def _weight_and_bias(
    fields: Message, weights: Weights, shape: Sequence[Any], outputs: int
) -> list[str]:
    names = [weights.next("weight", shape, fields.child("weight_filler"), XAVIER)]
    if fields.get("bias_term", True):
        names.append(weights.next("bias", (outputs,), fields.child("bias_filler"), 0.0))
    fields.skip("bias_filler")
    return names


@rule("Convolution ConvolutionDepthwise DepthwiseConvolution Deconvolution Im2col", "convolution")
def _convolution(fields: Message, layer: Layer, weights: Weights) -> Translation:
    axes = max(2, len(fields.fields.get("kernel_size", ())))
    kernel, pads = _per_axis(fields, "kernel_size", None, axes), _per_axis(fields, "pad", 0, axes)
    strides, gaps = _per_axis(fields, "stride", 1, axes), _per_axis(fields, "dilation", 1, axes)
    fields.skip("force_nd_im2col")
    if fields.get("axis", 1) != 1 or axes > 2 + (layer.type == "Convolution"):
        raise NotImplementedHere("has its channels at another axis than 1, or too many axes.")
    geometry = {"strides": strides, "pads": _both_sides(pads), "dilations": gaps}
    if layer.type == "Im2col":
        return Translation("Im2col", {"ksizes": kernel, **geometry})
    outputs = _count(fields, "num_output")
    groups = _count(fields, "group", outputs if "Depthwise" in layer.type else 1)
    if outputs % groups:
        raise fields.fault(f"cannot split {outputs} outputs into {groups} groups.")
    geometry |= {"dilations": (1, 1, *gaps)}
    if layer.type == "Deconvolution":
        held = _weight_and_bias(fields, weights, (CHANNELS, outputs // groups, *kernel), outputs)
        return Translation("Deconvolution", {**geometry, "groups": groups}, held)
    held = _weight_and_bias(fields, weights, (outputs, InputSize(1, 2, groups), *kernel), outputs)
    rest = {
        "strides": (1, 1, *strides),
        "groups": groups,
        "data_format": ("NCHW", "NCDHW")[axes - 2],
    }
    return Translation(f"Conv{axes}D", geometry | rest, held)


@rule("InnerProduct", "inner_product")
def _inner_product(fields: Message, layer: Layer, weights: Weights) -> Translation:
    outputs, given = _count(fields, "num_output"), _given(fields, axis=int, transpose=bool)
    shape = (outputs, InputSize(given.get("axis", 1), None))[:: -1 if given.get("transpose") else 1]
    held = _weight_and_bias(fields, weights, shape, outputs)
    return Translation("FullyConnection", {"num_output": outputs, **given}, held)


@rule("Embed", "embed")
def _embed(fields: Message, layer: Layer, weights: Weights) -> Translation:
    shape = _count(fields, "input_dim"), _count(fields, "num_output")
    return Translation("Embed", {}, _weight_and_bias(fields, weights, shape, shape[1]))


def _pooling_mode(fields: Message) -> int:
    if (method := option(fields, "pool", "Pool", "MAX")) == "STOCHASTIC":
        raise NotImplementedHere("pools stochastically, which is not implemented.")
    return int(method == "AVE")


@rule("Pooling", "pooling")
def _pooling(fields: Message, layer: Layer, weights: Weights) -> Translation:
    if layer.tops[1:]:
        raise NotImplementedHere("also gives the maxima's positions, which is not implemented.")
    floors = option(fields, "round_mode", "Rounding", "CEIL") == "FLOOR"
    values: dict[str, Any] = {
        "mode": _pooling_mode(fields),
        "stride": _per_axis(fields, "stride", 1),
        "pad": _both_sides(_per_axis(fields, "pad", 0)),
        "ceil_mode": int(floors or not fields.get("ceil_mode", True)),
    }
    if fields.get("global_pooling", False):
        return Translation("Pooling", {"mode": values["mode"], "global_pooling": True})
    return Translation("Pooling", {"window": _per_axis(fields, "kernel_size", None), **values})


@rule("SPP", "spp")
def _pyramid(fields: Message, *_: object) -> Translation:
    height = _count(fields, "pyramid_height")
    return Translation("SPP", {"pyramid_height": height, "pool_method": _pooling_mode(fields)})


@rule("ReLU", "relu")
def _relu(fields: Message, *_: object) -> Translation:
    slope = fields.get("negative_slope", 0.0)
    return Translation("LeakyRelu", {"negative_slope": slope}) if slope else Translation("Relu", {})


@rule("PReLU", "prelu")
def _prelu(fields: Message, layer: Layer, weights: Weights) -> Translation:
    shape = () if fields.get("channel_shared", False) else (CHANNELS,)
    return Translation("PRelu", {}, [weights.next("slope", shape, fields.child("filler"), 0.25)])


@rule("Clip", "clip")
def _clip(fields: Message, layer: Layer, weights: Weights) -> Translation:
    limits = {"min": fields.get("min", -np.inf), "max": fields.get("max", np.inf)}
    return Translation(
        "ClipByValue", {}, [weights.constant(*each, "f4") for each in limits.items()]
    )


@rule("Softmax", "softmax")
def _softmax(fields: Message, *_: object) -> Translation:
    return Translation("SoftmaxV2", {"axes": (fields.get("axis", 1),)})


@rule("LRN", "lrn")
def _local_response(fields: Message, *_: object) -> Translation:
    size, bias = _count(fields, "local_size", 5), fields.get("k", 1.0)
    if size % 2 == 0:
        raise fields.fault(f"needs an odd local_size, not {size}.")
    region = option(fields, "norm_region", "Region", "ACROSS_CHANNELS")
    # Caffe averages under the window, where GE sums. Within a channel it does not use k.
    cells, bias = (size, bias) if region == "ACROSS_CHANNELS" else (size * size, 1.0)
    values = {"depth_radius": size // 2, "bias": bias, "alpha": fields.get("alpha", 1.0) / cells}
    values |= {"beta": fields.get("beta", 0.75), "norm_region": region, "data_format": "NCHW"}  # type: ignore[dict-item]
    return Translation("LRN", values)


@rule("BatchNorm", "batch_norm")
def _batch_norm(fields: Message, layer: Layer, weights: Weights) -> Translation:
    values = _given(
        fields, use_global_stats=bool, epsilon=("eps", float), moving_average_fraction=float
    )
    if "use_global_stats" not in values or (values["use_global_stats"] and not weights.blobs):
        values["use_global_stats"] = None
    sums = ("mean", (CHANNELS,), 0.0), ("variance", (CHANNELS,), 1.0), ("momentum", (1,), 1.0)
    held = [weights.next(role, shape, None, start) for role, shape, start in sums]
    return Translation("BNInference", values, held)


@rule("Scale", "scale", range(1, 3))
@rule("Bias", "bias", range(1, 3))
def _scale(fields: Message, layer: Layer, weights: Weights) -> Translation:
    axis, count, role = fields.get("axis", 1), fields.get("num_axes", 1), layer.type.lower()
    is_learned = len(layer.bottoms) == 1
    shape = [InputSize(each, each + 1 or None) for each in range(axis, axis + min(count, 32))]
    known = shape if count >= 0 and is_learned else None
    held = (
        [weights.next(role, known, fields.child("filler"), float(role == "scale"))]
        if is_learned
        else []
    )
    if role == "scale" and fields.get("bias_term", False):
        held.append(weights.next("bias", known, fields.child("bias_filler"), 0.0))
    fields.skip("filler", "bias_filler")
    values = {"axis": axis, "num_axes": count, f"{role}_from_blob": is_learned}
    return Translation(layer.type, values, held)


@rule("Normalize", "norm")
def _normalize(fields: Message, layer: Layer, weights: Weights) -> Translation:
    shape = () if fields.get("channel_shared", True) else (CHANNELS,)
    scale = weights.next("scale", shape, fields.child("scale_filler"), 1.0)
    return Translation("Normalize", _given(fields, across_spatial=bool, eps=float), [scale])


@rule("Eltwise", "eltwise", MANY)
def _eltwise(fields: Message, *_: object) -> Translation:
    mode = ("PROD", "SUM", "MAX").index(option(fields, "operation", "Joining", "SUM"))
    fields.skip("stable_prod_grad")
    coefficients = fields.all("coeff", float)
    return Translation(
        "Eltwise", {"mode": mode} | ({"coeff": coefficients} if coefficients else {})
    )


@rule("Concat", "concat", MANY)
def _concat(fields: Message, *_: object) -> Translation:
    return Translation("ConcatD", {"concat_dim": fields.get("concat_dim", fields.get("axis", 1))})


@rule("Slice", "slice")
def _slice(fields: Message, layer: Layer, weights: Weights) -> Translation:
    values = {
        "split_dim": fields.get("slice_dim", fields.get("axis", 1)),
        "num_split": len(layer.tops),
    }
    if not (points := fields.all("slice_point", int)):
        return Translation("SplitD", values)
    sizes = [end - start for start, end in pairwise([0, *points])]
    if min(sizes) < 1:
        raise fields.fault(f"needs slice points that rise, but has {points}.")
    return Translation("SplitVD", {"size_splits": (*sizes, -1), **values})


@rule("Reshape", "reshape")
def _reshape(fields: Message, layer: Layer, weights: Weights) -> Translation:
    shape = weights.constant("shape", fields.child("shape").all("dim", int), np.int64)
    return Translation("Reshape", _given(fields, axis=int, num_axes=int), [shape])


@rule("Permute", "permute")
def _permute(fields: Message, *_: object) -> Translation:
    return Translation("Permute", {"order": fields.all("order", int)})


@rule("Crop", "crop", range(2, 3))
def _crop(fields: Message, *_: object) -> Translation:
    return Translation(
        "Crop", {"axis": fields.get("axis", 2), "offsets": fields.all("offset", int)}
    )


@rule("Reduction", "reduction")
def _reduction(fields: Message, *_: object) -> Translation:
    number = ("SUM", "ASUM", "SUMSQ", "MEAN").index(option(fields, "operation", "Reducing", "SUM"))
    return Translation(
        "Reduction", {"operation": number + 1, **_given(fields, axis=int, coeff=float)}
    )


@rule("Parameter", "parameter", range(1))
def _parameter(fields: Message, layer: Layer, weights: Weights) -> Translation:
    shape = fields.child("shape").all("dim", int)
    return Translation("Identity", {}, [weights.next("value", shape, None, 0.0)])


@rule("LSTM RNN", "recurrent", range(2, 6))
def _recurrent(fields: Message, layer: Layer, weights: Weights) -> Translation:
    hidden, is_lstm = _count(fields, "num_output"), layer.type == "LSTM"
    rows, states = (
        hidden * (4 if is_lstm else 1),
        (1 + is_lstm) * fields.get("expose_hidden", False),
    )
    fields.skip("debug_info")
    if len(layer.bottoms) - states not in ((2, 3) if weights.blobs else (2,)):
        raise NotImplementedHere("has a static input, whose size only trained weights tell.")

    def matrix(role: str, shape: Sequence[Any] | None) -> str:
        return weights.next(role, shape, fields.child("weight_filler"), XAVIER)

    def bias(role: str) -> str:
        return weights.next(role, (rows,), fields.child("bias_filler"), 0.0)

    x, cont, *others = layer.bottoms
    held = [matrix("w_x", (rows, InputSize(2, None))), bias("bias")]
    static = [others.pop(0), matrix("w_static", None)] if len(others) > states else ["", ""]
    held.append(matrix("w_h", (rows, hidden)))
    held += [] if is_lstm else [matrix("w_o", (rows, hidden)), bias("bias_o")]
    return Translation(layer.type, {}, inputs=[x, cont, *held, *static, *others])


def _loss_options(layer: Layer) -> dict[str, Any]:
    fields = layer.message.child("loss_param")
    values = _given(fields, ignore_label=int)
    if "normalize" in fields:
        values["normalization"] = "VALID" if fields.get("normalize", True) else "BATCH_SIZE"
    if "normalization" in fields:
        values["normalization"] = option(fields, "normalization", "Normalization", "VALID")
    return values


@rule("SoftmaxWithLoss", "softmax", range(2, 3))
@rule("SigmoidCrossEntropyLoss", "", range(2, 3))
@rule("InfogainLoss", "infogain_loss", range(2, 4))
def _normalised_loss(fields: Message, layer: Layer, weights: Weights) -> Translation:
    if layer.type == "InfogainLoss" and len(layer.bottoms) == 2:
        raise NotImplementedHere("reads its matrix from a file. Give it as a third bottom.")
    return Translation(layer.type, _given(fields, axis=int) | _loss_options(layer))


@rule("HingeLoss", "hinge_loss", range(2, 3))
def _hinge_loss(fields: Message, *_: object) -> Translation:
    return Translation("HingeLoss", {"norm": option(fields, "norm", "Norm", "L1")})
