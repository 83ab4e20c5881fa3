"""What the lowering of one node needs to know of the others, and the table of lowerings."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cellcraft_kernel.compiler.fusion import FusedGroup
from cellcraft_kernel.compiler.layout import Sizes, View, preferred_orders
from cellcraft_kernel.devices.cpu.lowering import strided
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish
from cellcraft_kernel.devices.cpu.program import FLOAT, Program
from cellcraft_kernel.graph import Graph, Node, Operator, Value, Weight
from cellcraft_kernel.operators.arithmetic import Binary
from cellcraft_kernel.operators.optimizer_steps import OptimizerStep

Function = TypeVar("Function", bound=Callable[..., Any])

LARGE_NETWORK = 2**23
"""Numbers in the fixed weights. Past them, the processor's caches are of little use anyway."""


def stored_dtype(value: Value) -> np.dtype[Any]:
    """Truth values are kept as floats, so that formulas can use them."""
    return FLOAT if value.dtype == bool else value.dtype


class LoweringContext:
    def __init__(self, graph: Graph, program: Program, winograd: bool) -> None:
        self.graph, self.program, self.winograd = graph, program, winograd
        fixed = [weight for weight in graph.used_weights() if weight not in graph.updates]
        program.is_large = sum(math.prod(weight.sizes) for weight in fixed) > LARGE_NETWORK
        self.orders = preferred_orders(graph)
        self._weight_of = {
            node.inputs[1]: node.inputs[0]
            for node in graph.nodes
            if isinstance(node.operator, OptimizerStep)
        }
        for node in reversed(graph.nodes):
            if node.output in self._weight_of and isinstance(node.operator, Binary):
                alike = [value for value in node.inputs if value.shape == node.output.shape]
                self._weight_of |= dict.fromkeys(alike, self._weight_of[node.output])
        self.users = graph.users()
        self.result = graph.clock
        """The value that the group being lowered ends in."""
        self.needed = {*self.users, *graph.outputs.values(), *graph.updates.values()}
        self.views: dict[Value, View] = {}
        self.recipes: dict[Value, Callable[[], View]] = {}
        """For values that are cheaper to make again than to keep for long."""
        self.weights: dict[Weight, View] = {}
        self.saved: dict[Any, Any] = {}
        """What a node made on the way that a later one, such as its gradient, can use."""

    def view(self, value: Value, order: Sizes | None = None) -> View:
        """Weights and constants are stored in the `order` that their first reader asks for."""
        if value not in self.views:
            order = order or self.orders.get(value)
            if isinstance(value, Weight):
                view = self.program.allocate(value.sizes, order, stored_dtype(value))
                view.buffer.is_fixed = value not in self.graph.updates
                self.weights[value] = view
            else:
                distinct = value.array[
                    (..., *[slice(None if s else 1) for s in value.array.strides])
                ]
                view = self.program.constant(np.asarray(distinct, stored_dtype(value)), order)
            self.views[value] = view.broadcast(value.sizes)
        return self.views[value]

    def dense(self, value: Value, order: Sizes | None = None) -> View:
        """The value without gaps and in this order. A copy, if it takes one, is made once."""
        view = self.view(value, order)
        if view.is_dense(order):
            return view
        if (view, order) not in self.saved:
            self.saved[view, order] = strided.copied(self.program, view, order)
        copy: View = self.saved[view, order]
        return copy

    def stored_order(self, gradient: Value) -> Sizes | None:
        """The order of the weight that this is a gradient of, if it is one."""
        weight = self.views.get(self._weight_of.get(gradient))  # type: ignore[arg-type]
        return weight.order if weight else None

    def finish(self, group: FusedGroup) -> Finish:
        """The group's epilogue, in the shape of its first node's output."""
        shape = group.nodes[0].output.sizes
        addend, gate = (
            strided.reshaped(self.program, self.view(value), shape) if value else None
            for value in (group.addend, group.gate)
        )
        bias = self.view(group.bias) if group.bias else None
        return Finish(group.scale, bias, addend, gate, float(group.low), float(group.high))


class Lowering(NamedTuple):
    """`emit(context, node, finish)` makes the calls, and returns a view for each output."""

    emit: Callable[[LoweringContext, Node, Finish], View | list[View]]
    accepts: Callable[[Node], bool]


LOWERINGS: dict[type[Operator], Lowering] = {}


def all_floats(node: Node) -> bool:
    return all(value.dtype == FLOAT for value in node.inputs + node.outputs)


def floats_and_indices(node: Node) -> bool:
    """Whether the second input holds integers that kernels can read, and the rest is floats."""
    first, indices, *others = node.inputs
    floats = all(value.dtype == FLOAT for value in (first, *others))
    return floats and indices.dtype.name in ("int32", "int64")


def lowers(
    *operators: type[Operator], accepts: Callable[[Node], bool] = all_floats
) -> Callable[[Function], Function]:
    """Declare how these operators are lowered. NumPy runs the nodes that are not accepted."""

    def decorate(emit: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(operators, Lowering(emit, accepts)))
        return emit

    return decorate
