"""Learning rates as functions of the number of updates made so far, with MindSpore's formulas."""

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, SupportsInt, TypeAlias, dataclass_transform

from cellcraft_kernel.arguments import check_count, check_number, look_up
from cellcraft_kernel.errors import InvalidValueError

Rate: TypeAlias = Callable[[int], float]

SCHEDULES: dict[str, type["Schedule"]] = {}


@dataclass_transform(frozen_default=True)
class Schedule:
    """A rate that a model file can hold: its class's name and its fields say everything."""

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)
        SCHEDULES[cls.__name__] = cls

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if check := {int: check_count, float: check_number}.get(field.type):  # type: ignore[arg-type]
                object.__setattr__(self, field.name, check(field.name, getattr(self, field.name)))

    def __call__(self, global_step: SupportsInt) -> float:
        return self.at(int(global_step))

    def at(self, step: int) -> float:
        raise NotImplementedError


class ConstantLR(Schedule):
    learning_rate: float

    def at(self, step: int) -> float:
        return self.learning_rate


class ListedLR(Schedule):
    """A rate for each step. After the list's end its last rate stays."""

    rates: tuple[float, ...]

    def __post_init__(self) -> None:
        if not self.rates:
            raise InvalidValueError("A list of learning rates must not be empty.")
        for rate in self.rates:
            check_number("Each learning rate", rate)

    def at(self, step: int) -> float:
        return self.rates[min(step, len(self.rates) - 1)]


class ExponentialDecayLR(Schedule):
    """The rate is multiplied by `decay_rate` every `decay_steps`: smoothly, or in stairs."""

    learning_rate: float
    decay_rate: float
    decay_steps: int
    is_stair: bool = False

    def at(self, step: int) -> float:
        return self.learning_rate * math.pow(self.decay_rate, self._periods(step))

    def _periods(self, step: int) -> float:
        return step // self.decay_steps if self.is_stair else step / self.decay_steps


class InverseDecayLR(ExponentialDecayLR):
    """`learning_rate / (1 + decay_rate * step / decay_steps)`."""

    def at(self, step: int) -> float:
        return self.learning_rate / (1 + self.decay_rate * self._periods(step))


class NaturalExpDecayLR(ExponentialDecayLR):
    """`learning_rate * exp(-decay_rate * step)`. `decay_steps` is only the width of a stair."""

    def at(self, step: int) -> float:
        elapsed = self._periods(step) * self.decay_steps
        return self.learning_rate * math.exp(-self.decay_rate * elapsed)


class CosineDecayLR(Schedule):
    """Half a cosine, from `max_lr` down to `min_lr`."""

    min_lr: float
    max_lr: float
    decay_steps: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_lr >= self.max_lr:
            raise InvalidValueError(f"min_lr ({self.min_lr}) must be below max_lr ({self.max_lr}).")

    def at(self, step: int) -> float:
        height = (1 + math.cos(math.pi * min(step / self.decay_steps, 1))) / 2
        return self.min_lr + (self.max_lr - self.min_lr) * height


class PolynomialDecayLR(Schedule):
    """A rate that falls to its end value along a power curve.

    With `update_decay_steps`, the end moves on by `decay_steps` each time it is reached.
    """

    learning_rate: float
    end_learning_rate: float
    decay_steps: int
    power: float
    update_decay_steps: bool = False

    def at(self, step: int) -> float:
        periods = max(math.ceil(step / self.decay_steps), 1) if self.update_decay_steps else 1
        height = math.pow(1 - min(step / (periods * self.decay_steps), 1), self.power)
        return self.end_learning_rate + (self.learning_rate - self.end_learning_rate) * height


class WarmUpLR(Schedule):
    """A straight line from 0 up to `learning_rate`."""

    learning_rate: float
    warmup_steps: int

    def at(self, step: int) -> float:
        return self.learning_rate * min(step / self.warmup_steps, 1)


DECAYS: dict[str, Callable[[float], float]] = {
    "constant": lambda _: 1.0,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "linear": lambda done: 1 - done,
    "stairs": lambda done: math.pow(0.1, min(int(3 * done), 2)),
}
"""For the share of the decay that is done, how much of the way down to the final rate is left."""


class WarmUpDecayLR(Schedule):
    """A straight line from 0 up to `learning_rate`, and from there a decay until `total_steps`."""

    learning_rate: float
    total_steps: int
    warmup_steps: int = 0
    final_learning_rate: float = 0.0
    decay: str = "cosine"

    def __post_init__(self) -> None:
        check_count("total_steps", self.total_steps)
        check_count("warmup_steps", self.warmup_steps, 0)
        check_number("learning_rate", self.learning_rate)
        check_number("final_learning_rate", self.final_learning_rate)
        look_up(DECAYS, self.decay, "decay")

    def at(self, step: int) -> float:
        if step < self.warmup_steps:
            return self.learning_rate * step / self.warmup_steps
        done = min((step - self.warmup_steps) / max(self.total_steps - self.warmup_steps, 1), 1)
        left = DECAYS[self.decay](done)
        return left * self.learning_rate + (1 - left) * self.final_learning_rate
