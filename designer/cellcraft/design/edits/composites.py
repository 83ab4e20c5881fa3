"""Opening a layer that is made of others, by tracing it as if a user had written it."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cellcraft.design.analysis.inference import Inference
from cellcraft.design.analysis.problems import first_signal
from cellcraft.design.document import json_format
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.document.structure import (
    BLOCK,
    INPUT,
    OUTPUT,
    ROOT,
    Block,
    Document,
    Fixed,
    Link,
)
from cellcraft.design.edits import attributes, grouping, placing
from cellcraft.design.edits.draft import Draft, Place
from cellcraft.design.edits.guests import Guest
from cellcraft.design.edits.variants import make_variant
from cellcraft.design.history import State
from cellcraft.design.probe import construct_blank, port_arguments
from cellcraft.design.tracing.from_cell import trace
from cellcraft.design.view import Revision
from cellcraft.design.weights.pool import WeightPool, tie_target
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.errors import CellcraftError, InvalidValueError, TraceError


def inside(info: NodeInfo, name: str) -> Document:
    """What a layer does with the inputs that it has, as a network of this name."""
    if info.kind != "layer":
        raise InvalidValueError(f"{info} is not a layer, so it has no inside.")
    if info.resolved is None or info.probe is None:
        raise InvalidValueError(f"{info} cannot be opened until it has inputs that fit it.")
    tensors = {
        port: [signal.desc for signal in given if isinstance(signal, Signal)]
        for port, given in info.inputs.items()
        if not isinstance(given[0], Fixed)
    }
    numbers = {p: given[0].value for p, given in info.inputs.items() if isinstance(given[0], Fixed)}
    examples = port_arguments(info.node_type, tensors)
    ports = [port.name for port in info.ports if port.name in examples]
    layer = construct_blank(info.node_type, info.resolved)
    object.__setattr__(layer, "__class__", _as_plain_cell(type(layer), name, ports, numbers))
    try:
        document = trace(layer, [examples[port] for port in ports]).document
    except TraceError:
        raise InvalidValueError(
            f"{info} is not made of other layers and functions, so it has no inside."
        ) from None
    return _named_as(info, document)


def opened(info: NodeInfo, weights: Mapping[str, Parameter]) -> State:
    """The inside of a layer as a design of its own, on the layer's Parameters."""
    document, pool = inside(info, info.type), WeightPool()
    for slot, key in _slots(document).items():
        id, _, new_slot = key.partition(":")
        pool.adopt(id, new_slot, weights[slot])
    frozen = document.frozen | (set(_slots(document).values()) if info.frozen else set())
    return State(replace(document, frozen=frozen), pool)


def _slots(traced: Document) -> dict[str, str]:
    """For each of a layer's slots, the member and the slot that hold it inside, as "id:slot"."""
    return {
        member.parameter_name(slot): f"{member.id}:{slot}"
        for member in Inference(traced).nodes
        for slot in member.slots
        if not tie_target(traced.ties, member.id, slot)
    }


def may_be_composite(info: NodeInfo) -> bool:
    """A test without tracing, which a layer that is a single operator fails."""
    return info.probe is not None and len(info.probe.graph.nodes) > 1 and info.kind == "layer"


def is_composite(info: NodeInfo) -> bool:
    """Whether there is more inside a layer than one call."""
    if not may_be_composite(info):
        return False
    try:
        nodes = inside(info, info.type).root.nodes.values()
    except CellcraftError:
        return False
    return sum(bool(node.inputs) and node.type != OUTPUT for node in nodes) > 1


def _as_plain_cell(layer: Any, name: str, ports: list[str], numbers: Mapping[str, Any]) -> type:
    """A subclass with a `construct` of its own, which tracing does not take for a layer."""

    def construct(self: Any, *tensors: Any) -> Any:
        return layer.construct(self, **dict(zip(ports, tensors, strict=True)), **numbers)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(port, kind) for port in ("self", *ports)])
    construct.__signature__ = signature  # type: ignore[attr-defined]
    return type(name, (layer,), {"construct": construct})


def _named_as(info: NodeInfo, document: Document) -> Document:
    """Give the outputs the layer's names for them, and let sizes follow where they agree."""
    root = document.root.copy()
    ends, names = root.of_type(OUTPUT), info.node_type.outputs
    for end, name in zip(ends, names if len(names) > 1 else (), strict=False):
        root.put(end if root.named(name) else replace(end, name=name))
    for member in Inference(document).root.members.values():
        if not member.reuses and (following := _following(member)):
            kept = {k: v for k, v in member.node.attributes.items() if k not in following}
            root.put(replace(member.node, attributes=kept))
    return replace(document, blocks={**document.blocks, ROOT: root})


def _following(info: NodeInfo) -> list[str]:
    """The sizes that are set to what the node's input would give them."""
    signal, values = first_signal(info), info.resolved
    return [
        name
        for name, attribute in info.node_type.attributes.items()
        if attribute.follows and attribute.is_inferred and signal and signal.desc and values
        if attribute.follows.rule(signal.desc.shape, values) == values[name]
    ]


