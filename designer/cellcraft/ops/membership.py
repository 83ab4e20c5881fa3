"""How a Parameter or a Cell finds its name: by asking the Cells that hold it, up to the root.

Names are never stored, so they follow every change of the tree. Something held in several places
goes by the first, until a tree that holds it is listed; from then on it goes by that tree's name.
"""

from __future__ import annotations

import weakref
from typing import Protocol


class Holder(Protocol):
    _place: Place

    def _key_of(self, member: object) -> str | None:
        """The name under which it holds `member`, if it still does."""


class Place:
    """The holders of one member. They are referred to weakly, and checked when they are used."""

    __slots__ = ("holders", "preferred", "prefix")

    def __init__(self) -> None:
        self.holders: dict[int, weakref.ref[Holder]] = {}
        self.preferred: weakref.ref[Holder] | None = None
        self.prefix = ""
        """What the names of its members begin with, while nothing holds it."""

    def join(self, holder: Holder) -> None:
        self.holders[id(holder)] = weakref.ref(holder)

    def prefer(self, holder: Holder) -> None:
        self.preferred = weakref.ref(holder)

    def find(self, member: object) -> tuple[Holder, str] | None:
        holder = self.preferred() if self.preferred else None
        if holder is not None and (key := holder._key_of(member)) is not None:
            return holder, key
        for identity, reference in list(self.holders.items()):
            holder = reference()
            if holder is not None and (key := holder._key_of(member)) is not None:
                self.preferred = reference
                return holder, key
            self.holders.pop(identity, None)
        return None

    def path(self, member: object) -> str:
        """The member's name from the root down, which is empty if nothing holds it."""
        keys: list[str] = []
        place = self
        while found := place.find(member):
            holder, key = found
            member, place = holder, holder._place
            keys.append(key)
        return place.prefix + ".".join(reversed(keys)) if keys else ""


class Changes:
    """Counts the edits to all Cells, so that one comparison shows that a recording is current."""

    count = 0


changes = Changes()
