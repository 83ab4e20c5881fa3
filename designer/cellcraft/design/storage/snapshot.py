"""What a design is at one moment, which is what gets saved."""

from __future__ import annotations

import itertools
import math
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from cellcraft.design.document.structure import Document
from cellcraft.design.weights.meaning import Meaning
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.graph import Array, Weight

MOST_READINGS = 5
_serials = itertools.count(1)


class Storable(Protocol):
    @property
    def lock(self) -> AbstractContextManager[object]: ...

    @property
    def document(self) -> Document: ...

    @property
    def meaning(self) -> Meaning: ...

    def held_weights(self) -> dict[str, tuple[str, Parameter]]: ...


@dataclass(frozen=True)
class Snapshot:
    """Taking one copies no values. Two are equal if nothing changed between them."""

    document: Document
    meaning: Meaning
    owners: dict[str, str]
    """For each "id:slot", the name of its tensor."""
    weights: dict[str, Weight]
    versions: dict[str, int]
    serial: int = field(compare=False)
    """Greater for a later snapshot."""

    @classmethod
    def of(cls, design: Storable) -> Snapshot:
        with design.lock:
            document, meaning = design.document, design.meaning
            held, serial = design.held_weights(), next(_serials)
        names: dict[Weight, str] = {}
        weights: dict[str, Weight] = {}
        for key, (name, parameter) in held.items():
            if parameter.value not in names:
                names[parameter.value] = key if name in weights or name == "__metadata__" else name
                weights[names[parameter.value]] = parameter.value
        owners = {key: names[parameter.value] for key, (_, parameter) in held.items()}
        return cls(document, meaning, owners, weights, _versions(weights), serial)

    @property
    def weight_bytes(self) -> int:
        return sum(math.prod(w.sizes) * w.dtype.itemsize for w in self.weights.values())

    def with_values(self) -> tuple[Snapshot, dict[str, Array]]:
        """Read the weights, again if a step of training came between the first and the last."""
        for _ in range(MOST_READINGS):
            versions = _versions(self.weights)
            arrays = {n: np.asarray(w.peek(), order="C") for n, w in self.weights.items()}
            if versions == _versions(self.weights):
                break
        return replace(self, versions=versions), arrays


def _versions(weights: dict[str, Weight]) -> dict[str, int]:
    return {name: weight.version for name, weight in weights.items()}
