"""The calls of our own that stand for what a PyTorch module does, and the tensors they make."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from cellcraft import ops
from cellcraft.design.tracing.programs.listening import Listener
from cellcraft.design.tracing.programs.program import Call, Scope, is_constant, map_tensors
from cellcraft.ops.tensor import Tensor
from cellcraft.pytorch.places import Place
from cellcraft_kernel.graph import Value

SMALLEST_PATTERN = 8
"""A constant of fewer elements is written out, even if a function could make it."""


@dataclass
class Twin:
    """Our tensor for one of PyTorch's."""

    theirs: Any
    ours: Tensor
    version: int | None
    """PyTorch's count of changes in place, when the two were last known to agree."""
    varies: bool
    """Whether its values depend on those of an input, a parameter or a random draw."""
    is_random: bool = False
    born: int = 0
    """The number of calls that had been made before it."""
    is_cut: bool = False
    """Whether PyTorch has dropped its way back to the weights, and ours still has it."""


class Twins(dict[int, Twin]):
    """By the id of PyTorch's tensor."""

    def __init__(self) -> None:
        super().__init__()
        self._by_memory: dict[object, int] = {}

    def add(self, twin: Twin) -> None:
        self[id(twin.theirs)] = twin
        base = twin.theirs._base  # noqa: SLF001
        if base is None or id(base) in self:  # A view of a constant may have the constant's memory.
            self._by_memory.setdefault(_memory(twin.theirs), id(twin.theirs))

    def original(self, tensor: Any) -> Twin | None:
        """That of the first tensor with these very elements, as `x` is for `x.data`."""
        return self.get(self._by_memory.get(_memory(tensor), 0))

    def recognise(self, tensor: Any) -> None:
        """Give a Twin to a second name for a known tensor, such as `Variable(x)` makes unseen."""
        if id(tensor) not in self and (twin := self.original(tensor)):
            is_cut = twin.is_cut or twin.theirs.requires_grad
            self[id(tensor)] = replace(twin, theirs=tensor, is_cut=is_cut)


def _memory(tensor: Any) -> object:
    try:
        return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
    except RuntimeError:  # A sparse tensor has no one stretch of it.
        return object()


class Constants:
    """One tensor for all constants with the same values."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], Tensor] = {}
        self.names: dict[Value, str] = {}

    def of(self, array: Any, name: str | None = None) -> Tensor:
        key = array.shape, array.dtype.name, array.tobytes()
        if key not in self._known:
            self._known[key] = Tensor(np.array(array), array.dtype)
        if name:
            self.names.setdefault(self._known[key].value, name)
        return self._known[key]


class Transcript(Listener):
    """The calls of our functions and layers while they stand in for PyTorch's."""

    def __init__(self, scope: Scope, constants: Constants) -> None:
        super().__init__(scope)
        self.constants, self._place = constants, Place()

    def add(self, target: Any, arguments: Mapping[str, Any], results: list[Tensor]) -> Call:
        def shared(tensor: Tensor) -> Tensor:
            return self.constants.of(tensor.value.array) if is_constant(tensor) else tensor

        return super().add(target, map_tensors(shared, arguments), results)

    def constant(self, tensor: Any, name: str | None) -> Tensor:
        """As the call that makes it, if it is a well-known pattern, and otherwise by value."""
        array = tensor.detach().numpy()
        made = _pattern(array) if array.size >= SMALLEST_PATTERN else None
        if made is None:
            return self.constants.of(array, name)
        return made if made.shape == array.shape else ops.reshape(made, array.shape)


def _pattern(array: Any) -> Tensor | None:
    flat, dtype = array.ravel(), None if array.dtype == "float32" else array.dtype.name
    if (flat == flat[0]).all() and np.isfinite(flat[0]):
        filled = {0: ops.zeros, 1: ops.ones}.get(flat[0].item())
        if filled is None:
            return ops.full(array.shape, flat[0].item(), dtype=array.dtype.name)
        return filled(array.shape, dtype)
    if array.dtype.kind in "if" and (flat == np.arange(flat.size)).all():
        return ops.arange(flat.size, dtype=None if dtype == "int64" else array.dtype.name)
    square = array.shape[-2:]
    if array.ndim > 1 and array.size == np.prod(square):
        for keep, ours, diagonal in ((np.tril, ops.tril, 0), (np.triu, ops.triu, 1)):
            if (array == keep(np.ones(square, array.dtype), diagonal)).all():
                triangle = ours(ops.ones(square), diagonal)
                return triangle if dtype is None else ops.cast(triangle, dtype)
    return None


def version_of(tensor: Any) -> int | None:
    return None if torch.is_inference(tensor) else int(tensor._version)  # noqa: SLF001
