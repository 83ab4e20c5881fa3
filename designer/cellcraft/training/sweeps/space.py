"""What a sweep varies, and the design that one choice of values gives."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from cellcraft.api.design import Design
from cellcraft.catalogue import suggestion
from cellcraft.cluster.connection import require
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.literals import check_literal
from cellcraft.training.settings import SETTINGS
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, LimitError

REPEAT = "repeat"
MAX_CHOICES = 10_000
LOGARITHMIC_FROM = 20
"""An interval whose ends differ by this factor is searched on a logarithmic scale."""

Point = dict[str, Any]
"""Optuna's form of a variant: a position in each list, and a number in each interval."""


class Space:
    def __init__(self, design: Design, given: Mapping[str, Any]) -> None:
        if not isinstance(given, Mapping) or not given:
            raise InvalidTypeError(
                f'A space is a dict such as {{"conv1.out_channels": [8, 16]}}, not {given!r:.60}.'
            )
        self._targets = {key: _target(design, key) for key in given}
        self.choices: dict[str, Sequence[Any]] = {}
        self.intervals: dict[str, tuple[float, float]] = {}
        for key, values in given.items():
            match values:
                case tuple((Real() as low, Real() as high)) if float in map(type, values):
                    self.intervals[key] = _interval(key, float(low), float(high))
                case list() | range() if values:
                    self.choices[key] = _choices(key, values)
                case _:
                    raise InvalidTypeError(
                        f"For {key}, give a list or a range of values, or an interval of two "
                        f"floats such as (1e-4, 1e-1), and not {values!r:.60}."
                    )

    @property
    def size(self) -> float:
        return math.inf if self.intervals else math.prod(map(len, self.choices.values()))

    def distributions(self) -> dict[str, Any]:
        kinds = require("optuna").distributions
        made = {
            # Numbers keep their order, from which the sampler can learn.
            key: kinds.IntDistribution(0, len(values) - 1)
            if all(isinstance(value, Real) for value in values)
            else kinds.CategoricalDistribution(range(len(values)))
            for key, values in self.choices.items()
        }
        for key, (low, high) in self.intervals.items():
            made[key] = kinds.FloatDistribution(low, high, log=0 < low * LOGARITHMIC_FROM <= high)
        return made

    def values_at(self, point: Point) -> dict[str, Any]:
        return {
            key: self.choices[key][point[key]] if key in self.choices else point[key]
            for key in self._targets
        }

    def samples(self, count: int) -> Iterator[dict[str, Any]]:
        """Up to `count` variants that differ in the network or the loss, with intervals' ends."""
        values = {**self.choices, **self.intervals}
        counted = {key for key, node in self._targets.items() if node or key in ("loss", "target")}
        lists = [each if key in counted else each[:1] for key, each in values.items()]
        if math.prod(map(len, lists)) <= count:
            picks: Iterable[Sequence[Any]] = itertools.product(*lists)
        else:
            choose = random.Random(0).choice
            picks = ([choose(each) for each in lists] for _ in range(count))
        return (dict(zip(values, pick, strict=True)) for pick in picks)

    def apply(self, design: Design, values: Mapping[str, Any]) -> dict[str, Any]:
        """Edit `design`, and return the training settings among the values."""
        nodes = {key: node for key, node in self._targets.items() if node}
        # Repeating comes last, so that the copies have the attributes too.
        for key in sorted(nodes, key=lambda key: key.endswith(f".{REPEAT}")):
            name = key.rpartition(".")[2]
            if name == REPEAT:
                _repeat(design, design.node(nodes[key]), values[key])
            else:
                design.set(nodes[key], **{name: values[key]})
        return {key: value for key, value in values.items() if key not in nodes}


def _target(design: Design, key: object) -> str | None:
    """The id of the node that a key is about, or None for a training setting."""
    address, _, name = str(key).rpartition(".")
    if not address and name in SETTINGS:
        return None
    if not address:
        raise InvalidValueError(
            f'{key!r:.60} is neither a training setting nor of the form "node.attribute".'
            f"{suggestion(key, SETTINGS)}"
        )
    node = design.node(address)
    if name != REPEAT and name not in node.node_type.attributes:
        known = [*node.node_type.attributes, REPEAT]
        raise InvalidValueError(f"{node} has no attribute {name!r}.{suggestion(name, known)}")
    return node.id


def _interval(key: str, low: float, high: float) -> tuple[float, float]:
    if not (math.isfinite(high - low) and low < high):
        raise InvalidValueError(f"The interval for {key} must go upward, not from {low} to {high}.")
    return low, high


def _choices(key: str, values: Sequence[Any]) -> list[Any]:
    if values[MAX_CHOICES:]:
        raise LimitError(f"{key} has over {MAX_CHOICES:,} values. Use fewer, or an interval.")
    plain = [
        check_literal(value.item() if hasattr(value, "item") else value, key) for value in values
    ]
    return list({repr(value): value for value in plain}.values())


def _repeat(design: Design, node: NodeInfo, count: Any) -> None:
    """A container gets `count` members, by losing or repeating its last. A Cell comes so often."""
    if type(count) is not int or count < 1:
        raise InvalidValueError(f"{node.address} can be repeated 1 or more times, not {count!r}.")
    members = node.children if node.kind in ("list", "sequential") else []
    design.remove(*(member.id for member in members[count:]))
    if count > max(len(members), 1):
        design.repeat((members or [node])[-1].id, count - max(len(members), 1) + 1)
