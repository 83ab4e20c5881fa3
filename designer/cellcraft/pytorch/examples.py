"""A module's example inputs, and which of their sizes may change."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from cellcraft.ops.tensor import Tensor
from cellcraft.pytorch.sizes import BATCH
from cellcraft.pytorch.structures import map_items, named_tensors
from cellcraft_kernel.errors import InvalidTypeError
from cellcraft_kernel.graph import TensorDesc, symbol

LENGTHS = "TSUVW"
_OF_A_DECODER = re.compile("decoder|tgt|trg|target")
"""An input of such a name has a length of its own, even if the example's is the encoder's."""

Axis = tuple[int, int]
"""The number of an input tensor, and one of its axes."""


def named_arguments(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments of a call, under the names of the function's parameters."""
    signature = inspect.signature(function)
    named: dict[str, Any] = {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        is_keywords = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        named |= value if is_keywords else {name: value}
    return named


def identifier(name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name)


@dataclass(frozen=True)
class Examples:
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    names: list[str]
    tensors: list[Any]
    """In the order of the names, which is that of `forward`'s parameters."""
    symbols: Mapping[Axis, str] = field(default_factory=dict)
    pinned: frozenset[int] = frozenset()
    """The numbers of the tensors that lost a symbol: at other sizes the design would be wrong."""

    @classmethod
    def of(cls, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Examples:
        """On copies, in the dtype of the module's parameters. A TensorDesc gets made-up values."""
        floats = (p.dtype for p in module.parameters() if p.is_floating_point())
        dtype = next(floats, torch.float32)

        def admitted(item: Any) -> Any:
            if isinstance(item, TensorDesc):
                sizes = [size if isinstance(size, int) else 4 for size in item.shape]
                item = np.random.default_rng(0).uniform(1, 2, sizes).astype(item.dtype)
            if isinstance(item, np.ndarray | Tensor):
                item = torch.tensor(np.array(item))
            if not isinstance(item, torch.Tensor):
                return item
            return item.detach().to("cpu", dtype if item.is_floating_point() else None, copy=True)

        args, kwargs = map_items(admitted, (tuple(args), kwargs))
        owner = type(module).__name__
        try:
            named = list(named_tensors(named_arguments(module.forward, args, kwargs)))
        except TypeError as error:
            raise InvalidTypeError(f"{owner} cannot be called on these inputs: {error}.") from None
        if not named:
            raise InvalidTypeError(
                f"{owner} needs example inputs: pass the tensors that you would call it with."
            )
        names = [identifier(name) for name, _ in named]
        return cls(tuple(args), kwargs, names, [tensor for _, tensor in named])

    @property
    def sizes(self) -> dict[str, int]:
        return {name: self.tensors[at].shape[axis] for (at, axis), name in self.symbols.items()}

    @property
    def descs(self) -> list[TensorDesc]:
        return [
            TensorDesc(
                [
                    symbol(self.symbols[at, axis]) if (at, axis) in self.symbols else size
                    for axis, size in enumerate(tensor.shape)
                ],
                str(tensor.dtype).removeprefix("torch."),
            )
            for at, tensor in enumerate(self.tensors)
        ]

    def resized(self, sizes: Mapping[str, int]) -> Examples:
        """On new tensors, cut or repeated so that the symbols have these values."""
        new = {id(tensor): tensor.clone() for tensor in self.tensors}
        for (at, axis), name in self.symbols.items():
            if name in sizes:
                key = id(self.tensors[at])
                picks = torch.arange(sizes[name]) % self.tensors[at].shape[axis]
                new[key] = new[key].index_select(axis, picks)
        args, kwargs = map_items(lambda item: new.get(id(item), item), (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs, tensors=[new[id(t)] for t in self.tensors])

    def without(self, symbols: set[str]) -> Examples:
        kept = {axis: name for axis, name in self.symbols.items() if name not in symbols}
        pinned = self.pinned | {at for at, _ in self.symbols.keys() - kept.keys()}
        return replace(self, symbols=kept, pinned=pinned)

    def with_batch_as(self, name: str) -> Examples:
        """With the names of the batch size and of this symbol exchanged."""
        other = {name: BATCH, BATCH: name}
        return replace(self, symbols={k: other.get(v, v) for k, v in self.symbols.items()})

    def with_usual_batch(self) -> Examples:
        """With the first axis as the batch, wherever it has the first input's size."""
        first = self.tensors[0].shape[:1]
        batched = [at for at, each in enumerate(self.tensors) if first and each.shape[:1] == first]
        return replace(self, symbols={(at, 0): BATCH for at in batched})

    def for_recording(self) -> Examples:
        """With no symbol at 1, where PyTorch would broadcast it or squeeze it away."""
        return self.resized({k: 2 if k == BATCH else max(n, 3) for k, n in self.sizes.items()})

    def for_checking(self) -> Iterator[Examples]:
        """With every symbol at another value than it is recorded at: first with a batch of one,
        which is the quickest, and then for a module that takes none."""
        lengths = {name: size - 1 if size > 3 else 4 for name, size in self.sizes.items()}
        for batch in (1, 3):
            yield self.resized(lengths | {BATCH: batch})

    def shuffled(self) -> Examples:
        """With other values at the same sizes: each tensor's elements, moved on by one."""
        moved = self.resized({})
        for tensor in moved.tensors:
            tensor.copy_(tensor.roll(1))
        return moved

    def with_symbols(self, accepts: Callable[[Examples], bool]) -> Examples:
        """With a symbol for the batch, and for each length, that the module lets change."""
        found = self
        for at, tensor in enumerate(self.tensors):
            is_sequence = tensor.ndim in (2, 3) or (tensor.ndim > 3 and "mask" in self.names[at])
            for axis in range(tensor.ndim if is_sequence else min(tensor.ndim, 1)):
                taken = set(found.symbols.values())
                name = next((n for n in (LENGTHS if at or axis else BATCH) if n not in taken), None)
                is_channel = tensor.shape[axis] == 1 and tensor.is_floating_point() and at + axis
                lengths = [n for (own, _), n in found.symbols.items() if own == at and n != BATCH]
                if (at, axis) in found.symbols or name is None or is_channel or (axis and lengths):
                    continue
                for group in found._groups((at, axis)):
                    trial = replace(found, symbols={**found.symbols, **dict.fromkeys(group, name)})
                    recorded = trial.for_recording()
                    if (recorded.sizes == trial.sizes or accepts(recorded)) and any(
                        map(accepts, trial.for_checking())
                    ):
                        found = trial
                        break
        return found

    def _groups(self, first: Axis) -> Iterator[list[Axis]]:
        """The sets of axes that may be one size with this one, the likeliest first."""
        at, axis = first
        side = [bool(_OF_A_DECODER.search(name)) for name in self.names]
        equal = [
            (other, along)
            for other, tensor in enumerate(self.tensors)
            for along, size in enumerate(tensor.shape)
            if size == self.tensors[at].shape[axis] and (other, along) not in self.symbols
        ]
        beside = [each for each in equal if first == (0, 0) or side[each[0]] == side[at]]
        aligned = [each for each in beside if each[1] == axis]
        elsewhere = [each for each in beside if each[0] != at or each == first]
        groups = (aligned, elsewhere, beside, equal, [first])
        yield from (list(group) for group in dict.fromkeys(map(tuple, groups)))
