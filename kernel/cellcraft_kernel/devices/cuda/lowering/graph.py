"""Lowers a whole graph: the compiler's passes, then each group of nodes, then the updates."""

from typing import NamedTuple

import numpy as np

from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.compiler.decomposition import decomposed
from cellcraft_kernel.compiler.folding import fold_constants
from cellcraft_kernel.compiler.fusion import FusedGroup, fuse
from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cuda.lowering import (  # noqa: F401  (these fill LOWERINGS)
    normalization,
    products,
    recurrent,
    reductions,
    selection,
)
from cellcraft_kernel.devices.cuda.lowering.context import LOWERINGS, LoweringContext
from cellcraft_kernel.devices.cuda.lowering.elementwise import (
    LONGEST_GROUP,
    formulas,
    is_elementwise,
)
from cellcraft_kernel.devices.cuda.program import Geometry
from cellcraft_kernel.devices.cuda.terms import Element, Term, load, walk
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Graph, Node, Value, Weight
from cellcraft_kernel.operators.convolution import Convolution
from cellcraft_kernel.operators.matrix import Gemm, MatMul
from cellcraft_kernel.operators.optimizer_steps import OptimizerStep


class Lowered(NamedTuple):
    program: LoweringContext
    inputs: list[View]
    outputs: list[View]
    """Each is the whole of a buffer, in row order."""


def _simplified(graph: Graph) -> Graph:
    return remove_dead_code(fold_constants(decomposed(remove_dead_code(graph))))


def unsupported(graph: Graph) -> list[str]:
    """A sentence for each of the user's nodes that needs a kernel which the GPU lacks."""
    return _lacking(_simplified(graph))


def _lacking(graph: Graph) -> list[str]:
    found = [
        "An input or an output is float16, for which there is no GPU kernel."
        for value in (*graph.inputs.values(), *graph.outputs.values())
        if value.dtype == np.float16
    ]
    for node in graph.nodes:
        name, values = node.operator.name, node.inputs + node.outputs
        if any(value.dtype == np.float16 for value in values):
            name += " on float16"
        elif type(node.operator) in LOWERINGS or is_elementwise(node):
            continue
        elif node.inputs:
            name += f" on {node.inputs[0].dtype}"
        found.append(f"{node.origin or 'The network'} needs {name}, which has no GPU kernel.")
    return list(dict.fromkeys(found))


def lower(graph: Graph, geometry: Geometry) -> Lowered:
    graph = _simplified(graph)
    if lacking := _lacking(graph):
        raise UnsupportedError(f'{" ".join(lacking)} Change the network, or use device="CPU".')
    context = LoweringContext(geometry)
    inputs = [context.allocate(value.sizes, value.dtype) for value in graph.inputs.values()]
    context.define([*graph.inputs.values(), graph.clock], [*inputs, context.clock])
    for weight in graph.used_weights():
        context.view(weight)

    read = {*graph.users(), *graph.outputs.values()}
    for group in fuse(graph, lambda node: 1 if is_elementwise(node) else None, LONGEST_GROUP):
        context.origin, context.group = group.nodes[0].origin, group
        _lower_group(context, group)
        last = group.nodes[-1]
        if not (isinstance(last.operator, OptimizerStep) and read.isdisjoint(last.outputs)):
            for value in (*last.outputs, *group.nodes[0].outputs[1:]):
                context.view(value)
    context.origin = None
    outputs = [_own_buffer(context, value) for value in graph.outputs.values()]
    _update_weights(context, graph)
    return Lowered(context, inputs, outputs)


def _lower_group(context: LoweringContext, group: FusedGroup) -> None:
    head, *rest = group.nodes
    if group.is_elementwise:
        rest = group.nodes
    else:
        made = LOWERINGS[type(head.operator)](
            context, head.operator, *map(context.view, head.inputs)
        )
        context.define(head.outputs, made if isinstance(made, list) else [made])
        if isinstance(head.operator, Gemm | MatMul | Convolution):  # It has done its epilogue.
            output = group.nodes[-1].output
            context.define([output], [context.reshaped(made, output.sizes)])
            return
    for node in rest:
        context.define(node.outputs, formulas(node.operator, *map(context.formula, node.inputs)))


def _own_buffer(context: LoweringContext, value: Value) -> View:
    view = context.view(value)
    lasting = {context.status.buffer, *[each.buffer for each in context.weights.values()]}
    if view.is_dense() and view.size == view.buffer.size and view.buffer not in lasting:
        return view
    return context.computed(load(view))


def _update_weights(context: LoweringContext, graph: Graph) -> None:
    """Weights change last, after all that reads them, and only if nothing was out of range.

    An optimizer step is still a formula, so that one kernel does it in place.
    """
    producers, changing = graph.producers(), {context.weights[w].buffer for w in graph.updates}
    together: dict[Node | Weight, list[Weight]] = {}
    for weight, value in graph.updates.items():
        is_formula = isinstance(context.values.get(value), Term)
        together.setdefault(producers[value] if is_formula else weight, []).append(weight)

    def is_safe(formula: Term, targets: list[View]) -> bool:
        """Whether, of all that changes, it reads only the elements that it replaces."""
        return all(
            View(each.buffer, index.offset, index.shape, index.strides) in targets  # type: ignore[attr-defined]
            for each in walk([formula])
            if isinstance(each, Element) and each.buffer in changing
            for index in each.operands
        )

    kernels = []
    for weights in together.values():
        targets = [context.weights[weight] for weight in weights]
        new = [context.formula(graph.updates[weight]) for weight in weights]
        new = [each if is_safe(each, targets) else context.kept(each) for each in new]
        kernels.append(zip(targets, new, strict=True))
    for pairs in kernels:
        context.store(pairs, unless_faulty=True)
