"""Products, convolution, pooling and normalisation."""

from collections.abc import Sequence

from cellcraft.design.operators.registry import is_training
from cellcraft.formats.onnx.rules.declaring import rule
from cellcraft.formats.onnx.rules.operands import (
    agreeing,
    along,
    assume,
    axes_of,
    numbers,
    reshaped,
)
from cellcraft_kernel.errors import InvalidValueError, ShapeError, UnsupportedError
from cellcraft_kernel.graph import Symbolic, Value, constant, format_shape, product
from cellcraft_kernel.operators.broadcasting import Expand, ReduceSum, full_like
from cellcraft_kernel.operators.convolution import Conv, ConvTranspose
from cellcraft_kernel.operators.dropout import dropout
from cellcraft_kernel.operators.elementary import Abs, Exp, Log, Pow, Sqrt
from cellcraft_kernel.operators.indexing import Pad
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.matrix import Gemm, MatMul
from cellcraft_kernel.operators.normalization import BatchNormalization, LayerNormalization
from cellcraft_kernel.operators.pooling import AveragePool, MaxPool
from cellcraft_kernel.operators.reductions import ReduceMax, ReduceMean
from cellcraft_kernel.operators.shape import Identity, Transpose
from cellcraft_kernel.operators.windows import Window

Sizes = tuple[int, ...] | None


@rule("MatMul")
def matmul(a: Value, b: Value) -> Value:
    if a.shape and b.shape:
        inner = -2 if b.desc.rank > 1 else -1
        a = assume(a, {-1: b.shape[inner]})
        b = assume(b, {inner: a.shape[-1]})
        stacks = zip(range(-3, -64, -1), a.shape[-3::-1], b.shape[-3::-1], strict=False)
        b = assume(b, {axis: size for axis, size, _ in stacks if size != 1})
    return MatMul()(a, b)


