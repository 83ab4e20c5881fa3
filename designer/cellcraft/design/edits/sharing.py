"""Freezing weights, and sharing them between nodes."""

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.edits.draft import Draft
from cellcraft_kernel.errors import InvalidValueError


def _holders(info: NodeInfo) -> list[NodeInfo]:
    nodes = (info.reuses or info).walk()
    return [node for node in nodes if node.kind in ("layer", "parameter") or node.slots]


def freeze(draft: Draft, info: NodeInfo, frozen: bool) -> None:
    # A layer whose sizes are unknown may turn out to have weights.
    nodes = [node for node in _holders(info) if node.slots or node.resolved is None]
    if not nodes and frozen:
        raise InvalidValueError(f"{info} has no weights to freeze.")
    ids = {node.id for node in nodes}
    # Shared weights are one Parameter, which is frozen for all its users or for none.
    for _ in range(2):
        for pair in draft.ties.items():
            users = {key.partition(":")[0] for key in pair}
            ids |= users if ids & users else set()
    draft.frozen = {key for key in draft.frozen if key.partition(":")[0] not in ids}
    draft.frozen |= ids if frozen else set()


def share(draft: Draft, info: NodeInfo, owner: NodeInfo | None) -> None:
    mine = _holders(info)
    ids = {node.id for node in mine}
    draft.ties = {key: to for key, to in draft.ties.items() if key.partition(":")[0] not in ids}
    if owner is None:
        return
    theirs = _holders(owner)
    if [node.type for node in mine] != [node.type for node in theirs]:
        raise InvalidValueError(f"{info} cannot use the weights of {owner}, which is not its like.")
    if not any(node.slots or node.resolved is None for node in mine):
        raise InvalidValueError(f"{info} has no weights to share.")
    for node, other in zip(mine, theirs, strict=True):
        first_owner = draft.ties.get(other.id, other.id)
        if first_owner == node.id:
            raise InvalidValueError(f"{owner} already uses the weights of {info}.")
        if node.slots or node.resolved is None:
            draft.ties = {k: first_owner if to == node.id else to for k, to in draft.ties.items()}
            draft.ties[node.id] = first_owner
            draft.frozen = {key for key in draft.frozen if key.partition(":")[0] != node.id}
            draft.frozen |= {node.id} if other.frozen else set()
