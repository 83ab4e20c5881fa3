"""Tensor's operators and methods. Each only calls the function in `ops` that does the work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Integral, Number
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from cellcraft import ops
from cellcraft_kernel.errors import InvalidTypeError
from cellcraft_kernel.graph import Array, Symbolic

if TYPE_CHECKING:
    from cellcraft.ops.tensor import Operand, Tensor

Axes: TypeAlias = int | Sequence[int] | None


def _unary(name: str) -> Callable[[TensorMethods], Tensor]:
    def method(self: TensorMethods) -> Any:
        return getattr(ops, name)(self)

    method.__name__, method.__doc__ = name, f"`ops.{name}` of this tensor."
    return method


def _binary(name: str, reflected: bool = False) -> Callable[[TensorMethods, Operand], Tensor]:
    def method(self: TensorMethods, other: Operand) -> Any:
        return getattr(ops, name)(*((other, self) if reflected else (self, other)))

    method.__name__, method.__doc__ = name, f"`ops.{name}` of this tensor and another."
    return method


def _forwarding(name: str, **spellings: str) -> Callable[..., Any]:
    """`spellings` gives the function's keyword for each other one that the method takes."""

    def method(self: TensorMethods, *args: Any, **kwargs: Any) -> Any:
        renamed = {spellings.get(key, key): value for key, value in kwargs.items()}
        if len(renamed) < len(kwargs):
            raise InvalidTypeError(f"{name} got one argument under two names: {', '.join(kwargs)}.")
        return getattr(ops, name)(self, *args, **renamed)

    method.__name__, method.__doc__ = name, f"`ops.{name}`, with this tensor as its first argument."
    return method


