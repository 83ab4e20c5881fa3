"""The revisions that undo and redo move between."""

from collections import deque
from typing import NamedTuple

from cellcraft.design.document.structure import Document
from cellcraft.design.weights.pool import WeightPool

MAX_STEPS = 1000
MAX_REMEMBERED_NODES = 2_000_000
"""A very large design remembers fewer steps."""


class State(NamedTuple):
    document: Document
    pool: WeightPool
    born: int = 0
    """The revision at which it was made."""


class History:
    def __init__(self, state: State) -> None:
        self.present = state
        self.past: deque[State] = deque()
        self.future: list[State] = []

    def push(self, state: State) -> None:
        self.past.append(self.present)
        self.present, self.future = state, []
        size = sum(len(block.nodes) for block in state.document.blocks.values())
        while len(self.past) > min(MAX_STEPS, MAX_REMEMBERED_NODES // (size + 1)):
            self.past.popleft()

    def undo(self) -> bool:
        if not self.past:
            return False
        self.future.append(self.present)
        self.present = self.past.pop()
        return True

    def redo(self) -> bool:
        if not self.future:
            return False
        self.past.append(self.present)
        self.present = self.future.pop()
        return True

    @property
    def oldest(self) -> State:
        return self.past[0] if self.past else self.present
