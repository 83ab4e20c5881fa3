"""Tensors that a network keeps and that training changes."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Flag
from cellcraft.ops.function import require_eager
from cellcraft.ops.initializers import Start, initializer, prepare, sayable, start_of
from cellcraft.ops.membership import Place, changes
from cellcraft.ops.operands import value_of
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import TensorDesc, Weight, format_shape

_REQUIRES_GRAD = Attribute(Flag(), "Whether training changes it.", name="requires_grad")


class Parameter(Tensor):
    """A Tensor whose values can change. Assign it to an attribute of a Cell to make it a member.

    In a Cell its name is its place in the tree; `name` is what it is called outside one.
    """

    __slots__ = ("_given_name", "_place", "_start")

    value: Weight
    _start: Start | None
    """How its author chose its values, where that is known."""

    def __init__(
        self, default_input: Operand, name: str | None = None, requires_grad: bool = True
    ) -> None:
        source = value_of(default_input)
        values = source.array.copy()
        self._hold(Weight(source.desc, lambda: values))
        self._start = start_of(default_input)
        if self._start is None and values.size and np.isfinite(low := values.min()):
            number = float(str(low)) if values.dtype.kind == "f" else float(low)
            is_even = low == values.max()
            self._start = {0.0: "zeros", 1.0: "ones"}.get(number, number) if is_even else None
        self.requires_grad = requires_grad
        if name is not None:
            self.name = name

    def _hold(self, weight: Weight, start: Start | None = None) -> None:
        self.value = weight
        self._given_name = "Parameter"
        self._place, self._start = Place(), start

    @classmethod
    def from_weight(cls, weight: Weight, start: Start | None = None) -> Self:
        parameter = object.__new__(cls)
        parameter._hold(weight, start)
        return parameter

    @classmethod
    def starting_as(
        cls, start: Start, shape: Sequence[int], dtype: DTypeLike, requires_grad: bool = True
    ) -> Self:
        """A Parameter whose values are made when they are first read."""
        desc = TensorDesc(shape, dtype)
        weight = Weight(desc, prepare(start, desc), requires_grad)
        weight.is_drawn = True
        return cls.from_weight(weight, sayable(start))

    @property
    def starts_as(self) -> Start | None:
        """The initializer that made its first values, if that is known."""
        return self._start

    @property
    def name(self) -> str:
        return self._place.path(self) or self._given_name

    @name.setter
    def name(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise InvalidTypeError(f"A Parameter's name is text, not {name!r:.80}.")
        if (path := self._place.path(self)) and path != name:
            raise InvalidValueError(
                f"{path} is named after its place in its Cell. Rename the attribute that holds it."
            )
        self._given_name = name

    @property
    def requires_grad(self) -> bool:
        return self.value.trainable

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        self.value.trainable = _REQUIRES_GRAD.parse(required, "Parameter")
        changes.count += 1

    @property
    def data(self) -> Self:
        return self

    def assign_value(self, value: Operand) -> Self:
        return self.set_data(value)

    def set_data(self, data: Operand, slice_shape: bool = False) -> Self:
        """Replace the values, which keep their shape and dtype. One number fills them all.

        Another shape is refused even with `slice_shape`, which is for sharded Parameters.
        """
        require_eager("Changing a Parameter")
        values = Tensor(data, self.dtype).value.array
        if isinstance(data, int | float):
            values = np.broadcast_to(values, self.shape)
        if values.shape != self.shape:
            raise ShapeError(
                f"{self.name} is {format_shape(self.shape)}, but the new values are "
                f"{format_shape(values.shape)}."
            )
        self.value.assign(values)
        if (start := start_of(data)) is not None:
            self._start = start
        return self

    def clone(self, init: Start = "same") -> Parameter:
        """A new Parameter of this shape and dtype, with these values or with those of `init`."""
        same = isinstance(init, str) and init == "same"
        values = self if same else initializer(init, self.shape, self.dtype)
        clone = Parameter(values, self.name, self.requires_grad)
        clone._start = self._start if same else clone._start
        return clone

    def __iadd__(self, other: Operand) -> Self:
        return self.set_data(self + other)

    def __isub__(self, other: Operand) -> Self:
        return self.set_data(self - other)

    def __imul__(self, other: Operand) -> Self:
        return self.set_data(self * other)

    def __itruediv__(self, other: Operand) -> Self:
        return self.set_data(self / other)

    def __reduce__(self) -> tuple[Any, ...]:
        """By its Weight, which an optimizer that is pickled with it holds too."""
        slots = {"_start": self._start, "_given_name": self._given_name}
        return Parameter.from_weight, (self.value,), (None, slots)

    def __copy__(self) -> Parameter:
        return self.clone()

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        twin = Parameter.from_weight(copy.deepcopy(self.value, memo))
        twin._given_name, twin._start = self.name, self._start  # noqa: SLF001
        return twin

    def __repr__(self) -> str:
        return (
            f"Parameter (name={self.name}, shape={self.shape}, dtype={self.dtype}, "
            f"requires_grad={self.requires_grad})"
        )

    __str__ = __repr__


class ParameterTuple(tuple[Parameter, ...]):
    """Parameters in order. As an attribute of a Cell, it makes them members: `name.0`, `name.1`."""

    def __new__(cls, iterable: Iterable[Parameter]) -> Self:
        parameters = tuple(iterable)
        for parameter in parameters:
            if not isinstance(parameter, Parameter):
                raise InvalidTypeError(
                    f"A ParameterTuple holds Parameters, not {type(parameter).__name__}."
                )
        return super().__new__(cls, parameters)

    def clone(self, prefix: str, init: Start = "same") -> ParameterTuple:
        clones = ParameterTuple(parameter.clone(init) for parameter in self)
        for clone in clones:
            clone.name = f"{prefix}.{clone.name}"
        return clones
