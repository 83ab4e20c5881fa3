"""Writing ONNX nodes as formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto, ValueInfoProto, helper

from cellcraft.formats.onnx.messages import OnnxCall
from cellcraft.formats.onnx.opsets import nodes_of
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Array, Origin

TEXT = np.dtype(object)
_GIVES_BOOLEANS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "RegexFullMatch")


def _operator(type: str, reflected: bool = False) -> Callable[[Term, Any], Term]:
    def method(self: Term, other: Any) -> Term:
        operand = other if isinstance(other, Term) else self.sketch.hold(other, self.dtype)
        return operand.op(type, self) if reflected else self.op(type, operand)

    return method


@dataclass(frozen=True)
class Term:
    """A tensor of a Sketch. In arithmetic and comparisons, a number takes the Term's dtype."""

    sketch: Sketch
    name: str
    dtype: np.dtype[Any]

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__ = _operator("Div")
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__, __matmul__ = _operator("And"), _operator("Or"), _operator("MatMul")
    equals, at_least, at_most = _operator("Equal"), _operator("Max"), _operator("Min")

    def __invert__(self) -> Term:
        return self.op("Not")

    def op(self, type: str, *others: Any, gives: Any = None, **attributes: Any) -> Term:
        """Apply an operator. Its result is of this dtype, unless it `gives` another."""
        gives = gives or (bool if type in _GIVES_BOOLEANS else self.dtype)
        return self.sketch.add(type, [self, *others], [gives], attributes)[0]

    def to(self, dtype: Any) -> Term:
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self if self.dtype == dtype else self.op("Cast", gives=dtype, to=code)

    def where(self, condition: Term, otherwise: Any) -> Term:
        other = (
            otherwise if isinstance(otherwise, Term) else self.sketch.hold(otherwise, self.dtype)
        )
        return condition.op("Where", self, other, gives=self.dtype)

    def whole(self) -> Term:
        """Rounded toward zero. Older runtimes have no Floor for float64."""
        return self.to(np.int64).to(self.dtype)

    def size(self, axis: int) -> Term:
        return self.op("Shape", gives=np.int64).op("Gather", np.array(axis))

    def counted(self) -> Term:
        """The whole numbers from 0 to below this one."""
        zero, one = (self.sketch.hold(number, self.dtype) for number in (0, 1))
        return zero.op("Range", self, one)

    def column(self) -> Term:
        """The term with a further last axis, of size 1."""
        return self.op("Unsqueeze", [-1])

    def required(self, holds: Term, otherwise: str) -> Term:
        """The term, in a run that stops unless all of `holds` is true.

        ONNX cannot raise an error. An index past the end does, and runtimes name the failing node.
        """
        zero = self.sketch.hold([0], self.dtype).op("Gather", (~holds).to(np.int64))
        self.sketch.calls[-1].name += f": {otherwise}"
        return self + zero


class Sketch:
    """Nodes in the newest opset's form. The names of all that it makes begin with `scope`."""

    def __init__(self, scope: str) -> None:
        self.calls: list[OnnxCall] = []
        self.constants: dict[str, Array] = {}
        self.declared: dict[str, ValueInfoProto] = {}
        """The inputs or outputs that the file gains."""
        self._origins: dict[str, Origin] = {}
        self.origin = Origin("", scope)
        """What the nodes that are added now are part of."""
        self._scope = scope

    def declare(self, name: str, dtype: Any, shape: Sequence[Any]) -> Term:
        sizes = [size if isinstance(size, int) else str(size) for size in shape]
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.declared[name] = helper.make_tensor_value_info(name, code, sizes)
        return Term(self, name, np.dtype(dtype))

    def hand_on(self, result: Term, name: str) -> None:
        self.calls.append(OnnxCall("Identity", [result.name], [name], {}, f"{self._scope}/{name}"))

    def hold(self, values: Any, dtype: Any = None) -> Term:
        array = np.asarray(values, dtype or getattr(values, "dtype", np.int64))
        self.constants[name := f"{self._scope}/constant{len(self.constants)}"] = array
        return Term(self, name, array.dtype)

    def add(
        self, type: str, operands: Sequence[Any], gives: Sequence[Any], attributes: dict[str, Any]
    ) -> list[Term]:
        """Add a node. An operand that is no Term is an array, or a list of whole numbers."""
        inputs = [(x if isinstance(x, Term) else self.hold(x)).name for x in operands]
        name = f"{self._scope}/{type.rpartition('.')[2]}{len(self.calls)}"
        results = [Term(self, f"{name}:{at}", np.dtype(each)) for at, each in enumerate(gives)]
        self.calls.append(OnnxCall(type, inputs, [each.name for each in results], attributes, name))
        self._origins[results[0].name] = self.origin
        return results

    def nodes(self, opset: int) -> list[NodeProto]:
        nodes = []
        for call in self.calls:
            try:
                nodes += nodes_of(call, opset, self.constants, lambda array: self.hold(array).name)
            except UnsupportedError as error:
                error.origin = self._origins.get(call.outputs[0])
                raise
        return nodes


def joined(parts: Sequence[Term], axis: int = -1) -> Term:
    return parts[0].op("Concat", *parts[1:], axis=axis)
