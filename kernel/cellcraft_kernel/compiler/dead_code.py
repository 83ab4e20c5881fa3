"""Removes the nodes on which no output and no update depends."""

from dataclasses import replace

from cellcraft_kernel.graph import Graph


def remove_dead_code(graph: Graph) -> Graph:
    needed = {*graph.outputs.values(), *graph.updates.values()}
    kept = []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(node.inputs)
    return replace(graph, nodes=kept[::-1])
