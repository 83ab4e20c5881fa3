"""What every operator declares."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph.builder import apply
from cellcraft_kernel.graph.desc import Array, TensorDesc
from cellcraft_kernel.graph.dims import Dim, substitute
from cellcraft_kernel.graph.value import OPERATORS, Value

OPSET = 22
INTERNAL = "cellcraft"


@dataclass_transform(frozen_default=True)
class Operator:
    """An operator with its attributes, which are the fields of a subclass.

    In the default domain, names and meanings are those of ONNX's opset `OPSET`. What ONNX passes as
    a constant input (Reshape's shape, a reduction's axes) is an attribute here, and may hold
    symbolic sizes. Attributes are numbers, strings, booleans, None, or tuples of those.

    A subclass with `abstract=True` stays out of `OPERATORS`, so no model file can name it. That is
    for bases, and for the operators that only the compiler makes.
    """

    domain: ClassVar[str] = ""
    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, abstract: bool = False) -> None:
        dataclasses.dataclass(frozen=True)(cls)
        if not abstract:
            OPERATORS[cls.__name__] = cls

    def infer(self, *args: Any, **kwargs: Any) -> TensorDesc | tuple[TensorDesc, ...]:
        """The shape rule: from a TensorDesc for each input, one for each output, or an error."""
        raise NotImplementedError

    def compute(self, *args: Any, **kwargs: Any) -> Array | tuple[Array, ...]:
        """The definition in NumPy: what eager calls run, and what tuned kernels must equal."""
        raise NotImplementedError

    def gradient(self, *args: Any, **kwargs: Any) -> Sequence[Value | None]:
        """The gradient rule: from the Node and a gradient for each output, one for each input.

        None stands for zero. Shapes are concrete here, since gradients are taken for one plan.
        """
        raise UnsupportedError(f"{self.name} has no gradient.")

    def multiply_adds(self, *args: Any, **kwargs: Any) -> Dim:
        """The cost, from the Node: multiply-adds in matrix products and convolutions."""
        return 0

    def __call__(self, *inputs: Value) -> Value:
        """Apply the operator and return its first output."""
        return apply(self, inputs)[0]

    def all_outputs(self, *inputs: Value) -> tuple[Value, ...]:
        return apply(self, inputs)

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def attributes(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def with_sizes(self, sizes: Mapping[str, Dim]) -> Self:
        """This operator, with the symbols in its attributes replaced."""
        attributes = {name: substitute(value, sizes) for name, value in self.attributes.items()}
        return type(self)(**attributes) if attributes else self
