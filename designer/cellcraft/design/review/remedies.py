"""Findings, and the edits that are proposed for them. Each edit makes its own label."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.edits import attributes, placing, wiring
from cellcraft.design.edits.draft import Draft
from cellcraft.design.edits.placing import Where


@dataclass(frozen=True)
class Remedy:
    """An edit that may help. It becomes a Fix once it has worked on a copy of the design."""

    label: str
    edit: Callable[[Draft], object]
    nodes: tuple[NodeInfo, ...] = ()
    """All that the edit refers to, and first the one at which it acts."""
    is_harmless: bool = False
    """Whether the instances of a block that do not have the problem compute the same with it."""

    def then(self, other: Remedy) -> Remedy:
        """Both edits, one after the other."""
        label = f"{self.label}, then {other.label[0].lower()}{other.label[1:]}"
        nodes = (*self.nodes, *other.nodes)
        return Remedy(label, lambda draft: (self.edit(draft), other.edit(draft)), nodes)


@dataclass(frozen=True)
class Finding:
    """A problem whose remedies have not been tried. Without a node it is the whole design's."""

    node: NodeInfo | None
    message: str
    remedies: Callable[[], Iterable[Remedy]] = tuple
    is_error: bool = False

    @property
    def node_id(self) -> str:
        return self.node.id if self.node else ""


def name_of(info: NodeInfo) -> str:
    return info.address or info.type


def setting(info: NodeInfo, /, **values: Any) -> Remedy:
    def written(value: Any) -> str:
        return json.dumps(value) if isinstance(value, str) else str(value)

    changes = " and ".join(f"{name} to {written(value)}" for name, value in values.items())
    return Remedy(
        f"Set {name_of(info)}'s {changes}",
        lambda draft: attributes.set_values(draft, draft.find(info), values),
        (info,),
    )


def dropping(label: str, info: NodeInfo, attribute: str) -> Remedy:
    """Take off an attribute that can only be wrong or needless, such as a size that can follow."""
    return Remedy(
        label,
        lambda draft: attributes.drop(draft, draft.find(info), (attribute,)),
        (info,),
        is_harmless=True,
    )


def inserting(
    type: str,
    before: NodeInfo,
    port: str | None = None,
    position: int | None = None,
    label: str = "",
    **values: Any,
) -> Remedy:
    """Put a new node on a wire that enters `before`."""
    where = Where(before=before.id, port=port, position=position)
    return Remedy(
        label or f"Insert a {type} before {name_of(before)}",
        lambda draft: placing.add(draft, type, None, where, values),
        (before,),
    )


def removing(info: NodeInfo) -> Remedy:
    return Remedy(f"Remove {name_of(info)}", lambda d: placing.remove(d, d.find(info)), (info,))


def connecting(source: NodeInfo, target: NodeInfo, port: str, label: str = "") -> Remedy:
    return Remedy(
        label or f"Connect {source.address} to {name_of(target)}",
        lambda draft: wiring.connect(draft, source, target, port, 0, None),
        (target, source),
    )


def adding_output(after: NodeInfo) -> Remedy:
    def edit(draft: Draft) -> None:
        added = placing.add(draft, "Output", None, Where(loose=True), {})
        wiring.connect(draft, after, added.id, None, 0, None)

    return Remedy(f"Add an Output after {name_of(after)}", edit, (after,))
