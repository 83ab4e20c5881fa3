"""What inference finds out about an operator node: its attributes, its weights, its outputs."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING
from typing import Any

from cellcraft.design.constants import CONST, SLOT, const_content
from cellcraft.design.document import CONTROL, Fixed, Source
from cellcraft.design.held import Elements, Stored, slot_name
from cellcraft.design.instances import NodeInfo, Signal
from cellcraft.design.operators import OperatorType, find_operator
from cellcraft.design.probe import Probe, Slot, probe_operator
from cellcraft.design.weights import tie_target
from cellcraft_kernel.errors import InvalidValueError, UnsupportedError


def sources_of(info: NodeInfo) -> Mapping[str, tuple[Source, ...]]:
    """What stands at each of the lowering's ports."""
    if info.node.type == CONST:
        content = const_content(info.node.name, info.resolved) if info.resolved else None
        return {SLOT: (Fixed(content),)} if content else {}
    return {port: sources for port, sources in info.node.inputs.items() if port != CONTROL}


def describe_operator(info: NodeInfo) -> None:
    """Fill in `resolved` and `slots`. A node keeps its weights even if this raises."""
    try:
        info.resolved = _resolve(info)
        sources_of(info)
    except BaseException:
        info.resolved = None
        raise
    finally:
        info.slots = {
            slot_name(port, position): Slot(held.desc, held.trainable, held.name, held.init)
            for port, sources in sources_of(info).items()
            for position, source in enumerate(sources)
            if isinstance(source, Fixed) and isinstance(held := source.value, Stored)
        }


def _resolve(info: NodeInfo) -> dict[str, Any]:
    declared = find_operator(info.node.type)
    if declared is None:
        reason = info.node.metadata.get("reason") or "is an operator that Cellcraft does not have."
        raise UnsupportedError(f"{reason} Cut the graph before it, or register a custom operator.")
    values = {name: info.attributes[name] for name in info.node.attributes}
    for name in () if declared.takes_any_attribute else sorted(values.keys() - declared.attributes):
        raise declared.refuse_attribute(name)
    for name in sorted(info.node.inputs.keys() - {port.name for port in info.ports}):
        raise InvalidValueError(f"has no input {name!r}.")
    for name, attribute in declared.attributes.items():
        if name not in values and attribute.default is MISSING:
            raise InvalidValueError(f"needs a value for {name}.")
        given = name in values
        values[name] = attribute.parse(values[name], info.type) if given else attribute.default
    return values


def try_operator(
    info: NodeInfo, inputs: Mapping[str, tuple[Signal | Fixed | None, ...]]
) -> Probe | None:
    """None while the shape of an input is unknown."""

    def described(source: object) -> Any:
        match source:
            case Signal():
                return source.known or source.desc
            case Fixed(Stored() as content):
                return content.desc
            case Fixed(Elements() as content):
                return content
        return source

    given = sources_of(info) if info.node.type == CONST else inputs
    operands = {port: tuple(map(described, sources)) for port, sources in given.items()}
    if any(item is None for items in operands.values() for item in items):
        return None
    assert isinstance(info.node_type, OperatorType) and info.resolved is not None
    return probe_operator(info.node_type, info.resolved, operands)


def name_weights(nodes: Iterable[NodeInfo], ties: Mapping[str, str]) -> None:
    """Number the weights that would share a name without being one, as after a paste."""
    holders = [info for info in nodes if info.slots]
    if not any(info.is_operator for info in holders):
        return
    owners: dict[str, object] = {}
    numbers: dict[str, int] = {}
    for info in sorted(holders, key=lambda info: (info.is_operator, int(info.node.id[1:]))):
        for key, slot in list(info.slots.items()):
            owner = tie_target(ties, info.id, key) or (info.id, key)
            while owners.setdefault(info.parameter_name(key), owner) != owner and slot.name:
                numbers[slot.name] = numbers.get(slot.name, 1) + 1
                renamed = slot._replace(name=f"{slot.name}_{numbers[slot.name]}")
                info.slots = {**info.slots, key: renamed}