def to_block(draft: Draft, info: NodeInfo, name: str | None, revision: Revision) -> None:
    """Put a block in a layer's place, on its Parameters.

    In a block with several instances all change, unless the layer's sizes differ between them.
    """
    name = f"My{info.type}" if name is None else grouping.block_name(draft, name)
    open_as(draft, info, name, revision)


def open_as(draft: Draft, info: NodeInfo, name: str, revision: Revision) -> None:
    """`to_block`, for a class whose name may be that of a node type."""
    traced, nodes = inside(info, name), revision.inference.nodes
    twins = [each for each in nodes if each.block is info.block and each.node is info.node]
    if not all(_is_like(twin, info, traced) for twin in twins):
        make_variant(draft, draft.find(info).chain)
        twins = [info]
    calls = [each for each in nodes if each.reuses in twins and not each.attributes]
    if not all(_fits(call, info, traced) for call in calls):
        raise InvalidValueError(
            f"{info} is called again with other inputs, and a block made of it fits only one call."
        )
    guest = Guest(draft, {**traced.blocks, ROOT: _without_shapes(traced)})
    place = draft.find(info)
    _replace_calls(draft, place, guest.take_in(ROOT))
    keys = {slot: guest.key(key) for slot, key in _slots(traced).items()}
    _reroute_readers(draft, place, keys)
    for twin in twins:
        _hand_over_weights(draft, twin.id, keys, revision.weights.get(twin.id, {}))
        draft.frozen |= {f"{twin.id}/{guest.key(key)}" for key in traced.frozen}
        draft.ties |= {
            f"{twin.id}/{guest.key(key)}": f"{twin.id}/{guest.key(owner)}"
            for key, owner in traced.ties.items()
        }


def _given(info: NodeInfo) -> dict[str, list[object]]:
    return {
        port: [source.desc if isinstance(source, Signal) else source for source in sources]
        for port, sources in info.inputs.items()
    }


def _is_like(twin: NodeInfo, info: NodeInfo, traced: Document) -> bool:
    if (twin.resolved, _given(twin)) == (info.resolved, _given(info)):
        return True
    if twin.probe is None:
        return False
    both = (inside(twin, traced.root.name), traced)
    texts = {json_format.to_text(Document({**d.blocks, ROOT: _without_shapes(d)})) for d in both}
    return len(texts) == 1


def _fits(call: NodeInfo, info: NodeInfo, traced: Document) -> bool:
    """Whether a further call of a layer does what its first does, whatever its inputs' sizes."""
    return _is_like(replace(info, inputs=call.inputs, probe=call.probe), info, traced)


def _without_shapes(traced: Document) -> Block:
    root = traced.root.copy()
    for node in root.of_type(INPUT):
        root.put(replace(node, attributes={}))
    return root


def _replace_calls(draft: Draft, place: Place, block_id: str) -> None:
    """The block has an Input for each wire, in the order of the layer's ports."""
    order = [port.name for port in draft.type_of(place).ports]
    ports = [node.name for node in draft.blocks[block_id].of_type(INPUT)]
    again = placing.reusers(draft, place.block, {place.node_id})
    for holder, node in [(place.block.id, place.node), *again]:
        given = (source for port in order for source in node.inputs.get(port, ()))
        links = [(source,) for source in given if isinstance(source, Link)]
        draft.block(holder).put(replace(node, inputs=dict(zip(ports, links, strict=False))))
    place.block.put(replace(place.node, type=BLOCK, block=block_id, attributes={}))
    attributes.prune_arguments(draft, place.block)


def _reroute_readers(draft: Draft, place: Place, keys: Mapping[str, str]) -> None:
    """Lead the nodes that read one of the layer's parameters to where it is now."""
    for holder, node in placing.reusers(draft, place.block, {place.node_id}):
        if key := keys.get(node.attributes.get("parameter", "")):
            id, _, slot = key.partition(":")
            route = (*node.reuses, *id.split("/"))
            draft.block(holder).put(replace(node, reuses=route, attributes={"parameter": slot}))


def _hand_over_weights(
    draft: Draft, id: str, keys: Mapping[str, str], weights: Mapping[str, Parameter]
) -> None:
    """`keys` has, for each of the layer's slots, the member and the slot that take it over."""
    moves = {f"{id}:{slot}": f"{id}/{key}" for slot, key in keys.items()}
    for slot, parameter in weights.items():
        member, _, new_slot = moves[f"{id}:{slot}"].partition(":")
        draft.pool.adopt(member, new_slot, parameter)
    ties = {}
    for key, owner in draft.ties.items():
        # A tie between whole layers becomes one for each slot.
        for end in (f":{slot}" for slot in keys) if id in (key, owner) else [""]:
            ties[moves.get(key + end, key + end)] = moves.get(owner + end, owner + end)
    frozen = set(moves) if id in draft.frozen else moves.keys() & draft.frozen
    draft.ties, draft.frozen = ties, (draft.frozen - {id, *moves}) | {moves[key] for key in frozen}
