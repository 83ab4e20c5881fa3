"""Operators that stand for what is taken on trust while a graph is built, and checked later."""

from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import (
    INTERNAL,
    Array,
    Node,
    Operator,
    Shape,
    TensorDesc,
    Value,
    format_shape,
)
from cellcraft_kernel.operators.shape import Identity


class AssumeShape(Identity):
    """Gives x the `shape`, which it can only be shown to have once the symbols are numbers.

    A U-Net adds a map of H//2 rows to one of 2*(H//4), which holds for the sizes that it is for.
    """

    domain = INTERNAL
    shape: Shape

    def infer(self, x: TensorDesc) -> TensorDesc:
        if x.rank != len(self.shape) or any(
            isinstance(given, int) and isinstance(wanted, int) and given != wanted
            for given, wanted in zip(x.shape, self.shape, strict=True)
        ):
            raise ShapeError(f"expects {format_shape(self.shape)}, not {format_shape(x.shape)}.")
        return TensorDesc(self.shape, x.dtype)


class Require(Operator):
    """Gives x if the condition, its second input, holds throughout, and else fails."""

    domain = INTERNAL
    message: str

    def infer(self, x: TensorDesc, condition: TensorDesc) -> TensorDesc:
        return x

    def compute(self, x: Array, condition: Array) -> Array:
        if not condition.all():
            raise InvalidValueError(self.message)
        return x

    def gradient(self, node: Node, dy: Value) -> list[Value | None]:
        return [dy, None]
