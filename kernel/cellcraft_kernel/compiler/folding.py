"""Moves work out of the step: what depends on constants alone, or on weights that stay fixed."""

import math
from dataclasses import replace

from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.graph import Builder, Graph, Node, Value, Weight
from cellcraft_kernel.operators.convolution import Conv
from cellcraft_kernel.operators.elementary import Sqrt
from cellcraft_kernel.operators.normalization import BatchNormalization
from cellcraft_kernel.operators.shape import Reshape

LARGEST_FOLDED = 2**20
"""Elements. A larger result is left to the plan, which first checks that there is memory for it."""


def is_constant(value: Value) -> bool:
    return value.has_array and not isinstance(value, Weight)


def fold_constants(graph: Graph) -> Graph:
    """Replace each node that reads only constants with its results."""
    folded: dict[Value, Value] = {}
    nodes = []
    for node in graph.nodes:
        inputs = tuple([folded.get(value, value) for value in node.inputs])
        if not all(map(is_constant, inputs)) or math.prod(node.output.sizes) > LARGEST_FOLDED:
            nodes.append(node if inputs == node.inputs else replace(node, inputs=inputs))
            continue
        try:
            with Builder(execute=True):
                folded.update(zip(node.outputs, node.operator.all_outputs(*inputs), strict=True))
        except CellcraftError as error:
            error.origin = node.origin
            raise
    outputs = {name: folded.get(value, value) for name, value in graph.outputs.items()}
    updates = {weight: folded.get(value, value) for weight, value in graph.updates.items()}
    return replace(graph, nodes=nodes, outputs=outputs, updates=updates)


def fixed_values(graph: Graph) -> set[Value]:
    """The values that stay the same from run to run, until someone assigns to a weight."""
    fixed: set[Value] = set()
    for node in graph.nodes:
        fixed.update(v for v in node.inputs if v.has_array and v not in graph.updates)
        if fixed.issuperset(node.inputs):
            fixed.update(node.outputs)
    return fixed


def fold_batch_norms(graph: Graph) -> Graph:
    """Let a convolution's filters do the work of the normalisation after it, if both are fixed."""
    fixed, producers, users = fixed_values(graph), graph.producers(), graph.users()
    results = {*graph.outputs.values(), *graph.updates.values()}
    nodes: list[Node] = []
    for node in graph.nodes:
        conv = producers.get(node.inputs[0]) if node.inputs else None
        if not (
            isinstance(node.operator, BatchNormalization)
            and conv
            and isinstance(conv.operator, Conv)
            and len(users[conv.output]) == 1
            and conv.output not in results
            and fixed.issuperset(conv.inputs[1:] + node.inputs[1:])
        ):
            nodes.append(node)
            continue
        (x, filters, *bias), (_, gamma, beta, mean, variance) = conv.inputs, node.inputs
        with Builder() as builder:
            builder.origin = conv.origin
            scale = gamma / Sqrt()(variance + node.operator.epsilon)
            scaled = filters * Reshape(scale.shape + (1,) * (filters.desc.rank - 1))(scale)
            shift = beta - (mean - bias[0] if bias else mean) * scale
        nodes += [
            *builder.graph.nodes,
            replace(conv, inputs=(x, scaled, shift), outputs=node.outputs),
        ]
    return replace(graph, nodes=nodes)
