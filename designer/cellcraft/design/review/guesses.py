"""What was guessed about an imported weight, each with the edits that change or confirm it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Block, Fixed, Node, Source
from cellcraft.design.edits.draft import Draft
from cellcraft.design.operators.constants import CONST
from cellcraft.design.operators.held import GUESSED_APART, GUESSED_USE, Stored
from cellcraft.design.review.network import Network
from cellcraft.design.review.remedies import Finding, Remedy


def guesses(network: Network, info: NodeInfo) -> Iterator[Finding]:
    for slot in _noted(info, GUESSED_USE):
        yield _guessed_use(info, slot)
    for slot in _noted(info, GUESSED_APART):
        original = info.node.metadata[GUESSED_APART][slot]
        for owner in network.inference.nodes:
            if held := [key for key, each in owner.slots.items() if each.name == original]:
                yield _guessed_apart(info, slot, owner, held[0])
                break


def _noted(info: NodeInfo, kind: str) -> list[str]:
    """The slots of a node that have a guess of this kind."""
    noted = info.node.metadata.get(kind)
    return [slot for slot in info.slots if slot in noted] if isinstance(noted, dict) else []


def _guessed_use(info: NodeInfo, slot: str) -> Finding:
    name, learns = info.slots[slot].name, info.slots[slot].trainable

    def settle(trainable: bool, draft: Draft) -> None:
        block = _forget(draft, info, GUESSED_USE, slot)
        for node in list(block.nodes.values()):
            if (changed := _with_use(node, name, trainable)) != node:
                block.put(changed)

    labels = {True: f"Let {name} learn", False: f"Keep {name} fixed"}
    return Finding(
        info,
        f"The file does not say whether {name}, which {info} holds, is a weight or a constant. It "
        f"is taken for {'a weight, and learns' if learns else 'a constant, and does not learn'}.",
        lambda: [Remedy(labels[b], partial(settle, b), (info,)) for b in (not learns, learns)],
    )


def _guessed_apart(info: NodeInfo, slot: str, owner: NodeInfo, owner_slot: str) -> Finding:
    def keep_apart(draft: Draft) -> None:
        _forget(draft, info, GUESSED_APART, slot)

    def share(draft: Draft) -> None:
        keep_apart(draft)
        draft.ties[f"{info.id}:{slot}"] = f"{owner.id}:{owner_slot}"

    name = owner.slots[owner_slot].name
    return Finding(
        info,
        f"{owner} and {info} both read {name}, which is one number throughout. It is taken for two "
        "untrained weights that the file stored once, so each learns on its own.",
        lambda: [
            Remedy(f"Let them share {name}", share, (info, owner)),
            Remedy("Keep them apart", keep_apart, (info,)),
        ],
    )


def _forget(draft: Draft, info: NodeInfo, kind: str, slot: str) -> Block:
    """Take a guess off a node, and return the node's block."""
    place = draft.find(info)
    metadata = {key: value for key, value in place.node.metadata.items() if key != kind}
    others = {key: value for key, value in place.node.metadata[kind].items() if key != slot}
    place.block.put(replace(place.node, metadata=metadata | ({kind: others} if others else {})))
    return place.block


def _with_use(node: Node, name: str, trainable: bool) -> Node:
    """The node, with the weight of this name learning or not wherever the node holds it."""

    def changed(source: Source) -> Source:
        held = source.value if isinstance(source, Fixed) else None
        is_it = isinstance(held, Stored) and held.name == name
        return Fixed(replace(held, trainable=trainable)) if held and is_it else source

    if node.type == CONST and node.name == name:
        return replace(node, attributes={**node.attributes, "trainable": trainable})
    return replace(node, inputs={port: tuple(map(changed, s)) for port, s in node.inputs.items()})
