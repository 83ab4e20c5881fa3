"""Products beyond `matmul`: outer, running, and over chosen axes."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Integer
from cellcraft.ops.function import function
from cellcraft.ops.math_ops import bmm, matmul
from cellcraft.ops.nn_ops import pad
from cellcraft.ops.operands import numeric
from cellcraft.ops.reductions import DTYPE, norm
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft.ops.windows import per_axis
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import format_shape, product
from cellcraft_kernel.operators.shape import resolve_axis


@function("Outer", "math")
def outer(input: Operand, vec2: Operand) -> Tensor:
    """The matrix of each element of one vector times each element of another."""
    first, second = as_tensor(input), as_tensor(vec2)
    if not first.ndim == second.ndim == 1:
        raise ShapeError(
            f"expects two vectors, but got {format_shape(first.shape)} and "
            f"{format_shape(second.shape)}."
        )
    return first.expand_dims(1) * second


@function(
    "CumProd",
    "math",
    dim=Attribute(Integer(), "The axis to multiply along.", palette=-1, common=True),
    dtype=DTYPE,
)
def cumprod(input: Operand, dim: int, dtype: DTypeLike | None = None) -> Tensor:
    """The running product along an axis."""
    x = Tensor.wrap(numeric(input)) if dtype is None else as_tensor(input).astype(dtype)
    axis, reach = resolve_axis(dim, x.shape), 1
    # Each round doubles the run that an element covers. With no division, zeros have gradients too.
    while reach < int(x.shape[axis]):
        x = x * pad(x, (0, 0) * (x.ndim - 1 - axis) + (reach, -reach), value=1)
        reach *= 2
    return x


def tensor_dot(x1: Operand, x2: Operand, axes: Any) -> Tensor:
    """Sums products over paired axes: two lists, or a count of `x1`'s last and `x2`'s first."""
    a, b = as_tensor(x1), as_tensor(x2)
    chosen: Sequence[Any] = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    left, right = (
        [resolve_axis(axis, x.shape) for axis in per_axis(own, 1)]
        for x, own in zip((a, b), chosen, strict=True)
    )
    if (summed := [a.shape[axis] for axis in left]) != [b.shape[axis] for axis in right]:
        raise ShapeError(
            f"tensor_dot cannot pair the axes {axes} of {format_shape(a.shape)} and "
            f"{format_shape(b.shape)}."
        )
    rows = [axis for axis in range(a.ndim) if axis not in left]
    columns = [axis for axis in range(b.ndim) if axis not in right]
    shape = [a.shape[axis] for axis in rows] + [b.shape[axis] for axis in columns]
    a = a.permute(rows + left).reshape(-1, product(summed))
    return (a @ b.permute(right + columns).reshape(product(summed), -1)).reshape(shape)


def dot(input: Operand, other: Operand) -> Tensor:
    """Sums products over the first tensor's last axis and the second's rows."""
    return tensor_dot(input, other, (-1, -min(as_tensor(other).ndim, 2)))


def mm(input: Operand, mat2: Operand) -> Tensor:
    """The product of two matrices."""
    return matmul(input, mat2)


def addmm(
    input: Operand, mat1: Operand, mat2: Operand, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`."""
    return as_tensor(input) * beta + matmul(mat1, mat2) * alpha


def baddbmm(
    input: Operand, batch1: Operand, batch2: Operand, beta: float = 1, alpha: float = 1
) -> Tensor:
    """`addmm` for batches of matrices."""
    return as_tensor(input) * beta + bmm(batch1, batch2) * alpha


def cdist(x1: Operand, x2: Operand, p: float = 2.0) -> Tensor:
    """The distance from each row of the first tensor to each row of the second."""
    return norm(as_tensor(x1).expand_dims(-2) - as_tensor(x2).expand_dims(-3), p, -1)
