"""Operators that are defined by simpler ones."""

from typing import Any, ClassVar

from cellcraft_kernel.graph.builder import Builder
from cellcraft_kernel.graph.desc import Array
from cellcraft_kernel.graph.operator import INTERNAL, Operator
from cellcraft_kernel.graph.value import Value, constant


class Composite(Operator, abstract=True):
    """An operator that exists so that a device can run several as one.

    `decompose` is its definition. Eager calls, gradients, exports and devices without a kernel
    for it all follow from that, so it needs only a shape rule besides.
    """

    domain = INTERNAL
    differentiated_inputs: ClassVar[int] = 0
    """So many first inputs have a `gradient` rule. The others' goes through `decompose`."""

    def decompose(self, *args: Any, **kwargs: Any) -> Value | tuple[Value, ...]:
        """From a Value for each input, one for each output, by applying other operators."""
        raise NotImplementedError

    def parts(self, *inputs: Value) -> tuple[Value, ...]:
        """What `decompose` gives, always as a tuple."""
        results = self.decompose(*inputs)
        return results if isinstance(results, tuple) else (results,)

    def compute(self, *inputs: Array) -> Array | tuple[Array, ...]:
        with Builder(execute=True):
            arrays = tuple(value.array for value in self.parts(*map(constant, inputs)))
        return arrays if len(arrays) > 1 else arrays[0]