@rule("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    if a.dtype.kind != "f":
        raise UnsupportedError("can only multiply floats.")
    if a.desc.rank not in (0, 2):
        *stack, rows, columns = range(max(a.desc.rank, 2))
        a = Transpose((*stack, columns, rows))(a) if transA and stack else a
        y = matmul(a, Transpose((1, 0))(b) if transB else b) * alpha
        return y + c * beta if c and beta else y
    a = assume(a, {0 if transA else 1: b.shape[-1 if transB else 0]})
    return Gemm(alpha, beta, bool(transA), bool(transB))(a, b, *([c] if c and beta else []))


@rule("Einsum")
def einsum(*inputs: Value, equation: str) -> Value:
    """Each pair of operands becomes one matrix product."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    hidden = [x.desc.rank - len(t) + 3 for t, x in zip(terms, inputs, strict=True) if "..." in t]
    dots = "".join(map(chr, range(256, 256 + max(hidden, default=0))))
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    result = result.replace("...", dots)
    terms = [
        term.replace("...", dots[len(dots) - (x.desc.rank - len(term) + 3) :])
        for term, x in zip(terms, inputs, strict=True)
    ]
    if any(len(set(term)) != x.desc.rank for term, x in zip(terms, inputs, strict=True)):
        raise UnsupportedError(f"cannot take the diagonals that {equation!r} asks for.")

    def arranged(x: Value, term: str, *groups: Sequence[str]) -> Value:
        """Summed over the letters in no group, with the others in the groups' order."""
        order = [letter for group in groups for letter in group]
        if gone := tuple(axis for axis, letter in enumerate(term) if letter not in order):
            x, term = ReduceSum(gone, False)(x), "".join(c for c in term if c in order)
        return Transpose(tuple(map(term.index, order)))(x)

    x, mine = inputs[0], terms[0]
    for index, (y, theirs) in enumerate(zip(inputs[1:], terms[1:], strict=True), 2):
        later = result + "".join(terms[index:])
        stack = [c for c in mine if c in theirs and c in later]
        inner = [c for c in mine if c in theirs and c not in later]
        rows = [c for c in mine if c not in theirs and c in later]
        columns = [c for c in theirs if c not in mine and c in later]
        x, y = arranged(x, mine, stack, rows, inner), arranged(y, theirs, stack, inner, columns)
        front = len(stack)
        tall, wide = x.shape[front : front + len(rows)], y.shape[front + len(inner) :]
        left = reshaped(x, *x.shape[:front], product(tall), product(x.shape[front + len(rows) :]))
        right = reshaped(y, *y.shape[:front], left.shape[-1], product(wide))
        x = matmul(left, right)
        x, mine = reshaped(x, *x.shape[:front], *tall, *wide), "".join(stack + rows + columns)
    return arranged(x, mine, result)


def _window(
    x: Value, kernel: Sequence[int], strides: Sizes, pads: Sizes, dilations: Sizes, auto_pad: str
) -> tuple[Value, Window]:
    ones = (1,) * len(kernel)
    pads = pads if pads and auto_pad == "NOTSET" else (0, 0) * len(kernel)
    window = Window(tuple(kernel), tuple(strides or ones), tuple(pads), tuple(dilations or ones))
    window.check(x.desc)
    if auto_pad in ("NOTSET", "VALID"):
        return x, window
    totals = []
    for axis, (span, stride) in enumerate(zip(window.spans, window.strides, strict=True), 2):
        size = x.shape[axis]
        if isinstance(size, Symbolic):
            x, size = assume(x, {axis: size // stride * stride}), stride
        totals.append(max(span - (size % stride or stride), 0))
    return x, window._replace(pads=_halves(totals, auto_pad))


def _halves(totals: Sequence[int], auto_pad: str) -> tuple[int, ...]:
    if auto_pad not in ("SAME_UPPER", "SAME_LOWER", "NOTSET"):
        raise InvalidValueError(f"has no auto_pad {auto_pad!r}.")
    small, large = [n // 2 for n in totals], [n - n // 2 for n in totals]
    return (*small, *large) if auto_pad == "SAME_UPPER" else (*large, *small)


@rule("Conv")
def conv(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel_shape: Sizes = None,
    strides: Sizes = None,
    pads: Sizes = None,
    dilations: Sizes = None,
    group: int = 1,
    auto_pad: str = "NOTSET",
) -> Value:
    _check_kernel(kernel_shape, weight)
    x, window = _window(x, weight.sizes[2:], strides, pads, dilations, auto_pad)
    x = assume(x, {1: weight.shape[1] * group})
    return Conv(*window[1:], group)(x, weight, *filter(None, [bias]))


@rule("ConvTranspose")
def conv_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel_shape: Sizes = None,
    strides: Sizes = None,
    pads: Sizes = None,
    dilations: Sizes = None,
    group: int = 1,
    auto_pad: str = "NOTSET",
    output_padding: Sizes = None,
    output_shape: Sizes = None,
) -> Value:
    _check_kernel(kernel_shape, weight)
    x, window = _window(x, weight.sizes[2:], strides, pads, dilations, "NOTSET")
    rank = len(window.kernel)
    extras, cut = list(output_padding or (0,) * rank), window.pads
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape or [n * s for n, s in zip(x.shape[2:], window.strides, strict=True)]
        sides = zip(x.shape[2:], window.strides, window.spans, extras, wanted[-rank:], strict=True)
        totals = [int((n - 1) * stride + span + e - m) for n, stride, span, e, m in sides]
        extras = [extra - min(total, 0) for extra, total in zip(extras, totals, strict=True)]
        cut = _halves([max(total, 0) for total in totals], auto_pad)
    if any(extra >= stride for extra, stride in zip(extras, window.strides, strict=True)):
        raise UnsupportedError("cannot pad its output by as much as its stride.")
    operator = ConvTranspose(window.strides, cut, window.dilations, group, tuple(extras))
    return operator(assume(x, {1: weight.shape[0]}), weight, *filter(None, [bias]))


def _check_kernel(kernel_shape: Sizes, weight: Value) -> None:
    if kernel_shape and tuple(kernel_shape) != weight.shape[2:]:
        raise ShapeError(
            f"has the kernel_shape {kernel_shape}, but a weight of {format_shape(weight.shape)}."
        )


@rule("MaxPool")
def max_pool(
    x: Value,
    *,
    kernel_shape: tuple[int, ...],
    strides: Sizes = None,
    pads: Sizes = None,
    dilations: Sizes = None,
    ceil_mode: int = 0,
    auto_pad: str = "NOTSET",
    storage_order: int = 0,
    outputs: int = 1,
) -> Value:
    if outputs > 1:
        raise UnsupportedError("cannot give the positions of its maxima.")
    x, window = _window(x, kernel_shape, strides, pads, dilations, auto_pad)
    floats = x if x.dtype.kind == "f" else cast(x, "float32")
    return cast(MaxPool(*window, bool(ceil_mode))(floats), x.dtype)


@rule("AveragePool")
def average_pool(
    x: Value,
    *,
    kernel_shape: tuple[int, ...],
    strides: Sizes = None,
    pads: Sizes = None,
    dilations: Sizes = None,
    ceil_mode: int = 0,
    auto_pad: str = "NOTSET",
    count_include_pad: int = 0,
) -> Value:
    x, window = _window(x, kernel_shape, strides, pads, dilations, auto_pad)
    return AveragePool(*window, bool(ceil_mode), bool(count_include_pad))(x)


@rule("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return ReduceMean(tuple(range(2, x.desc.rank)))(x)


@rule("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return ReduceMax(tuple(range(2, x.desc.rank)))(x)


@rule("GlobalLpPool")
def global_norm_pool(x: Value, *, p: int = 2) -> Value:
    powers = Pow()(Abs()(x), constant(p, x.dtype))
    return Pow()(ReduceSum(tuple(range(2, x.desc.rank)))(powers), constant(1 / p, x.dtype))


@rule("BatchNormalization", statistics="mean variance")
def batch_norm(
    x: Value,
    gamma: Value,
    beta: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Value | tuple[Value, ...]:
    """It keeps its stored statistics while it trains, unless `training_mode` is set."""
    x, others = assume(x, {1: product(gamma.shape)}), (gamma, beta, mean, variance)
    gamma, beta, mean, variance = (cast(value, x.dtype) for value in others)
    if not training_mode:
        return BatchNormalization(epsilon)(x, gamma, beta, mean, variance)
    average = ReduceMean((0, *range(2, x.desc.rank)), keepdims=False)
    centre = average(x)
    centred = x - along(centre, 1, x)
    spread = average(centred * centred)
    y = BatchNormalization(epsilon)(x, gamma, beta, centre, spread)
    pairs = (mean, centre), (variance, spread)
    return y, *[old * momentum + new * (1 - momentum) for old, new in pairs]


def _standardised(x: Value, axis: int, epsilon: float) -> tuple[Value, ...]:
    ones = Expand(x.shape[axis:])(constant(1, x.dtype))
    return LayerNormalization(axis, epsilon).all_outputs(x, ones, full_like(ones, 0))


@rule("LayerNormalization")
def layer_norm(
    x: Value,
    gamma: Value,
    beta: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int = 1,
) -> tuple[Value, ...]:
    (axis,), beta = axes_of([axis], x), beta or full_like(gamma, 0)
    x, gamma, beta = agreeing([x, gamma, beta])
    if gamma.shape == beta.shape == x.shape[axis:]:
        return LayerNormalization(axis, epsilon).all_outputs(x, gamma, beta)[:outputs]
    y, *statistics = _standardised(x, axis, epsilon)
    return (y * gamma + beta, *statistics)[:outputs]


@rule("InstanceNormalization")
def instance_norm(x: Value, gamma: Value, beta: Value, *, epsilon: float = 1e-5) -> Value:
    return _standardised(x, 2, epsilon)[0] * along(gamma, 1, x) + along(beta, 1, x)


@rule("GroupNormalization")
def group_norm(
    x: Value,
    gamma: Value,
    beta: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    groups = reshaped(x, x.shape[0], num_groups, product(x.shape[1:]) // num_groups)
    y = _standardised(groups, 2, epsilon)[0]
    y = y if gamma.shape == (num_groups,) else reshaped(y, *x.shape)  # By group in opset 18.
    return reshaped(y * along(gamma, 1, y) + along(beta, 1, y), *x.shape)


@rule("RMSNormalization")
def root_mean_square_norm(
    x: Value, gamma: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    average = ReduceMean(tuple(range(axes_of([axis], x)[0], x.desc.rank)))
    return cast(x / Sqrt()(average(x * x) + epsilon), gamma.dtype) * gamma


@rule("LRN")
def local_response_norm(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    squares = reshaped(x * x, x.shape[0], 1, x.shape[1], product(x.shape[2:]))
    padded = Pad((0, 0, (size - 1) // 2, 0, 0, 0, size // 2, 0))(squares)
    means = reshaped(AveragePool((size, 1), (1, 1), (0,) * 4)(padded), *x.shape)
    return x * Exp()(Log()(means * alpha + bias) * -beta)


@rule("Dropout", static="ratio training_mode")
def drop(
    x: Value,
    ratio: Value | None = None,
    training_mode: Value | None = None,
    *,
    seed: int | None = None,
    outputs: int = 1,
) -> tuple[Value, ...]:
    """It drops elements while the design trains, and always if `training_mode` is true."""
    share = 0.5 if ratio is None else numbers(ratio, "ratio")[0]
    always = training_mode is not None and numbers(training_mode, "training_mode")[0]
    if always and share and (seed is not None or outputs > 1):
        raise UnsupportedError("cannot give its mask, or draw it from a seed of its own.")
    y = dropout(x, share) if always or is_training() else Identity()(x)
    return (y, Expand(x.shape)(constant(True))) if outputs > 1 else (y,)
