"""The functions whose arguments or results in `mint` are PyTorch's, and not those of `ops`."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from cellcraft import ops
from cellcraft.ops.methods import Axes, spread
from cellcraft.ops.rearranging import along
from cellcraft.ops.scattering import updates_for
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft.ops.windows import Extent

Dtype = DTypeLike | None


def _as(x: Operand, dtype: Dtype) -> Tensor:
    return as_tensor(x) if dtype is None else ops.cast(x, dtype)


def add(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    return ops.add(input, other if alpha == 1 else ops.mul(other, alpha))


def sub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    return ops.sub(input, other if alpha == 1 else ops.mul(other, alpha))


def clamp(input: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    return as_tensor(input).clamp(min, max)


def equal(input: Operand, other: Operand) -> bool:
    """Whether two tensors have the same shape and elements."""
    return ops.shape(input) == ops.shape(other) and bool(ops.all(ops.equal(input, other)))


def allclose(
    input: Operand, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(ops.all(ops.isclose(input, other, rtol, atol, equal_nan)))


def mean(input: Operand, dim: Axes = None, keepdim: bool = False, *, dtype: Dtype = None) -> Tensor:
    return ops.mean(_as(input, dtype), dim, keepdim)


def prod(input: Operand, dim: Axes = None, keepdim: bool = False, *, dtype: Dtype = None) -> Tensor:
    return ops.prod(_as(input, dtype), dim, keepdim)


def std(input: Operand, dim: Axes = None, *, correction: int = 1, keepdim: bool = False) -> Tensor:
    return ops.std(input, dim, correction, keepdim)


def var(input: Operand, dim: Axes = None, *, correction: int = 1, keepdim: bool = False) -> Tensor:
    return ops.var(input, dim, correction, keepdim)


def norm(input: Operand, p: Any = "fro", dim: Axes = None, keepdim: bool = False) -> Tensor:
    """The length of the vectors along some axes, whose elements count as one vector."""
    if p in ("fro", 2):
        return ops.norm(input, None, dim, keepdim)
    sizes = ops.abs(input)
    if p == 0:
        return ops.sum(ops.sign(sizes), dim, keepdim)
    if p in (math.inf, -math.inf):
        return (ops.amax if p > 0 else ops.amin)(sizes, dim, keepdim)
    if p >= 1 and isinstance(dim, int):
        return ops.norm(input, p, dim, keepdim)
    return ops.pow(ops.sum(ops.pow(sizes, p), dim, keepdim), 1 / p)


def amax(input: Operand, dim: Axes = (), keepdim: bool = False) -> Tensor:
    return ops.amax(input, dim, keepdim)


def amin(input: Operand, dim: Axes = (), keepdim: bool = False) -> Tensor:
    return ops.amin(input, dim, keepdim)


def max(input: Operand, dim: Any = None, keepdim: bool = False) -> Any:
    """The largest element; along an axis, the values and indices; or the larger of two tensors."""
    if isinstance(dim, Tensor):
        return ops.maximum(input, dim)
    return ops.amax(input) if dim is None else ops.max(input, dim, keepdim)


def min(input: Operand, dim: Any = None, keepdim: bool = False) -> Any:
    """The smallest element; along an axis, the values and indices; or the lesser of two tensors."""
    if isinstance(dim, Tensor):
        return ops.minimum(input, dim)
    return ops.amin(input) if dim is None else ops.min(input, dim, keepdim)


def argmin(input: Operand, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return ops.argmin(input, dim, keepdim).long()


def all(input: Operand, dim: Axes = None, keepdim: bool = False) -> Tensor:
    return ops.all(input, dim, keepdim)


def any(input: Operand, dim: Axes = None, keepdim: bool = False) -> Tensor:
    return ops.any(input, dim, keepdim)


def cumsum(input: Operand, dim: int, dtype: Dtype = None) -> Tensor:
    return ops.cumsum(input, dim, dtype)


def softmax(input: Operand, dim: int, *, dtype: Dtype = None) -> Tensor:
    return ops.softmax(_as(input, dtype), dim)


def sort(
    input: Operand, *, dim: int = -1, descending: bool = False, stable: bool = False
) -> tuple[Tensor, Tensor]:
    """Equal elements always keep their order."""
    values, indices = ops.sort(input, dim, descending)
    return values, indices.long()


def argsort(
    input: Operand, dim: int = -1, descending: bool = False, stable: bool = False
) -> Tensor:
    return sort(input, dim=dim, descending=descending)[1]


def topk(
    input: Operand, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """The best always comes first."""
    values, indices = ops.topk(input, k, dim, largest)
    return values, indices.long()


def cat(tensors: Sequence[Operand], dim: int = 0) -> Tensor:
    return ops.concat(tensors, dim)


def stack(tensors: Sequence[Operand], dim: int = 0) -> Tensor:
    return ops.stack(tensors, dim)


def split(tensor: Operand, split_size_or_sections: Extent, dim: int = 0) -> tuple[Tensor, ...]:
    return ops.split(tensor, split_size_or_sections, dim)


def chunk(input: Operand, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    return ops.chunk(input, chunks, dim)


def flatten(input: Operand, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    return ops.flatten(input, start_dim=start_dim, end_dim=end_dim)


def squeeze(input: Operand, dim: Axes = None) -> Tensor:
    return ops.squeeze(input, dim)


def permute(input: Operand, dims: Sequence[int]) -> Tensor:
    return ops.transpose(input, dims)


def transpose(input: Operand, dim0: int, dim1: int) -> Tensor:
    return ops.swapaxes(input, dim0, dim1)


def narrow(input: Operand, dim: int, start: int, length: int) -> Tensor:
    return ops.narrow(input, dim, start, length)


def select(input: Operand, dim: int, index: int) -> Tensor:
    return along(as_tensor(input), dim, index)


def index_select(input: Operand, dim: int, index: Operand) -> Tensor:
    return ops.gather(input, index, dim)


def gather(input: Operand, dim: int, index: Operand) -> Tensor:
    return ops.gather_elements(input, dim, index)


def scatter(input: Operand, dim: int, index: Operand, src: Operand) -> Tensor:
    return ops.scatter(input, dim, index, src)


def scatter_add(input: Operand, dim: int, index: Operand, src: Operand) -> Tensor:
    return ops.tensor_scatter_elements(input, index, updates_for(index, src), dim, "add")


def repeat_interleave(input: Operand, repeats: Extent | Tensor, dim: int | None = None) -> Tensor:
    counts: Any = repeats.tolist() if isinstance(repeats, Tensor) else repeats
    return ops.repeat_interleave(input, counts, dim)


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    return ops.meshgrid(*tensors, indexing=indexing or "ij")


def where(condition: Operand, input: Operand | None = None, other: Operand | None = None) -> Any:
    if input is None or other is None:
        return ops.nonzero(condition, as_tuple=True)
    return ops.where(condition, input, other)


def clone(input: Operand) -> Tensor:
    return as_tensor(input).copy()


def zeros(*size: Any, dtype: Dtype = None) -> Tensor:
    return ops.zeros(spread(size), dtype)


def ones(*size: Any, dtype: Dtype = None) -> Tensor:
    return ops.ones(spread(size), dtype)


def linspace(start: Any, end: Any, steps: int, *, dtype: Dtype = None) -> Tensor:
    return _as(ops.linspace(start, end, steps), dtype)


def randint(*bounds_and_size: Any, dtype: Dtype = None) -> Tensor:
    """Takes `high, size` or `low, high, size`."""
    *bounds, size = bounds_and_size
    low, high = [0, *bounds][-2:]
    return ops.randint(low, high, size, dtype=dtype)


def randperm(n: int, *, dtype: DTypeLike = "int64") -> Tensor:
    return ops.randperm(n, dtype=dtype)


def bernoulli(input: Operand) -> Tensor:
    """Ones with the chances that the tensor holds, and otherwise zeros."""
    return ops.bernoulli(input, input)


def multinomial(input: Operand, num_samples: int, replacement: bool = False) -> Tensor:
    return ops.multinomial(input, num_samples, replacement).long()