def _in_place(function: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self.assign_value(getattr(self, function)(*args, **kwargs).astype(self.dtype))

    method.__name__, method.__doc__ = f"{function}_", f"`{function}`, which changes this tensor."
    return method


def spread(arguments: tuple[Any, ...]) -> Any:
    """`x.reshape(2, 3)` and `x.reshape((2, 3))` are the same."""
    packed = len(arguments) == 1 and isinstance(arguments[0], tuple | list)
    return arguments[0] if packed else arguments


def _along(name: str, axis_name: str = "axis", keep_name: str = "keepdims") -> Callable[..., Any]:
    """MindSpore's methods take NumPy's keywords, PyTorch's and its own, so all three work here."""
    spellings = {
        **dict.fromkeys(("axis", "dim"), axis_name),
        **dict.fromkeys(("keepdims", "keepdim", "keep_dims"), keep_name),
    }
    method = _forwarding(name, **spellings)
    method.__doc__ = f"`ops.{name}` of this tensor, along `axis` or `dim`."
    return method


def _comparable(other: Any) -> bool:
    return isinstance(other, TensorMethods | Number | np.ndarray | np.generic | list | Symbolic)


class TensorMethods:
    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[Any, ...]: ...

        def __array__(self) -> Array: ...

    add = __add__ = _binary("add")
    sub = __sub__ = _binary("sub")
    mul = __mul__ = _binary("mul")
    __truediv__ = _binary("div")
    pow = __pow__ = _binary("pow")
    matmul = __matmul__ = _binary("matmul")
    floor_divide = __floordiv__ = _binary("floor_divide")
    remainder = __mod__ = _binary("remainder")
    __radd__, __rsub__ = _binary("add", True), _binary("sub", True)
    __rmul__, __rtruediv__ = _binary("mul", True), _binary("div", True)
    __rpow__, __rmatmul__ = _binary("pow", True), _binary("matmul", True)
    __rfloordiv__, __rmod__ = _binary("floor_divide", True), _binary("remainder", True)
    less = lt = __lt__ = _binary("less")
    less_equal = le = __le__ = _binary("less_equal")
    greater = gt = __gt__ = _binary("greater")
    greater_equal = ge = __ge__ = _binary("greater_equal")
    equal = eq = _binary("equal")
    not_equal = ne = _binary("not_equal")
    logical_and, logical_or = _binary("logical_and"), _binary("logical_or")
    maximum, minimum, bmm = _binary("maximum"), _binary("minimum"), _binary("bmm")

    neg = __neg__ = _unary("neg")
    abs = __abs__ = _unary("abs")
    exp, log, sqrt, rsqrt = _unary("exp"), _unary("log"), _unary("sqrt"), _unary("rsqrt")
    square, reciprocal, sign = _unary("square"), _unary("reciprocal"), _unary("sign")
    sin, cos, erf = _unary("sin"), _unary("cos"), _unary("erf")
    floor, ceil, round = _unary("floor"), _unary("ceil"), _unary("round")
    relu, sigmoid, tanh = _unary("relu"), _unary("sigmoid"), _unary("tanh")
    isnan, isfinite, logical_not = _unary("isnan"), _unary("isfinite"), _unary("logical_not")
    detach = _unary("stop_gradient")

    sum = _along("sum", "dim", "keepdim")
    mean = _along("mean", "axis", "keep_dims")
    prod = _along("prod", "axis", "keep_dims")
    amax, amin = _along("amax"), _along("amin")
    var, std = _along("var"), _along("std")
    all, any = _along("all", "axis", "keep_dims"), _along("any", "axis", "keep_dims")
    cumsum, split, chunk = _along("cumsum"), _along("split"), _along("chunk")
    argmax, argmin = _along("argmax", "dim", "keepdim"), _along("argmin")
    logsumexp, norm = (
        _along("logsumexp", "dim", "keepdim"),
        _along("norm", "dim", "keepdim"),
    )

    tan, asin, acos, atan = map(_unary, ("tan", "asin", "acos", "atan"))
    sinh, cosh, expm1, log1p = map(_unary, ("sinh", "cosh", "expm1", "log1p"))
    log2, log10, trunc, isinf = map(_unary, ("log2", "log10", "trunc", "isinf"))
    t, trace, diag = map(_unary, ("t", "trace", "diag"))
    negative, absolute, multiply, subtract = neg, abs, mul, sub
    mm, dot, outer, atan2, fmod = map(_binary, ("mm", "dot", "outer", "atan2", "fmod"))
    logical_xor, masked_select = map(_binary, ("logical_xor", "masked_select"))
    bitwise_and = __and__ = __rand__ = _binary("bitwise_and")
    bitwise_or = __or__ = __ror__ = _binary("bitwise_or")
    bitwise_xor = __xor__ = __rxor__ = _binary("bitwise_xor")
    roll, diagonal, movedim, lerp = map(_forwarding, ("roll", "diagonal", "movedim", "lerp"))
    isclose, nan_to_num, nonzero = map(_forwarding, ("isclose", "nan_to_num", "nonzero"))
    multinomial, is_floating_point = map(_forwarding, ("multinomial", "is_floating_point"))
    narrow, index_select, scatter = map(_along, ("narrow", "index_select", "scatter"))
    argsort, median, log_softmax = map(_along, ("argsort", "median", "log_softmax"))
    repeat_interleave, tensor_split = map(_along, ("repeat_interleave", "tensor_split"))
    cumprod, count_nonzero = _along("cumprod", "dim"), _along("count_nonzero", "axis", "keep_dims")
    add_, sub_, mul_, div_, clamp_ = map(_in_place, ("add", "sub", "mul", "div", "clamp"))
    masked_fill_ = _in_place("masked_fill")

    def div(self, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
        return ops.div(self, other, rounding_mode=rounding_mode)

    def __eq__(self, other: Any) -> Any:
        return ops.equal(self, other) if _comparable(other) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return ops.not_equal(self, other) if _comparable(other) else NotImplemented

    def __invert__(self) -> Tensor:
        return ops.logical_not(_truths(self))

    def __pos__(self) -> Tensor:
        return self.copy()

    def __getitem__(self, index: Any) -> Tensor:
        return ops.indexing.read(self, index)

    def __setitem__(self, index: Any, values: Operand) -> None:
        ops.indexing.write(self, index, values)

    def max(self, *args: Any, **kwargs: Any) -> Any:
        """The largest values along `axis=`. Along `dim`, which comes first, their indices too."""
        return _extremum(self, ops.amax, ops.max, *args, **kwargs)

    def min(self, *args: Any, **kwargs: Any) -> Any:
        """The smallest values along `axis=`. Along `dim`, which comes first, their indices too."""
        return _extremum(self, ops.amin, ops.min, *args, **kwargs)

    def topk(self, k: int, dim: int | None = None, largest: bool = True) -> tuple[Tensor, Tensor]:
        return ops.topk(self, k, dim, largest)

    def sort(self, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
        return ops.sort(self, axis, descending)

    def clamp(self, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        clamped: Tensor = ops.clip_by_value(self, min, max)
        return clamped

    clip = clamp

    def softmax(self, axis: int) -> Tensor:
        return ops.softmax(self, axis)

    def masked_fill(self, mask: Operand, value: Operand) -> Tensor:
        return ops.masked_fill(self, mask, value)

    def astype(self, dtype: DTypeLike) -> Tensor:
        return ops.cast(self, dtype)

    to = astype

    def type_as(self, other: Tensor) -> Tensor:
        return ops.cast(self, other.dtype)

    def contiguous(self) -> Self:
        """The tensor itself, since every tensor here is contiguous."""
        return self

    def copy(self) -> Tensor:
        return ops.cast(self, ops.tensor.as_tensor(self).dtype)

    clone = copy

    def new_zeros(self, size: Any, dtype: DTypeLike | None = None) -> Tensor:
        return ops.zeros(size, dtype or ops.dtype(self))

    def new_ones(self, size: Any, dtype: DTypeLike | None = None) -> Tensor:
        return ops.ones(size, dtype or ops.dtype(self))

    def where(self, condition: Operand, y: Operand) -> Tensor:
        return ops.where(condition, self, y)

    def gather(self, *args: Any, **kwargs: Any) -> Tensor:
        """Elements with `(dim, index)`, as in PyTorch, or slices with `(input_indices, axis)`."""
        if "dim" in kwargs or (args and isinstance(args[0], Integral)):
            return ops.gather_elements(self, *args, **kwargs)
        return ops.gather(self, *args, **kwargs)

    def take(self, indices: Operand, axis: Any = None) -> Tensor:
        """The slices at some indices, of which those past an end stand for that end."""
        x = ops.flatten(self, start_dim=0) if axis is None else self
        return ops.gather(x, ops.clamp(indices, 0, x.shape[axis or 0] - 1), axis or 0)

    def expand(self, *size: Any) -> Tensor:
        return ops.broadcast_to(self, spread(size))

    def repeat(self, *repeats: Any) -> Tensor:
        """Copies of the whole tensor along each axis, as `tile` lays them."""
        return ops.tile(self, spread(repeats))

    def view_as(self, other: Tensor) -> Tensor:
        return ops.reshape(self, other.shape)

    reshape_as = view_as

    def reshape(self, *shape: Any) -> Tensor:
        return ops.reshape(self, spread(shape))

    view = reshape

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        return ops.flatten(self, start_dim=start_dim, end_dim=end_dim)

    def ravel(self) -> Tensor:
        return self.flatten()

    def transpose(self, *axes: Any) -> Tensor:
        """Reorder all axes, reverse them if none is named, or swap the two that are named."""
        if len(axes) == 2:
            return self.swapaxes(*axes)
        return ops.transpose(self, spread(axes) or tuple(reversed(range(len(self.shape)))))

    def permute(self, *axes: Any) -> Tensor:
        return ops.transpose(self, spread(axes))

    def swapaxes(self, axis0: int, axis1: int) -> Tensor:
        return ops.swapaxes(self, axis0, axis1)

    @property
    def T(self) -> Tensor:
        return self.transpose()

    def squeeze(self, axis: Axes = None) -> Tensor:
        return ops.squeeze(self, axis)

    def expand_dims(self, axis: int) -> Tensor:
        return ops.expand_dims(self, axis)

    def unsqueeze(self, dim: int) -> Tensor:
        return ops.expand_dims(self, dim)

    def broadcast_to(self, shape: Sequence[Any]) -> Tensor:
        return ops.broadcast_to(self, shape)

    def expand_as(self, other: Tensor) -> Tensor:
        return ops.broadcast_to(self, other.shape)

    def tile(self, dims: Sequence[Any]) -> Tensor:
        return ops.tile(self, dims)

    def flip(self, dims: Sequence[int]) -> Tensor:
        return ops.flip(self, dims)

    def tril(self, diagonal: int = 0) -> Tensor:
        return ops.tril(self, diagonal)

    def triu(self, diagonal: int = 0) -> Tensor:
        return ops.triu(self, diagonal)

    def unbind(self, dim: int = 0) -> tuple[Tensor, ...]:
        return ops.unstack(self, dim)

    def gather_nd(self, indices: Operand) -> Tensor:
        return ops.gather_nd(self, indices)

    def gather_elements(self, dim: int, index: Operand) -> Tensor:
        return ops.gather_elements(self, dim, index)

    def dim(self) -> int:
        return len(self.shape)

    def numel(self) -> Any:
        return ops.size(self)

    # These come last, since their names hide the built-in types from the annotations above.
    def float(self) -> Tensor:
        return ops.cast(self, "float32")

    def double(self) -> Tensor:
        return ops.cast(self, "float64")

    def half(self) -> Tensor:
        return ops.cast(self, "float16")

    def int(self) -> Tensor:
        return ops.cast(self, "int32")

    def long(self) -> Tensor:
        return ops.cast(self, "int64")

    def bool(self) -> Tensor:
        return ops.cast(self, "bool")


def _truths(operand: Operand) -> Operand:
    if (dtype := ops.tensor.as_tensor(operand).dtype) != "bool":
        raise InvalidTypeError(f"~ works on tensors of dtype Bool, not {dtype}.")
    return operand


def _extremum(
    x: TensorMethods,
    values: Callable[..., Tensor],
    with_indices: Callable[..., tuple[Tensor, Tensor]],
    dim: int | None = None,
    keepdim: bool = False,
    *,
    axis: Axes = None,
    keepdims: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    if dim is not None and axis is not None:
        raise InvalidTypeError("Give either axis or dim, not both.")
    function = with_indices if return_indices or dim is not None else values
    return function(x, axis if dim is None else dim, keepdims or keepdim)
