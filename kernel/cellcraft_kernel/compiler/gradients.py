"""Backpropagation: the operators' gradient rules, applied from the last node to the first."""

from collections.abc import Mapping, Sequence

from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.graph import Builder, Composite, Node, Value, current_builder
from cellcraft_kernel.operators.broadcasting import full_like


def gradients(
    nodes: Sequence[Node], seeds: Mapping[Value, Value], sources: Sequence[Value]
) -> list[Value]:
    """The gradient of `sum(output * seed)`, over the pairs in `seeds`, for each of `sources`.

    It runs under the current builder, so it extends a graph or, given a tape, computes arrays.
    """
    varying = set(sources)
    between: list[Node] = []
    for node in nodes:
        if not varying.isdisjoint(node.inputs):
            between.append(node)
            varying.update(value for value in node.outputs if value.dtype.kind == "f")

    builder = current_builder()
    outer = builder.origin if builder else None
    totals = {output: seed for output, seed in seeds.items() if output in varying}
    for node in reversed(between):
        if not any(output in totals for output in node.outputs):
            continue
        if builder:
            builder.origin = node.origin
        upstream = [totals.get(output) or full_like(output, 0) for output in node.outputs]
        try:
            shares = _shares(node, upstream, varying)
        except CellcraftError as error:
            error.origin = node.origin
            raise
        for value, share in zip(node.inputs, shares, strict=True):
            if share is not None and value in varying:
                totals[value] = totals[value] + share if value in totals else share
    if builder:
        builder.origin = outer
    return [totals.get(source) or full_like(source, 0) for source in sources]


def _shares(node: Node, upstream: list[Value], varying: set[Value]) -> Sequence[Value | None]:
    """A gradient for each of the node's inputs, from its rule or from those of its parts."""
    operator = node.operator
    if not isinstance(operator, Composite) or varying.isdisjoint(
        node.inputs[operator.differentiated_inputs :]
    ):
        return operator.gradient(node, *upstream)
    sources = [value for value in dict.fromkeys(node.inputs) if value in varying]
    with current_builder() or Builder(execute=True) as builder:
        start = len(builder.graph.nodes)
        results = operator.parts(*node.inputs)
        seeds = dict(zip(results, upstream, strict=True))
        found = gradients(builder.graph.nodes[start:], seeds, sources)
    shares = dict(zip(sources, found, strict=True))
    return [shares.pop(value, None) for value in node.inputs]
