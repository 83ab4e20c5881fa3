"""A network with one part muted or bypassed, on the same weights and with no edit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from cellcraft.inside.parts import Part, part_of
from cellcraft.inside.passes import as_model, model_like
from cellcraft.inside.rewritten import Rewritten
from cellcraft.model import Model
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import (
    Builder,
    Dim,
    Graph,
    Value,
    constant,
    format_shape,
)
from cellcraft_kernel.operators.logic import Where, keep_where
from cellcraft_kernel.operators.shape import Reshape

Changes: TypeAlias = dict[Value, Callable[[Value], Value]]
"""For some tensors of a graph, what makes the tensor that is read in their place."""


def mute(network: Any, node: str, head: int | None = None, channel: int | None = None) -> Model:
    """A Model in which a node gives zeros, or one of its attention heads or channels does.

    It runs on the network's own weights, which stay as they are. A block counts as one node, and
    the heads inside it are numbered through from 0. The result can be muted or bypassed again.
    """
    if head is not None and channel is not None:
        raise InvalidValueError("Mute a head or a channel. For both, mute the result again.")
    if head is not None:
        index = check_count("head", head, 0)
        return _altered(network, node, lambda part: _without_head(part, index))
    if channel is not None:
        index = check_count("channel", channel, 0)
        return _altered(network, node, lambda part: _without_channel(part, index))
    return _altered(network, node, _silent)


def bypass(network: Any, node: str) -> Model:
    """A Model in which a node or a block passes its input on, as if it were not there."""
    return _altered(network, node, _skipped)


def _altered(network: Any, node: str, changes_of: Callable[[Part], Changes]) -> Model:
    model = as_model(network)

    def rewrite(graph: Graph) -> Graph:
        return _changed(graph, changes_of(part_of(model, graph, node)))

    altered = Rewritten(model.session.network, rewrite)
    if descs := model.session.inputs.known():  # What cannot be done is refused at once.
        altered.record(list(descs.values()), False)
    return model_like(model, altered)


def _changed(graph: Graph, changes: Changes) -> Graph:
    """The graph with each change made right after its tensor, in the name of the same node."""
    with Builder() as builder:
        made = {v for node in graph.nodes for v in node.outputs}
        now = {value: change(value) for value, change in changes.items() if value not in made}
        for node in graph.nodes:
            builder.graph.nodes.append(
                replace(node, inputs=tuple(now.get(value, value) for value in node.inputs))
            )
            builder.origin = node.origin
            for value in filter(changes.__contains__, node.outputs):
                now[value] = changes[value](value)
    outputs = {name: now.get(value, value) for name, value in graph.outputs.items()}
    return replace(graph, nodes=builder.graph.nodes, outputs=outputs)


def _silent(part: Part) -> Changes:
    return dict.fromkeys(part.outputs, lambda value: keep_where(constant(False), value))


def _without(value: Value, axis: int, index: int) -> Value:
    count = value.shape[axis]
    assert isinstance(count, int)  # A Part has no heads or channels along a symbolic axis.
    is_kept = (np.arange(count) != index).reshape(-1, *[1] * (value.desc.rank - axis - 1))
    return keep_where(constant(is_kept), value)


def _without_channel(part: Part, index: int) -> Changes:
    if index >= part.channels:
        raise InvalidValueError(_no_such("channel", index, part.name, part.channels))
    return {part.outputs[0]: lambda value: _without(value, part.channel_axis, index)}


def _without_head(part: Part, index: int) -> Changes:
    heads, batch = part.heads, part.batch
    if index >= len(heads):
        raise InvalidValueError(_no_such("attention head", index, part.name, len(heads)))
    site, head = heads[index]

    def change(value: Value) -> Value:
        by_head: tuple[Dim, ...] = (batch, site.heads(batch), *value.shape[-2:])
        if value.shape == by_head:
            return _without(value, 1, head)
        return Reshape(value.shape)(_without(Reshape(by_head)(value), 1, head))

    return {site.result: change}


def _no_such(noun: str, index: int, name: str, count: int) -> str:
    if not count:
        return f"{name} has no {noun}s."
    return f"{name} has no {noun} {index:,}: its {noun}s go from 0 to {count - 1:,}."


def _skipped(part: Part) -> Changes:
    changes: Changes = {}
    reach = {value: Graph(nodes=part.nodes).descendants([value]) for value in part.inputs}
    for output in part.outputs:
        sources = [value for value in part.inputs if output in reach[value]]
        if alike := [value for value in sources if value.desc == output.desc]:
            # The node still runs, so that it can be looked at.
            changes[output] = partial(Where(), constant(True), alike[0])
        elif not changes:
            taken = f"takes {format_shape(sources[0].shape)}" if sources else "takes no tensor"
            raise InvalidValueError(
                f"{part.name} cannot be bypassed: it {taken} and gives "
                f"{format_shape(output.shape)}. Mute it instead."
            )
    return changes
