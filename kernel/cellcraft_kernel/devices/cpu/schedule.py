"""Sorts calls into stages, between which the threads wait for each other.

Calls by sample that only pass each sample's own data along share a stage. A thread takes a few
samples through all of them before it turns to the next few, so the data stays in its cache and it
waits for nobody. Any other call goes in the earliest stage after the calls that it depends on.
"""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from cellcraft_kernel.compiler.layout import Buffer
from cellcraft_kernel.devices.cpu.calls import Access, Call, NumpyCall

BY_SAMPLE = sys.maxsize

Use: TypeAlias = tuple[Buffer, bool, bool]
"""A buffer, whether it is written, and whether each sample keeps to its own slab."""


class Moment(NamedTuple):
    """A round has any number of levels of whole calls, and then the level `BY_SAMPLE`."""

    round: int = 0
    level: int = 0

    @property
    def next(self) -> "Moment":
        if self.level == BY_SAMPLE:
            return Moment(self.round + 1, 0)
        return Moment(self.round, self.level + 1)


@dataclass(eq=False)
class Stage:
    samples: int = 0
    calls: list[Call] = field(default_factory=list)
    numpy_call: NumpyCall | None = None

    @property
    def accesses(self) -> list[Access]:
        calls = [self.numpy_call] if self.numpy_call else self.calls
        return [access for call in calls for access in call.accesses]

    def taken_apart(self) -> list["Stage"]:
        """A stage for each of its calls."""
        return [Stage(self.samples, [call]) for call in self.calls] or [self]

    @property
    def is_serial(self) -> bool:
        return not self.samples and all(call.work.grain >= call.work.items for call in self.calls)


def keeps_to_sample(access: Access, samples: int) -> bool:
    """Whether each sample touches only its own slab of the buffer."""
    if access.step * samples != access.view.buffer.size:
        return False
    return access.view.extent[1] - (samples - 1) * access.step < access.step


class Schedule:
    def __init__(self) -> None:
        self._stages: dict[Moment, Stage] = {}
        self._fence = self._latest = Moment()
        self._latest_by_sample = 0
        self._levels: dict[int, int] = defaultdict(int)
        self._earliest: dict[Use, Moment] = {}
        self._postponed: dict[Buffer, list[tuple[Use, Moment]]] = {}

    @property
    def stages(self) -> list[Stage]:
        return [self._stages[moment] for moment in sorted(self._stages)]

    def add(self, call: Call) -> None:
        samples = call.work.items if call.work.by_sample else 0
        uses = [
            (each.view.buffer, each.writes, samples > 0 and keeps_to_sample(each, samples))
            for each in call.accesses
        ]
        moment = max([self._fence, *[self._earliest.get(use, self._fence) for use in uses]])
        # Calls of one kind keep their order, so that nothing is made long before it is needed.
        if samples:
            self._latest_by_sample = max(self._latest_by_sample, moment.round)
            moment = Moment(self._latest_by_sample, BY_SAMPLE)
        else:
            self._levels[moment.round] = max(self._levels[moment.round], moment.level)
            moment = Moment(moment.round, self._levels[moment.round])
        self._stages.setdefault(moment, Stage(samples)).calls.append(call)
        self._latest = max(self._latest, moment.next)
        for use in uses:
            if use[0] in self._postponed:
                self._postponed[use[0]].append((use, moment))
            else:
                self._remember(use, moment)

    def _remember(self, use: Use, moment: Moment) -> None:
        (buffer, writes, is_own), after = use, moment.next
        for other_writes in (True, False) if writes else (True,):
            for other_is_own in (True, False):
                key = buffer, other_writes, other_is_own
                bound = moment if is_own and other_is_own else after
                self._earliest[key] = max(self._earliest.get(key, bound), bound)

    @contextlib.contextmanager
    def disjoint_writes(self, buffer: Buffer) -> Iterator[None]:
        """The calls made inside write different parts of `buffer`, so none waits for another."""
        self._postponed[buffer] = []
        yield
        for use, moment in self._postponed.pop(buffer):
            self._remember(use, moment)

    def add_numpy_call(self, call: NumpyCall) -> None:
        self._stages[self._latest] = Stage(numpy_call=call)
        self._latest = self._latest.next
        self.fence()

    def fence(self) -> None:
        """Let no later call start before all the earlier ones have ended."""
        self._fence = self._latest
