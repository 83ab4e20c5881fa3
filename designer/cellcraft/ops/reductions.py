"""Functions that combine or rank the elements along axes. With no axis, they take them all."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Flag, Integer, Number, one_or, optional
from cellcraft.ops.dtypes import DType
from cellcraft.ops.function import function
from cellcraft.ops.methods import Axes
from cellcraft.ops.operands import floating, numeric, promoted, value_of
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Shape, Value, constant, product
from cellcraft_kernel.operators import reductions
from cellcraft_kernel.operators.broadcasting import ReduceSum, Reduction
from cellcraft_kernel.operators.elementary import Abs, Exp, Log, Pow, Sqrt
from cellcraft_kernel.operators.logic import Equal, IsInf, Not, Where, cast, keep_where
from cellcraft_kernel.operators.shape import Reshape, StopGradient, resolve_axis

wrap = Tensor.wrap

AXES = Attribute(optional(one_or(None, Integer())), "The axes to reduce; None is all.", common=True)
AXIS = Attribute(optional(Integer()), "The axis to search; None is all elements.", common=True)
KEEP = Attribute(Flag(), "Whether the reduced axes stay, with size 1.")
DTYPE = Attribute(optional(DType()), "The dtype to compute in, if not the input's.")
DDOF = Attribute(Integer(0, 1000), "What is taken from the count before dividing: 1 is unbiased.")


def resolve_axes(axes: Axes, shape: Shape) -> tuple[int, ...]:
    """The axes counted from the front, in order. None and () stand for all."""
    if axes is None or axes == ():
        return tuple(range(len(shape)))
    listed: Sequence[int] = (axes,) if isinstance(axes, int) else axes
    resolved = {resolve_axis(axis, shape) for axis in listed}
    if len(resolved) < len(listed):
        raise InvalidValueError(f"names an axis twice in {axes}.")
    return tuple(sorted(resolved))


def _reduce(operator: type[Reduction], x: Value, axes: Axes, keep: bool) -> Value:
    return operator(resolve_axes(axes, x.shape), keep)(x)


def _accumulable(operand: Operand, dtype: DTypeLike | None) -> Value:
    """Integers add up in int64, so that a sum of bytes or of truth values does not overflow."""
    x = value_of(operand)
    return cast(x, str(dtype) if dtype else x.dtype if x.dtype.kind == "f" else "int64")


@function("ReduceSum", "math", dim=AXES, keepdim=KEEP, dtype=DTYPE)
def sum(
    input: Operand, dim: Axes = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum along some axes."""
    return wrap(_reduce(ReduceSum, _accumulable(input, dtype), dim, keepdim))


