"""Operators that give a copy of a tensor in which some elements, chosen by position, are new."""

import numpy as np

from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Array, Node, Operator, TensorDesc, Value
from cellcraft_kernel.operators.broadcasting import full_like
from cellcraft_kernel.operators.indexing import GatherElements, GatherND, check_range, coordinates
from cellcraft_kernel.operators.operands import check_same_dtype, check_shape

COMBINATIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


class Scattering(Operator, abstract=True):
    """Takes x, indices and updates. `reduction` is "none", or how updates join the old elements."""

    reduction: str = "none"

    @property
    def picker(self) -> GatherElements | GatherND:
        """The operator that reads the elements which this one writes."""
        raise NotImplementedError

    def places(self, x: Array, indices: Array) -> tuple[Array, ...]:
        raise NotImplementedError

    def infer(self, x: TensorDesc, indices: TensorDesc, updates: TensorDesc) -> TensorDesc:
        if self.reduction not in ("none", *COMBINATIONS):
            raise UnsupportedError(f"has no reduction {self.reduction!r}.")
        check_same_dtype(x, updates)
        check_shape("the updates", updates, self.picker.infer(x, indices).shape)
        return x

    def compute(self, x: Array, indices: Array, updates: Array) -> Array:
        y, places = x.copy(), self.places(x, indices)
        for along, size in zip(places, x.shape, strict=False):
            check_range(along, size)
        if self.reduction == "none":
            y[places] = updates
        else:
            COMBINATIONS[self.reduction].at(y, places, updates)
        return y

    def gradient(self, node: Node, dy: Value) -> list[Value | None]:
        if self.reduction not in ("none", "add"):
            raise UnsupportedError(f"{self.name} has no gradient for {self.reduction!r}.")
        _, indices, updates = node.inputs
        dx = dy if self.reduction == "add" else self(dy, indices, full_like(updates, 0))
        return [dx, None, self.picker(dy, indices)]


class ScatterElements(Scattering):
    axis: int = 0

    @property
    def picker(self) -> GatherElements:
        return GatherElements(self.axis)

    def places(self, x: Array, indices: Array) -> tuple[Array, ...]:
        return coordinates(indices, self.axis)


class ScatterND(Scattering):
    @property
    def picker(self) -> GatherND:
        return GatherND()

    def places(self, x: Array, indices: Array) -> tuple[Array, ...]:
        return tuple(np.moveaxis(indices, -1, 0))
