"""Replaces composite operators with the simpler ones that define them."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.graph import Builder, Composite, Graph, Node
from cellcraft_kernel.operators.shape import Identity


def decomposed(graph: Graph, keeps: Callable[[Node], bool] = lambda _: False) -> Graph:
    """The graph without the composite nodes that it does not keep. Every Value of it remains."""

    def spelled(node: Node) -> Iterator[Node]:
        if not isinstance(node.operator, Composite) or keeps(node):
            yield node
            return
        for part in _parts(node, node.operator):
            yield from spelled(part)

    return replace(graph, nodes=[each for node in graph.nodes for each in spelled(node)])


def _parts(node: Node, operator: Composite) -> list[Node]:
    """Nodes that take the node's inputs to its own outputs."""
    try:
        with Builder() as builder:
            builder.origin = node.origin
            results = operator.parts(*node.inputs)
            own = builder.graph.producers()
            results = tuple(
                value if value in own and results.count(value) == 1 else Identity()(value)
                for value in results
            )
    except CellcraftError as error:
        error.origin = node.origin
        raise
    renamed = dict(zip(results, node.outputs, strict=True))
    return [
        replace(
            part,
            inputs=tuple(renamed.get(value, value) for value in part.inputs),
            outputs=tuple(renamed.get(value, value) for value in part.outputs),
        )
        for part in builder.graph.nodes
    ]
