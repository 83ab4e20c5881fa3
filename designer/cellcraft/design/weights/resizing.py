"""Resizing the weights of a layer whose size has changed, keeping the values that still fit.

New units start from the initializer, and whatever reads them starts from zeros. So the network's
outputs stay as they were, and the zeros get a gradient, after which the new units do.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.graph import Array, Weight

Runs: TypeAlias = tuple[int, ...]
"""The lengths of an axis's stretches, each of which grows or shrinks at its own end."""
MOST_NODES_FOLLOWED = 256
STACKED = {"LSTM": 4, "GRU": 3, "in_proj_weight": 3, "in_proj_bias": 3}
"""Layers and weights whose first axis holds this many gates or projections, one after another."""


class Descent(NamedTuple):
    """Where a resized weight came from. `old` and `new` index the part that was kept."""

    parent: weakref.ref[Weight]
    old: tuple[Array, ...]
    new: tuple[Array, ...]


DESCENTS: weakref.WeakKeyDictionary[Weight, Descent] = weakref.WeakKeyDictionary()


class WeightChanges(NamedTuple):
    """The addresses of the layers, by what became of their weights."""

    kept: tuple[str, ...] = ()
    resized: tuple[str, ...] = ()
    restored: tuple[str, ...] = ()
    reset: tuple[str, ...] = ()
    rewound: tuple[str, ...] = ()
    """Those that an undo or a redo returned to the moment of the weights that it brought back."""

    @classmethod
    def of(cls, outcomes: Mapping[str, set[str]]) -> WeightChanges:
        groups: dict[str, list[str]] = {name: [] for name in cls._fields}
        for address, own in outcomes.items():
            groups[max(own, key=cls._fields.index)].append(address)
        return cls(*map(tuple, groups.values()))

    def rewinding(self, layers: Iterable[str]) -> WeightChanges:
        """The changes, once these layers have got their earlier values."""
        rewound = set(layers)
        return self._replace(
            kept=tuple(name for name in self.kept if name not in rewound),
            rewound=tuple(name for name in self.kept if name in rewound),
        )

    def settled(self) -> WeightChanges:
        """The changes of a further step that touches no weight."""
        return WeightChanges(kept=sum(self, ()))

    @property
    def is_notable(self) -> bool:
        return any(self[1:])

    def __str__(self) -> str:
        verbs = (
            "Kept",
            "Resized, keeping what fits",
            "Brought back",
            "Starting afresh",
            "Back to the same moment, without the training since",
        )
        return " ".join(
            f"{verb}: {', '.join(names[:4])}{f' and {len(names) - 4} more' * (len(names) > 4)}."
            for verb, names in zip(verbs, self, strict=True)
            if names
        )


def _signals(info: NodeInfo) -> list[Signal]:
    return [s for sources in info.inputs.values() for s in sources if isinstance(s, Signal)]


def input_runs(info: NodeInfo) -> Runs:
    """The channels of each tensor that was concatenated on the way to this layer."""
    runs: list[int] = []
    pending = _signals(info)[:1]
    for _ in range(MOST_NODES_FOLLOWED):
        if not pending:
            return tuple(runs)
        signal = pending.pop()
        source, feeds = signal.source, _signals(signal.source)
        if signal.desc is None or signal.desc.rank < 2 or not isinstance(signal.desc.shape[1], int):
            break
        mixes = any(slot.desc.rank > 1 for slot in (source.reuses or source).slots.values())
        axis = (source.resolved or {}).get("axis", 0) if source.type == "Concat" else 0
        if axis % signal.desc.rank == 1 or (len(feeds) == 1 and not mixes):
            pending += feeds[::-1]
        else:
            runs.append(signal.desc.shape[1])
    return ()


def resize(
    info: NodeInfo, slot: str, before: Parameter, fresh: Parameter, old_runs: Runs, new_runs: Runs
) -> Parameter | None:
    """`fresh` with the part of `before` that fits, or None if there is nothing worth keeping."""
    old, new = before.value, fresh.value
    if old.is_unused or old.desc.rank != new.desc.rank or old.dtype.kind != new.dtype.kind:
        return None
    rank = new.desc.rank
    is_matrix = rank > 1 and "weight" in slot
    reads, writes = (0, 1) if "Transpose" in info.type else (1, 0)
    stacked = STACKED.get(slot) or STACKED.get(slot.rpartition(".")[2]) or STACKED.get(info.type)
    has_matrix = any(each.desc.rank > 1 for each in info.slots.values())
    pairs = []
    for axis, sizes in enumerate(zip(old.sizes, new.sizes, strict=True)):
        runs: tuple[Runs, Runs] = ((1,), (1,))
        if axis == 0 and stacked:
            runs = ((1,) * stacked,) * 2
        elif axis == reads if is_matrix else not has_matrix:
            runs = (old_runs, new_runs)
        pairs.append(_centred(*sizes) if is_matrix and axis > 1 else _paired(sizes, runs))
    kept_old, kept_new = (np.ix_(*side) for side in zip(*pairs, strict=True))
    values = new.peek().copy()
    if is_matrix:
        np.moveaxis(values, writes, 0)[pairs[writes][1]] = 0
    values[kept_new] = old.array[kept_old]
    weight = Weight(new.desc, lambda: values, new.trainable)
    DESCENTS[weight] = Descent(weakref.ref(old), kept_old, kept_new)
    return Parameter.from_weight(weight)


def _centred(old: int, new: int) -> tuple[Array, Array]:
    common = np.arange(min(old, new))
    return common + max(old - new, 0) // 2, common + max(new - old, 0) // 2


def _paired(sizes: tuple[int, int], runs: tuple[Runs, Runs]) -> tuple[Array, Array]:
    """The old and the new places that stay. A Flatten makes each channel many features."""
    fits = all(sum(own) > 0 and size % sum(own) == 0 for size, own in zip(sizes, runs, strict=True))
    if not fits or len(runs[0]) != len(runs[1]):
        runs = ((1,), (1,))
    old, new = (np.array(own) * (size // sum(own)) for size, own in zip(sizes, runs, strict=True))
    common = np.minimum(old, new)

    def places(lengths: Array) -> Array:
        starts = np.cumsum(lengths) - lengths
        return np.concatenate([s + np.arange(n) for s, n in zip(starts, common, strict=True)])

    return places(old), places(new)
