"""Operators that are defined while the program runs. A graph, or a file, has only their names."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cellcraft_kernel.errors import CellcraftError, InvalidValueError, ShapeError, UnsupportedError
from cellcraft_kernel.graph import INTERNAL, Array, Node, Operator, TensorDesc, Value, format_shape


class Definition(NamedTuple):
    """Each function also takes the operator's attributes, by keyword."""

    infer: Callable[..., Any]
    """From a TensorDesc for each input, one for each output."""
    compute: Callable[..., Any]
    """From an array for each input, one for each output."""
    gradient: Callable[..., Any] | None = None
    """From the inputs and then the outputs' gradients, an array or None for each input."""


CUSTOM: dict[str, Definition] = {}
Setting = int | float | bool | str | None


class Custom(Operator):
    domain = INTERNAL

    function: str
    settings: tuple[tuple[str, Setting | tuple[Setting, ...]], ...] = ()

    @property
    def definition(self) -> Definition:
        if self.function not in CUSTOM:
            raise UnsupportedError(
                f"needs the custom operator {self.function}, which is not registered. Run its "
                "ge.register_operator call first."
            )
        return CUSTOM[self.function]

    def call_guarded(
        self, role: str, function: Callable[..., Any], *arguments: Any
    ) -> tuple[Any, ...]:
        try:
            result = function(*arguments, **dict(self.settings))
        except CellcraftError:
            raise
        except Exception as error:
            raise InvalidValueError(
                f"failed in the {role} of {self.function}: {type(error).__name__}: {error}"
            ) from error
        return tuple(result) if isinstance(result, tuple | list) else (result,)

    def infer(self, *inputs: TensorDesc) -> tuple[TensorDesc, ...]:
        descs = self.call_guarded("shape rule", self.definition.infer, *inputs)
        if not descs or not all(isinstance(desc, TensorDesc) for desc in descs):
            raise InvalidValueError(
                f"has a shape rule that must return one TensorDesc an output, not {descs!r:.80}."
            )
        return descs

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        results = self.call_guarded("function", self.definition.compute, *map(_read_only, inputs))
        return self._checked("function", results, inputs)

    def _checked(
        self, role: str, results: tuple[Any, ...], inputs: tuple[Array, ...]
    ) -> tuple[Array, ...]:
        """A plan has set memory aside by the shape rule, so the results must keep to it."""
        descs = self.infer(*(TensorDesc(array.shape, array.dtype) for array in inputs))
        found = [np.shape(result) if result is not None else None for result in results]
        if found != [desc.shape for desc in descs]:
            shapes = ", ".join("None" if shape is None else format_shape(shape) for shape in found)
            raise ShapeError(
                f"has a {role} that returned {shapes}, where "
                f"{', '.join(format_shape(desc.shape) for desc in descs)} was expected."
            )
        return tuple(np.array(result, d.dtype) for result, d in zip(results, descs, strict=True))

    def gradient(self, node: Node, *dys: Value) -> list[Value | None]:
        if self.definition.gradient is None:
            raise UnsupportedError(
                f"cannot be trained through: {self.function} was registered without a gradient."
            )
        backward = CustomGradient(self.function, self.settings, len(node.inputs))
        gradients = backward.all_outputs(*node.inputs, *dys)
        return [each if each.dtype.kind == "f" else None for each in gradients]


class CustomGradient(Custom):
    """Takes the `count` inputs, and then a gradient for each output."""

    count: int = 1

    def infer(self, *inputs: TensorDesc) -> tuple[TensorDesc, ...]:
        return inputs[: self.count]

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        assert self.definition.gradient is not None
        results = self.call_guarded("gradient", self.definition.gradient, *map(_read_only, inputs))
        if len(results) == self.count:
            pairs = zip(results, inputs, strict=False)
            results = tuple(np.zeros_like(x) if dx is None else dx for dx, x in pairs)
        return self._checked("gradient", results, inputs)

    gradient = Operator.gradient  # type: ignore[assignment]


def _read_only(array: Array) -> Array:
    view = np.asarray(array, order="C").view()
    view.flags.writeable = False
    return view
