"""Each function as the PyTorch expression that computes the same."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, replace

from cellcraft.codegen.syntax import Expr, Hole, as_tuple, binary, call, template, with_keyword
from cellcraft.codegen.target import Values
from cellcraft.codegen.torch_spelling import like
from cellcraft.design.document.instances import Signal
from cellcraft.design.document.structure import Fixed, Mode
from cellcraft.ops.windows import explicit_pads, per_axis, volume_padding
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import TensorDesc

Ports = Mapping[str, Expr]
Writer = Callable[[Values, Ports], Expr]


def _method(name: str, *by_position: str) -> Writer:
    def write(values: Values, ports: Ports) -> Expr:
        (x,) = ports.values()
        return call((x, f".{name}"), *map(values, by_position))

    return write


def _written(text: str) -> Writer:
    def write(values: Values, ports: Ports) -> Expr:
        attributes = {name: values(name) for name in values.info.node_type.attributes}
        return template(text, **ports, **attributes)

    return write


def _input(values: Values) -> TensorDesc:
    signal = next(s for ss in values.info.inputs.values() for s in ss if isinstance(s, Signal))
    assert signal.desc is not None
    return signal.desc


def _output_dtype(values: Values) -> Expr:
    desc = values.info.outputs[0]
    assert desc is not None
    return Hole(values.dtype(desc.dtype.name), "dtype", default=values.dtype("float32"))


def _axes(values: Values, name: str) -> Expr:
    """PyTorch has no one way to say "all axes", so they are spelled out."""
    is_all = values[name] in (None, ())
    return values(name, value=tuple(range(_input(values).rank))) if is_all else values(name)


def _reduction(function: str, axis: str, keep: str, **more: Callable[[Values], Expr]) -> Writer:
    def write(values: Values, ports: Ports) -> Expr:
        keywords = {key: make(values) for key, make in more.items()}
        dim = _axes(values, axis)
        return call(function, *ports.values(), dim=dim, keepdim=values(keep, False), **keywords)

    return write


def _spread(function: str) -> Writer:
    return _reduction(
        function, "axis", "keepdims", correction=lambda v: v("ddof", 1, int(v["ddof"]))
    )


def _product(values: Values, ports: Ports) -> Expr:
    axis = values["axis"]
    axes = values("axis", value=(axis,)) if isinstance(axis, int) else _axes(values, "axis")
    return call("product", *ports.values(), axes, values("keep_dims"))


def _of_tensors(function: str) -> Writer:
    """A writer for a function that takes tensors only, and no plain numbers."""

    def write(values: Values, ports: Ports) -> Expr:
        tensors = (
            call("torch.tensor", p) if isinstance(values.info.inputs[name][0], Fixed) else p
            for name, p in ports.items()
        )
        return call(function, *tensors)

    return write


def _filled(function: str, size: str) -> Writer:
    def write(values: Values, ports: Ports) -> Expr:
        shape = (
            values(size, value=(values[size],)) if isinstance(values[size], int) else values(size)
        )
        dtype = _output_dtype(values)
        if ports and isinstance(dtype, Hole):  # PyTorch would take the dtype of the value.
            dtype = replace(dtype, default=MISSING)
        return call(function, shape, *ports.values(), dtype=dtype)

    return write


def _arange(values: Values, ports: Ports) -> Expr:
    bounds = [values("start")] if values["end"] is None else [values("start"), values("end")]
    if values["step"] != 1:
        bounds = [*["0"] * (values["end"] is None), *bounds, values("step")]
    dtype = values.info.outputs[0].dtype.name if values.info.outputs[0] else "int64"
    is_whole = not any(isinstance(values[name], float) for name in ("start", "end", "step"))
    usual = values.dtype("int64" if is_whole else "float32")
    return call("torch.arange", *bounds, dtype=Hole(values.dtype(dtype), "dtype", default=usual))


def _one_hot(values: Values, ports: Ports) -> Expr:
    marks = template(
        "F.one_hot({x}.long(), {depth}).movedim(-1, {axis}) > 0",
        x=ports["indices"],
        depth=values("depth"),
        axis=values("axis"),
    )
    return call("torch.where", marks, ports.get("on_value", "1"), ports.get("off_value", "0"))


def _convolution(axes: int) -> Writer:
    def write(values: Values, ports: Ports) -> Expr:
        x, weight, *bias = ports.values()
        pads = explicit_pads(values["padding"] if axes == 2 else volume_padding(values["padding"]))
        before, after = pads[:axes], pads[axes:]
        padding: dict[str, Expr] = {}
        if values["pad_mode"] == "same":
            steps = (
                values(key, value=per_axis(values[key], axes)) for key in ("stride", "dilation")
            )
            x = call("pad_same", x, (weight, ".shape[2:]"), *steps)
        elif before == after:
            padding = {"padding": values("padding", (0,) * axes, before)}
        else:
            sides = tuple(pads[axis + end] for axis in reversed(range(axes)) for end in (0, axes))
            x = call("F.pad", x, values("padding", value=sides))
        geometry = {name: values(name, 1) for name in ("stride", "dilation", "groups")}
        return call(f"F.conv{axes}d", x, weight, *bias, **padding, **geometry)

    return write


def _group_norm(values: Values, ports: Ports) -> Expr:
    weights = (with_keyword(name, ports[name]) for name in ("weight", "bias") if name in ports)
    return call(
        "F.group_norm", ports["input"], values("num_groups"), *weights, eps=values("eps", 1e-5)
    )


def _repeat_interleave(values: Values, ports: Ports) -> Expr:
    repeats = values("repeats")
    counts = repeats if isinstance(values["repeats"], int) else call("torch.tensor", repeats)
    return call("torch.repeat_interleave", ports["input"], counts, dim=values("axis", None))


def _scatter(values: Values, ports: Ports) -> Expr:
    x, indices, updates = ports.values()
    function = "torch.scatter_add" if values["reduction"] == "add" else "torch.scatter"
    return call(function, x, values("axis"), (indices, ".long()"), updates)


def _unseeded(write: Writer) -> Writer:
    def checked(values: Values, ports: Ports) -> Expr:
        if values["seed"] is not None:
            raise UnsupportedError(f"{values.info} cannot go to PyTorch with a seed. Remove it.")
        return write(values, ports)

    return checked


def _layer_norm(values: Values, ports: Ports) -> Expr:
    shape = values["normalized_shape"]
    sizes = values("normalized_shape", value=(shape,) if isinstance(shape, int) else shape)
    weights = (with_keyword(name, ports[name]) for name in ("weight", "bias") if name in ports)
    return call("F.layer_norm", ports["input"], sizes, *weights, eps=values("eps", 1e-5))


def _squeeze(values: Values, ports: Ports) -> Expr:
    axes = () if values["axis"] in (None, ()) else (values("axis"),)
    return call("torch.squeeze", *ports.values(), *axes)


def _bias_add(values: Values, ports: Ports) -> Expr:
    shape = as_tuple(["-1", *["1"] * (_input(values).rank - 2)])
    return binary(ports["input_x"], "+", call((ports["bias"], ".reshape"), shape))


def _noise(function: str) -> Writer:
    def write(values: Values, ports: Ports) -> Expr:
        x = ports["input"] if _input(values).dtype.kind == "f" else (ports["input"], ".float()")
        return call(function, x, dtype=values("dtype", None))

    return _unseeded(write)


def _loss(function: str) -> Writer:
    """PyTorch takes classes as int64, and any other labels in the dtype of the predictions."""

    def write(values: Values, ports: Ports) -> Expr:
        (_, x), (port, labels), *weights = ports.items()
        attributes = values.info.node_type.attributes
        if function == "F.nll_loss" and values["label_smoothing"]:
            raise UnsupportedError(
                f"{values.info} cannot go to PyTorch with label_smoothing. Use CrossEntropy."
            )
        (signal,) = values.info.inputs[port]
        if not (isinstance(signal, Signal) and signal.desc):
            labels = call("torch.full_like", x, labels)
        elif "ignore_index" in attributes and signal.desc.dtype.kind != "f":
            labels = labels if signal.desc.dtype == "int64" else (labels, ".long()")
        elif signal.desc.dtype != _input(values).dtype:
            labels = labels, f".to({values.dtype(_input(values).dtype.name).code})"
        options = {
            name: values(name, "mean" if name == "reduction" else attribute.default)
            for name, attribute in attributes.items()
        }
        return call(function, x, labels, **dict(weights), **options)

    return write


def _attention(values: Values, ports: Ports) -> Expr:
    query, key, value, *mask = ports.values()
    share = values("dropout_p", 0.0, values["dropout_p"] if values["training"] else 0.0)
    if isinstance(values["training"], Mode):
        share = values("dropout_p"), " if self.training else 0.0"
    options = {"is_causal": values("is_causal", False), "scale": values("scale", None)}
    options["enable_gqa"] = values("enable_gqa", False)
    function = "F.scaled_dot_product_attention"
    return call(function, query, key, value, *mask, dropout_p=share, **options)


def get_item(values: Values, ports: Ports) -> Expr:
    """PyTorch has no slices that step backward, so such an axis is flipped first."""
    x, items, rank = ports["input"], list(values["index"]), _input(values).rank
    named = [item for item in items if item is not None]
    for position, item in enumerate(items):
        if isinstance(item, slice) and (item.step or 1) < 0:
            before = [each for each in items[:position] if each is not None]
            axis = len(before) + (rank - len(named) if Ellipsis in before else 0)
            start, stop = (None if end is None else -1 - end for end in (item.start, item.stop))
            x, items[position] = (x, f".flip({axis})"), slice(start, stop, -item.step)
    return x, values.subscript(tuple(items))


_SAME_NAME = (
    "Square Rsqrt Sqrt Abs Sign Exp Log Reciprocal Sin Cos Erf Floor Ceil Round Neg IsNan IsFinite "
    "Where Outer Atan Asin Acos Sinh Cosh Log1p Expm1"
)

FUNCTIONS: dict[str, Writer] = {
    **{name: like(f"torch.{name.lower()}") for name in _SAME_NAME.split()},
    **{
        name: like(f"F.{name.lower()}")
        for name in ("Relu", "Relu6", "Prelu", "Silu", "HardSwish", "HardSigmoid", "Softplus")
    },
    "LeakyRelu": like("F.leaky_relu", negative_slope=("alpha", 0.01)),
    "Elu": like("F.elu", alpha=("alpha", 1.0)),
    "Gelu": like("F.gelu", approximate=("approximate", "none")),
    "SigmoidFunction": like("torch.sigmoid"),
    "TanhFunction": like("torch.tanh"),
    "SoftmaxFunction": like("F.softmax", "axis"),
    "LogSoftmaxFunction": like("F.log_softmax", "axis"),
    "ReduceSum": _reduction("torch.sum", "dim", "keepdim", dtype=lambda v: v("dtype", None)),
    "ReduceMean": _reduction("torch.mean", "axis", "keep_dims"),
    "ReduceProd": _product,
    "ReduceMax": _reduction("torch.amax", "axis", "keepdims"),
    "ReduceMin": _reduction("torch.amin", "axis", "keepdims"),
    "ReduceAny": _reduction("torch.any", "axis", "keep_dims"),
    "ReduceAll": _reduction("torch.all", "axis", "keep_dims"),
    "Var": _spread("torch.var"),
    "Std": _spread("torch.std"),
    "Norm": _reduction(
        "torch.linalg.vector_norm", "dim", "keepdim", ord=lambda v: v("ord", 2, v["ord"] or 2)
    ),
    "LogSumExp": _reduction("torch.logsumexp", "dim", "keepdim"),
    "CumSum": like("torch.cumsum", "axis", dtype=("dtype", None)),
    "Argmax": like("torch.argmax", dim=("dim", None), keepdim=("keepdim", False)),
    "Argmin": like("torch.argmin", dim=("axis", None), keepdim=("keepdims", False)),
    "TopK": lambda v, ports: call(
        "torch.topk",
        *ports.values(),
        v("k"),
        dim=v("dim", -1, -1 if v["dim"] is None else v["dim"]),
        largest=v("largest", True),
    ),
    "Cast": _written("{input}.to({dtype})"),
    "StopGradient": _written("{value}.detach()"),
    "Reshape": _method("reshape", "shape"),
    "FlattenFunction": like("torch.flatten", start_dim=("start_dim", 0), end_dim=("end_dim", -1)),
    "Squeeze": _squeeze,
    "ExpandDims": _method("unsqueeze", "axis"),
    "Transpose": _method("permute", "dims"),
    "SwapAxes": _method("transpose", "axis0", "axis1"),
    "BroadcastTo": _written("{input}.expand({shape})"),
    "Tile": like("torch.tile", "dims"),
    "Flip": _written("{input}.flip({dims})"),
    "Concat": like("torch.cat", dim=("axis", 0)),
    "Stack": like("torch.stack", dim=("axis", 0)),
    "Split": like("torch.split", "split_size_or_sections", dim=("axis", 0)),
    "Chunk": like("torch.chunk", "chunks", dim=("axis", 0)),
    "Unstack": like("torch.unbind", dim=("axis", 0)),
    "MaskedFill": like("torch.masked_fill"),
    "Tril": like("torch.tril", diagonal=("diagonal", 0)),
    "Triu": like("torch.triu", diagonal=("diagonal", 0)),
    "Zeros": _filled("torch.zeros", "size"),
    "Ones": _filled("torch.ones", "shape"),
    "Full": _filled("torch.full", "size"),
    "ZerosLike": like("torch.zeros_like", dtype=("dtype", None)),
    "OnesLike": like("torch.ones_like", dtype=("dtype", None)),
    "Arange": _arange,
    "Eye": lambda v, _: call(
        "torch.eye", v("n"), v("n" if v["m"] is None else "m"), dtype=_output_dtype(v)
    ),
    "GetItem": get_item,
    "Gather": like("take", "axis"),
    "GatherElements": _written("torch.gather({input}, {dim}, {index}.long())"),
    "GatherNd": _written("{input_x}[{indices}.long().unbind(-1)]"),
    "OneHot": _one_hot,
    "RandLike": _noise("torch.rand_like"),
    "RandnLike": _noise("torch.randn_like"),
    "RandInt": _unseeded(like("torch.randint", "low", "high", "size", dtype=("dtype", None))),
    "Multinomial": _unseeded(like("torch.multinomial", "num_samples", "replacement")),
    "Roll": like("torch.roll", "shifts", dims=("dims", None)),
    "RepeatInterleave": _repeat_interleave,
    "CumProd": like("torch.cumprod", "dim", dtype=("dtype", None)),
    "ScatterElements": _scatter,
    "CrossEntropy": _loss("F.cross_entropy"),
    "NegativeLogLikelihood": _loss("F.nll_loss"),
    "MeanSquaredError": _loss("F.mse_loss"),
    "MeanAbsoluteError": _loss("F.l1_loss"),
    "Huber": _loss("F.huber_loss"),
    "SmoothL1": _loss("F.smooth_l1_loss"),
    "BinaryCrossEntropy": _loss("F.binary_cross_entropy"),
    "BinaryCrossEntropyWithLogits": _loss("F.binary_cross_entropy_with_logits"),
    "KLDivergence": _loss("F.kl_div"),
    "Maximum": _of_tensors("torch.maximum"),
    "Minimum": _of_tensors("torch.minimum"),
    "Clamp": like("torch.clamp", min=("min", None), max=("max", None)),
    "LogicalAnd": _of_tensors("torch.logical_and"),
    "LogicalOr": _of_tensors("torch.logical_or"),
    "LogicalNot": like("torch.logical_not"),
    "DenseFunction": like("F.linear"),
    "BiasAdd": _bias_add,
    "Conv2dFunction": _convolution(2),
    "Conv3dFunction": _convolution(3),
    "Conv2dTransposeFunction": like(
        "F.conv_transpose2d",
        stride=("stride", 1),
        padding=("padding", 0),
        output_padding=("output_padding", 0),
        groups=("groups", 1),
        dilation=("dilation", 1),
    ),
    "AdaptiveMaxPool2dFunction": like("F.adaptive_max_pool2d", "output_size"),
    "GroupNormFunction": _group_norm,
    "UnfoldFunction": like(
        "F.unfold",
        "kernel_size",
        dilation=("dilation", 1),
        padding=("padding", 0),
        stride=("stride", 1),
    ),
    "PixelUnshuffleFunction": like("F.pixel_unshuffle", "downscale_factor"),
    "MaxPool2dFunction": like(
        "F.max_pool2d",
        "kernel_size",
        stride=("stride", None),
        padding=("padding", 0),
        dilation=("dilation", 1),
        ceil_mode=("ceil_mode", False),
    ),
    "AvgPool2dFunction": like(
        "F.avg_pool2d",
        "kernel_size",
        "stride",
        padding=("padding", 0),
        ceil_mode=("ceil_mode", False),
        count_include_pad=("count_include_pad", True),
    ),
    "AdaptiveAvgPool2dFunction": like("F.adaptive_avg_pool2d", "output_size"),
    "DropoutFunction": like("F.dropout", "p", training=("training", True)),
    "LayerNormFunction": _layer_norm,
    "BatchNormFunction": like(
        "F.batch_norm", training=("training", False), momentum=("momentum", 0.1), eps=("eps", 1e-5)
    ),
    "ScaledDotProductAttention": _attention,
    "IfTraining": _written("({in_training} if {training} else {otherwise})"),
    "PadFunction": like("F.pad", "padding", mode=("mode", "constant"), value=("value", None)),
    "Interpolate": like(
        "F.interpolate",
        size=("size", None),
        scale_factor=("scale_factor", None),
        mode=("mode", "nearest"),
        align_corners=("align_corners", None),
        recompute_scale_factor=("recompute_scale_factor", None),
    ),
    "PixelShuffleFunction": like("F.pixel_shuffle", "upscale_factor"),
}
"""A function that Python has an operator for needs no entry."""
