"""Applying a recorded graph again, to other inputs."""

from collections.abc import Sequence

from cellcraft_kernel.errors import CellcraftError, InvalidTypeError, InvalidValueError, ShapeError
from cellcraft_kernel.graph.builder import Builder, apply, assign, current_builder, random_source
from cellcraft_kernel.graph.desc import TensorDesc
from cellcraft_kernel.graph.dims import Dim, Symbolic, format_shape, substitute
from cellcraft_kernel.graph.graph import Graph
from cellcraft_kernel.graph.value import Value


def bind_sizes(graph: Graph, descs: Sequence[TensorDesc]) -> dict[str, Dim]:
    """Check `descs` against the graph's inputs, and return the size that each symbol takes."""
    if len(descs) != len(graph.inputs):
        raise InvalidValueError(
            f"The network takes {len(graph.inputs)} input(s) ({', '.join(graph.inputs)}), "
            f"but got {len(descs)}."
        )
    sizes: dict[str, Dim] = {}
    for (name, value), desc in zip(graph.inputs.items(), descs, strict=True):
        for declared, given in zip(value.shape, desc.shape, strict=False):
            if isinstance(declared, Symbolic) and declared.name:
                sizes.setdefault(declared.name, given)
        expected = substitute(value.shape, sizes)
        if expected != desc.shape:
            shown = expected if len(graph.inputs) > 1 else value.shape
            raise ShapeError(
                f"Input {name} must be {format_shape(shown)}, but is {format_shape(desc.shape)}."
            )
        if value.dtype != desc.dtype:
            raise InvalidTypeError(f"Input {name} must be {value.dtype}, but is {desc.dtype}.")
    return sizes


def replay(graph: Graph, inputs: Sequence[Value], clock: Value | None = None) -> dict[str, Value]:
    """Apply the graph's nodes and updates under the current builder, and return its outputs."""
    sizes = bind_sizes(graph, [value.desc for value in inputs])
    values = dict(zip(graph.inputs.values(), inputs, strict=True))
    if any(graph.clock in node.inputs for node in graph.nodes):
        values[graph.clock] = clock or random_source()[0]
    builder = current_builder()
    outer = builder.origin if builder else None
    try:
        for node in graph.nodes:
            if builder:
                builder.origin = outer or node.origin
            operands = tuple([values.get(value, value) for value in node.inputs])
            operator = node.operator.with_sizes(sizes) if sizes else node.operator
            try:
                values.update(zip(node.outputs, apply(operator, operands), strict=True))
            except CellcraftError as error:
                error.origin = node.origin
                raise
    finally:
        if builder:
            builder.origin = outer
    for weight, value in graph.updates.items():
        assign(weight, values.get(value, value))
    return {name: values.get(value, value) for name, value in graph.outputs.items()}


def specialise(graph: Graph, descs: Sequence[TensorDesc]) -> Graph:
    """A copy of the graph, on the same weights, for inputs of exactly these shapes."""
    bind_sizes(graph, descs)
    with Builder() as builder:
        inputs = [builder.input(name, desc) for name, desc in zip(graph.inputs, descs, strict=True)]
        builder.graph.outputs = replay(graph, inputs)
    builder.graph.weights = dict(graph.weights)
    return builder.graph
