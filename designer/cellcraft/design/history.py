"""The states that undo and redo move between.

Training is no step of history. It stays through an undo that leaves the design on weights that it
has now. One that brings other weights back brings back all values as they were at that moment,
since layers from two moments do not work together.
"""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from cellcraft.design.document.structure import Document
from cellcraft.design.weights.moments import Moment
from cellcraft.design.weights.pool import WeightPool
from cellcraft_kernel.graph import Weight

MAX_STEPS = 1000
MAX_REMEMBERED_NODES = 2_000_000
"""A very large design remembers fewer steps."""
MAX_BYTES = 2**29
"""Of weights that only undo needs. The latest step is kept whatever its size."""


Claim: TypeAlias = Callable[[], Mapping[str, set[Weight]]]
"""Settles which weights the layers of the present state have, and gives them by address."""


class State(NamedTuple):
    document: Document
    pool: WeightPool


@dataclass
class _Step:
    state: State
    moment: Moment | None = None
    """None where the next state has the same pool."""
    rewinds: bool = False
    """Whether leaving it took training back, which returning to it must give again."""
    nbytes: int = 0
    """Of its moment, beyond what the next one holds too."""


class History:
    def __init__(self, state: State) -> None:
        self.present = state
        self.past: deque[_Step] = deque()
        self.future: deque[_Step] = deque()
        self._latest = Moment()

    def push(self, state: State) -> None:
        step = self._step_before(state)
        earlier = next((each for each in reversed(self.past) if each.moment), None)
        if step.moment and earlier and earlier.moment:
            earlier.nbytes = earlier.moment.bytes_beyond(step.moment)
        self.past.append(step)
        self.present = state
        self.future.clear()
        size = sum(len(block.nodes) for block in state.document.blocks.values())
        most_steps = min(MAX_STEPS, MAX_REMEMBERED_NODES // (size + 1))
        nbytes = sum(each.nbytes for each in self.past)
        while len(self.past) > most_steps or nbytes > MAX_BYTES:
            nbytes -= self.past.popleft().nbytes

    def _step_before(self, following: State) -> _Step:
        if following.pool is self.present.pool:
            return _Step(self.present)
        self._latest = self._latest.then(self.present.pool)
        return _Step(self.present, self._latest)

    def forget(self) -> None:
        self.past, self.future, self._latest = deque(), deque(), Moment()

    def undo(self, claim: Claim) -> bool:
        return self._travel(self.past, self.future, claim)

    def redo(self, claim: Claim) -> bool:
        return self._travel(self.future, self.past, claim)

    def _travel(self, ahead: deque[_Step], behind: deque[_Step], claim: Claim) -> bool:
        if not ahead:
            return False
        claim()
        step = ahead.pop()
        behind.append(back := self._step_before(step.state))
        back.nbytes = step.nbytes
        left, pool = self.present.pool, step.state.pool
        self.present = step.state
        if step.moment is None:
            pool.changes = pool.changes.settled()
            return True
        pool.follow(left)
        layers = claim()
        if pool.in_use and pool.in_use <= left.in_use and not step.rewinds:
            pool.meaning = left.meaning
        else:
            meaning, rewound = left.meaning, step.moment.restore(pool)
            pool.changes = pool.changes.rewinding(n for n, own in layers.items() if own & rewound)
            back.rewinds = bool(rewound) or meaning != pool.meaning
        return True
