"""The faults that inference met, in plain words and with their remedies."""

from collections.abc import Iterator

from cellcraft.design.analysis.cells import is_buildable
from cellcraft.design.analysis.inference import Fault
from cellcraft.design.analysis.problems import first_signal
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.edits import cutting
from cellcraft.design.operators.registry import find_operator
from cellcraft.design.review import batch, dtypes, merges
from cellcraft.design.review.network import Network
from cellcraft.design.review.remedies import (
    Finding,
    Remedy,
    connecting,
    dropping,
    inserting,
    name_of,
    setting,
)
from cellcraft_kernel.graph import format_shape

MOST_SHORTCUTS = 3


def from_fault(network: Network, fault: Fault) -> Finding:
    info, holder = fault.node, fault.node.parent
    # Dropping an unusable member from a CellList would renumber the ones after it.
    is_listed = holder is not None and holder.type == "CellList" and not is_buildable(info)
    fatal = info.live or (info.kind == "input" and holder is None) or (is_listed and info.is_cell)
    return Finding(info, _message(network, fault), lambda: _remedies(network, fault), fatal)


def _message(network: Network, fault: Fault) -> str:
    info, signal = fault.node, first_signal(fault.node)
    if fault.cause in ("shape", "operator") and (found := batch.built_in_batch(network, info)):
        return found.message
    if fault.cause in ("shape", "operator") and (mismatch := merges.mismatch(info)):
        return mismatch.message
    if fault.cause == "size" and _is_unflattened(info):
        assert signal and signal.desc and info.resolved
        return (
            f"{info} expects {info.resolved['in_channels']} input features, but reads only the "
            f"last axis of the {format_shape(signal.desc.shape)} that {signal.source.address} "
            "gives. Flatten that first, or change in_channels."
        )
    if fault.cause == "size" and info.reuses and info.reuses.id not in network.inference.faults:
        return (
            f"{info.address} calls {info.reuses} again, but needs {fault.subject} to be "
            f"{fault.fitting}, which does not suit the first call. Use a separate layer here."
        )
    return fault.message


def _remedies(network: Network, fault: Fault) -> Iterator[Remedy]:
    info, subject = fault.node, fault.subject
    member = info.reuses or info
    if fault.cause == "size":
        if _is_unflattened(info):
            yield inserting("Flatten", info)
        yield setting(member, **{subject: fault.fitting})
        if member.node_type.attributes[subject].is_inferred:
            yield dropping(f"Let {name_of(member)}'s {subject} follow the input", member, subject)
    elif fault.cause == "unconnected":
        yield from list(_connections(network, info, subject)) or _shortcuts(network, info, subject)
    elif fault.cause == "attribute":
        if subject not in getattr(find_operator(info.type), "attributes", {}):
            yield dropping(f"Run {info.address} without {subject}", info, subject)
    elif fault.cause == "operator" and not info.family:
        yield from _cut_before(info)
    elif found := batch.built_in_batch(network, info):
        yield from batch.batch_remedies(network, found)
    elif fault.cause in ("shape", "operator"):
        if mismatch := merges.mismatch(info):
            yield from mismatch.remedies()
        yield from _padding(member)
        yield from _depthwise(member)
        yield from dtypes.remedies(info)


def _is_unflattened(info: NodeInfo) -> bool:
    signal = first_signal(info)
    return bool(info.type == "Dense" and signal and signal.desc and signal.desc.rank > 2)


def _padding(info: NodeInfo) -> Iterator[Remedy]:
    """For a padding that its pad_mode would ignore, or a window that is larger than its image."""
    if not {"pad_mode", "padding"} <= info.node_type.attributes.keys():
        return
    mode = info.attributes.get("pad_mode", info.node_type.attributes["pad_mode"].default)
    if mode != "pad" and info.attributes.get("padding"):
        yield setting(info, pad_mode="pad")
        yield setting(info, padding=0)
    elif mode != "same":
        yield merges.padding_to_same(info)


def _depthwise(info: NodeInfo) -> Iterator[Remedy]:
    """For a convolution with one filter for each channel, whose input has another width now."""
    group, signal = info.attributes.get("group", 1), first_signal(info)
    if group == 1 or group != info.attributes.get("out_channels") or not signal or not signal.desc:
        return
    for channels in signal.desc.shape[1:2]:
        if channels != group:
            names = info.attributes.keys() & {"in_channels", "out_channels", "group"}
            yield setting(info, **dict.fromkeys(sorted(names), channels))


def _cut_before(info: NodeInfo) -> Iterator[Remedy]:
    feeders = [signal for signals in info.inputs.values() for signal in signals]
    if info.live and all(s and (not isinstance(s, Signal) or s.desc) for s in feeders):
        yield Remedy(
            f"Cut the graph before {info.address}, removing all that follows",
            lambda draft: cutting.cut_before(draft, draft.find(info), keep_name=False),
            (info,),
        )


def _connections(network: Network, info: NodeInfo, port: str) -> Iterator[Remedy]:
    """From the loose end that comes just before the node in the tree, and from the last one."""
    around = network.around(info) or network.inference.root
    ends, order = network.loose_ends(around), {id: at for at, id in enumerate(around.members)}
    before = [end for end in ends if order[end.node.id] < order[info.node.id]]
    for end in dict.fromkeys([*before[-1:], *[end for end in ends if end is not info][-1:]]):
        is_wirable = end is not info and not info.block.in_sequence(info.node.parent)
        if is_wirable and info.node.id not in info.block.upstream(end.node.id):
            yield connecting(end, info, port)


def _shortcuts(network: Network, info: NodeInfo, port: str) -> list[Remedy]:
    """For an Add with one input: the tensors of its shape that the layers above it read."""
    main, members = first_signal(info), (network.around(info) or network.inference.root).members
    if info.type != "Add" or not main or not main.desc:
        return []
    found: list[Remedy] = []
    layer, seen = info, {info.id}
    while len(found) < MOST_SHORTCUTS and (link := next(layer.node.links(), None)):
        start = members[link.node]
        if start.id in seen:
            break
        if layer.multiply_adds and start.outputs == (main.desc,):
            found.append(connecting(start, info, port, f"Add a shortcut from {start.address}"))
        layer = start
        seen.add(start.id)
    return found
