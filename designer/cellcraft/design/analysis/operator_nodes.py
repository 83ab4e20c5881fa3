"""What inference finds out about an operator node: its attributes, its weights, its outputs."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING
from typing import Any

from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.document.structure import CONTROL, Fixed, Source
from cellcraft.design.operators.constants import CONST, SLOT, const_content
from cellcraft.design.operators.held import Elements, Stored, slot_name
from cellcraft.design.operators.registry import OperatorType, find_operator
from cellcraft.design.probe import Probe, Slot, probe_operator
from cellcraft.design.weights.pool import tie_target
from cellcraft_kernel.errors import InvalidValueError, UnsupportedError
from cellcraft_kernel.graph import TensorDesc

Inputs = Mapping[str, tuple[Signal | Fixed | None, ...]]


def sources_of(info: NodeInfo) -> Mapping[str, tuple[Source, ...]]:
    """What stands at each of the lowering's ports."""
    if info.node.type == CONST:
        content = const_content(info.node.name, info.resolved) if info.resolved else None
        return {SLOT: (Fixed(content),)} if content else {}
    inputs = info.node.inputs
    ports = dict.fromkeys([*(port.name for port in info.ports), *inputs])
    return {port: inputs[port] for port in ports if port in inputs and port != CONTROL}


def describe_operator(info: NodeInfo, inputs: Inputs) -> None:
    """Fill in `resolved` and `slots`. A node keeps its weights even if this raises."""
    lead = inputs.get(info.ports[0].name, (None,))[0] if info.ports else None
    first = lead.desc if isinstance(lead, Signal) else None
    try:
        try:
            info.resolved = _resolve(info)
        finally:
            slots = _slots(info, first)
            info.slots = slots or {}
    except BaseException:
        info.resolved = None
        raise
    if slots is None:
        info.resolved = None


def _slots(info: NodeInfo, first: TensorDesc | None) -> dict[str, Slot] | None:
    slots = {}
    for port, sources in sources_of(info).items():
        for position, source in enumerate(sources):
            if isinstance(source, Fixed) and isinstance(held := source.value, Stored):
                if (desc := held.describe(first)) is None:
                    return None
                slots[slot_name(port, position)] = Slot(desc, held.trainable, held.name, held.init)
    return slots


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


def try_operator(info: NodeInfo, inputs: Inputs) -> Probe | None:
    """Probe an operator node on its inputs. None while the shape of one is unknown."""
    if info.resolved is None:
        return None

    def described(source: object, slot: str) -> Any:
        match source:
            case Signal():
                return source.known or source.desc
            case Fixed(Stored()):
                return info.slots[slot].desc
            case Fixed(Elements() as content):
                return content
        return source

    given = sources_of(info) if info.node.type == CONST else inputs
    operands = {
        port: tuple(described(source, slot_name(port, at)) for at, source in enumerate(sources))
        for port, sources in given.items()
    }
    if any(item is None for items in operands.values() for item in items):
        return None
    assert isinstance(info.node_type, OperatorType)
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