@function("ReduceMean", "math", axis=AXES, keep_dims=KEEP)
def mean(x: Operand, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    """The mean along some axes. Along (2, 3), it is global average pooling."""
    return wrap(_reduce(reductions.ReduceMean, floating(x), axis, keep_dims))


@function("ReduceProd", "math", axis=AXES, keep_dims=KEEP)
def prod(input: Operand, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    """The product along some axes."""
    return wrap(_reduce(reductions.ReduceProd, _accumulable(input, None), axis, keep_dims))


@function("ReduceMax", "math", axis=AXES, keepdims=KEEP)
def amax(input: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The largest element along some axes."""
    return wrap(_reduce(reductions.ReduceMax, value_of(input), axis, keepdims))


@function("ReduceMin", "math", axis=AXES, keepdims=KEEP)
def amin(input: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The smallest element along some axes."""
    return wrap(_reduce(reductions.ReduceMin, value_of(input), axis, keepdims))


def _any(truths: Value, axes: Axes, keep: bool) -> Value:
    return cast(_reduce(ReduceSum, cast(truths, "int64"), axes, keep), "bool")


@function("ReduceAny", "math", axis=AXES, keep_dims=KEEP)
def any(input: Operand, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    """Whether any element along some axes is true."""
    return wrap(_any(cast(value_of(input), "bool"), axis, keep_dims))


@function("ReduceAll", "math", axis=AXES, keep_dims=KEEP)
def all(input: Operand, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    """Whether every element along some axes is true."""
    return wrap(Not()(_any(Not()(cast(value_of(input), "bool")), axis, keep_dims)))


def _variance(x: Value, axes: Axes, ddof: int, keep: bool) -> Value:
    deviations = x - _reduce(reductions.ReduceMean, x, axes, True)
    count = product(x.shape[axis] for axis in resolve_axes(axes, x.shape))
    total, divisor = promoted(
        wrap(_reduce(ReduceSum, deviations * deviations, axes, keep)), count - ddof
    )
    return total / divisor


def _root(x: Value, degree: float = 2) -> Value:
    """A root whose slope at zero is zero, so that a length or a spread of zero gives no NaN."""
    is_zero = Equal()(x, constant(0, x.dtype))
    safe = Where()(is_zero, constant(1, x.dtype), x)
    root = Sqrt()(safe) if degree == 2 else Pow()(safe, constant(1 / degree, x.dtype))
    return keep_where(Not()(is_zero), root)


@function("Var", "math", axis=AXES, ddof=DDOF, keepdims=KEEP)
def var(input: Operand, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """The variance along some axes."""
    return wrap(_variance(floating(input), axis, ddof, keepdims))


@function("Std", "math", axis=AXES, ddof=DDOF, keepdims=KEEP)
def std(input: Operand, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """The standard deviation along some axes."""
    return wrap(_root(_variance(floating(input), axis, ddof, keepdims)))


@function(
    "Norm",
    "math",
    ord=Attribute(
        optional(Number(1, 1000)), "The power, along one axis; None is the Euclidean length."
    ),
    dim=AXES,
    keepdim=KEEP,
)
def norm(A: Operand, ord: float | None = None, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """The length of the vectors along some axes."""
    x = floating(A)
    if ord is not None and len(resolve_axes(dim, x.shape)) != 1:
        raise InvalidValueError("has no matrix norms: with ord, dim must be one axis.")
    powers = x * x if ord in (None, 2) else Pow()(Abs()(x), constant(ord or 2, x.dtype))
    return wrap(_root(_reduce(ReduceSum, powers, dim, keepdim), ord or 2))


def cosine_similarity(x1: Operand, x2: Operand, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along an axis."""
    lengths = norm(x1, dim=dim) * norm(x2, dim=dim)
    return sum(as_tensor(x1) * x2, dim) / lengths.clamp(eps)


@function(
    "LogSumExp",
    "math",
    dim=Attribute(one_or(None, Integer()), "The axes to reduce.", palette=-1, common=True),
    keepdim=KEEP,
)
def logsumexp(input: Operand, dim: Axes, keepdim: bool = False) -> Tensor:
    """The logarithm of the sum of the exponentials, without overflow."""
    x = floating(input)
    peak = StopGradient()(_reduce(reductions.ReduceMax, x, dim, True))
    peak = keep_where(Not()(IsInf()(peak)), peak)
    total = Log()(_reduce(ReduceSum, Exp()(x - peak), dim, keepdim))
    return wrap(total + Reshape(total.shape)(peak))


@function(
    "CumSum",
    "math",
    axis=Attribute(Integer(), "The axis to add along.", palette=-1, common=True),
    dtype=DTYPE,
)
def cumsum(x: Operand, axis: int, dtype: DTypeLike | None = None) -> Tensor:
    """The running total along an axis."""
    values = numeric(x) if dtype is None else cast(value_of(x), str(dtype))
    return wrap(reductions.CumSum(resolve_axis(axis, values.shape))(values))


def _position(
    operator: type[reductions.ArgExtremum], x: Value, axis: int | None, keep: bool
) -> Value:
    if axis is not None:
        return operator(resolve_axis(axis, x.shape), keep)(x)
    position = operator(0, False)(Reshape((product(x.shape),))(x))
    return Reshape((1,) * len(x.shape))(position) if keep else position


@function("Argmax", "math", dim=AXIS, keepdim=KEEP)
def argmax(input: Operand, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the largest element along an axis, such as the predicted class."""
    return wrap(_position(reductions.ArgMax, numeric(input), dim, keepdim))


@function("Argmin", "math", axis=AXIS, keepdims=KEEP)
def argmin(input: Operand, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The index of the smallest element along an axis."""
    return wrap(cast(_position(reductions.ArgMin, numeric(input), axis, keepdims), "int32"))


def max(input: Operand, axis: int | None = None, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The largest elements along an axis, and their indices."""
    return amax(input, axis, keepdims), argmax(input, axis, keepdims)


def min(input: Operand, axis: int | None = None, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The smallest elements along an axis, and their indices."""
    return amin(input, axis, keepdims), argmin(input, axis, keepdims).long()


@function(
    "TopK",
    "math",
    outputs=("values", "indices"),
    k=Attribute(Integer(0), "How many elements to take.", palette=1, common=True),
    dim=Attribute(optional(Integer()), "The axis to take them along; None is the last."),
    largest=Attribute(Flag(), "Whether to take the largest, or else the smallest."),
    sorted=Attribute(Choice(True), "The best always comes first."),
)
def topk(
    input: Operand, k: int, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """The k largest elements along an axis, and their indices."""
    x = numeric(input)
    axis = resolve_axis(-1 if dim is None else dim, x.shape)
    values, indices = reductions.TopK(k, axis, largest).all_outputs(x)
    return wrap(values), wrap(cast(indices, "int32"))


def sort(input_x: Operand, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    """The elements in order along an axis, and where each came from."""
    shape = value_of(input_x).shape
    return topk(input_x, int(shape[resolve_axis(axis, shape)]), axis, descending)
