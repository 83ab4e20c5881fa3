"""Changes of shape, order and dtype, written so that they follow their input's sizes."""

from functools import partial
from typing import Any

from cellcraft import ops
from cellcraft.ops.tensor import Tensor
from cellcraft.pytorch.calls.table import READERS, number, reads, refuse_if, sizes
from cellcraft_kernel.graph import Shape, product


@reads("view reshape")
def reshape(x: Tensor, *given: Any, shape: Any = None, size: Any = None) -> Tensor:
    """A merging of axes becomes a flatten, and otherwise one size is left to follow: -1."""
    written, old = sizes(given or (size if shape is None else shape,)), x.shape
    refuse_if(any(isinstance(each, str) for each in written), "a dtype to see the same bytes as")
    known = product(each for each in written if each != -1)
    new = tuple(product(old) // known if each == -1 else each for each in written)
    if product(new) != product(old):
        return ops.reshape(x, written)
    if new == old:
        return x
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    if len(new) < len(old) and len(new) - end - start <= 1 and new:
        first = max(len(new) - end - 1, 0)
        last = first + len(old) - len(new)
        return ops.flatten(x, start_dim=first, end_dim=-1 if last == len(old) - 1 else last)
    if -1 not in written:
        free = [axis for axis, each in enumerate(new) if isinstance(each, int) and each > 1]
        changed = [axis for axis in free if start <= axis < len(new) - end and end != 1]
        written = tuple(-1 if [axis] == (changed or free)[-1:] else n for axis, n in enumerate(new))
    return ops.reshape(x, written)


def _shared(first: Shape, second: Shape) -> int:
    """The number of leading sizes in which two shapes agree."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((axis for axis, (a, b) in pairs if a != b), min(len(first), len(second)))


@reads("unflatten")
def _unflatten(x: Tensor, dim: int, sizes: Any) -> Tensor:
    axis = dim % x.ndim
    return reshape(x, (*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


@reads("expand broadcast_to")
def expand(x: Tensor, *given: Any, size: Any = None) -> Tensor:
    wanted = sizes(given or (size,))
    had = (None,) * (len(wanted) - x.ndim) + x.shape
    shape = tuple(-1 if new == old else new for old, new in zip(had, wanted, strict=True))
    return x if all(each == -1 for each in shape) else ops.broadcast_to(x, shape)


@reads("repeat tile")
def _repeat(x: Tensor, *given: Any, dims: Any = None, repeats: Any = None) -> Tensor:
    copies = sizes(given or (dims or repeats,))
    return x if set(copies) == {1} and len(copies) <= x.ndim else ops.tile(x, copies)


@reads("repeat_interleave")
def _repeat_interleave(x: Tensor, repeats: Any, dim: Any = None, output_size: Any = None) -> Tensor:
    counts = repeats.tolist() if isinstance(repeats, Tensor) else repeats
    return x if counts == 1 and dim is not None else ops.repeat_interleave(x, counts, dim)


@reads("permute")
def _permute(x: Tensor, *given: Any, dims: Any = None) -> Tensor:
    return ops.transpose(x, sizes(given or (dims,)))


@reads("squeeze")
def _squeeze(x: Tensor, *given: Any, dim: Any = None) -> Tensor:
    axes = sizes(given or (list(range(x.ndim)) if dim is None else dim,))
    dropped = tuple(axis for axis in axes if x.shape[axis] == 1)
    return ops.squeeze(x, dropped if dropped[1:] else dropped[0]) if dropped else x


@reads("split split_with_sizes")
def _split(x: Tensor, split_size: Any = None, dim: int = 0, **named: Any) -> Any:
    """Equal parts are chunks, which follow the input's size."""
    (given,) = named.values() if split_size is None else (split_size,)
    whole = x.shape[dim]
    parts = given if isinstance(given, list | tuple) else [given] * (whole // given)
    if len(set(parts)) == 1 and sum(parts) == whole and isinstance(whole, int):
        return ops.chunk(x, len(parts), dim)
    if isinstance(given, int) or all(isinstance(part, int) and part for part in parts):
        return ops.split(x, given, dim)
    starts = [sum(parts[:at]) for at in range(len(parts))]
    return [narrow(x, dim, start, length) for start, length in zip(starts, parts, strict=True)]


@reads("narrow")
def narrow(x: Tensor, dim: int, start: Any, length: Any) -> Tensor:
    end = start + length
    return x[(*[slice(None)] * (dim % x.ndim), slice(start, None if end == 0 else end))]


@reads("cat concat concatenate")
def _concat(tensors: Any, dim: int = 0) -> Tensor:
    parts = [part for part in tensors if 0 not in part.shape]
    return ops.concat(parts, dim) if parts[1:] else parts[0]


@reads("unfold")
def _unfold(x: Tensor, *given: Any, **named: Any) -> Tensor:
    """`F.unfold`, which passes keywords, or the method, whose windows lie along one axis."""
    if "dilation" in named:
        return ops.unfold(x, *given, **named)
    dimension, size, step = *given, *(named[k] for k in ("dimension", "size", "step") if k in named)
    starts = ops.arange(0, x.shape[dimension] - size + 1, step)
    cells = ops.expand_dims(starts, 1) + ops.arange(size)
    return ops.movedim(ops.gather(x, cells, dimension), dimension % x.ndim + 1, -1)


@reads("to type")
def _to(x: Tensor, *given: Any, **named: Any) -> Tensor:
    """Every result is cast to the dtype of PyTorch's, so there is nothing left to do."""
    return x


reads("type_as float double half long int short bool byte char cpu contiguous clone")(_to)
reads("positive pos resolve_conj requires_grad")(_to)
READERS.update(
    dict.fromkeys(
        ("transpose", "swapaxes", "swapdims"), lambda x, dim0, dim1: ops.swapaxes(x, dim0, dim1)
    ),
    t=lambda x: x if x.ndim < 2 else ops.swapaxes(x, 0, 1),
    T=lambda x: ops.transpose(x, tuple(reversed(range(x.ndim)))),
    mT=partial(ops.swapaxes, axis0=-2, axis1=-1),
    detach=ops.stop_gradient,
    data=ops.stop_gradient,
    unsqueeze=lambda x, dim: ops.expand_dims(x, dim),
    atleast_1d=lambda x: x if x.ndim else x[None],
    atleast_2d=lambda x: x if x.ndim > 1 else x[(None,) * (2 - x.ndim)],
    ravel=lambda x: ops.flatten(x, start_dim=0),
    view_as=lambda x, other: reshape(x, other.shape),
    reshape_as=lambda x, other: reshape(x, other.shape),
    expand_as=lambda x, other: expand(x, other.shape),
    flip=lambda x, *given, dims=None: ops.flip(x, sizes(given or (dims,))),
    select=lambda x, dim, index: x[(*[slice(None)] * (dim % x.ndim), number(index))],
    tensor_split=lambda x, cuts, dim=0: ops.tensor_split(x, cuts, dim),
    meshgrid=lambda *x, indexing=None: ops.meshgrid(*x, indexing=indexing or "ij"),
    broadcast_tensors=lambda *x: [expand(t, sum(x[1:], x[0]).shape) for t in x],
    movedim=ops.movedim,
    moveaxis=ops.movedim,
    diagonal=ops.diagonal,
    hstack=ops.hstack,
    vstack=ops.vstack,
)
