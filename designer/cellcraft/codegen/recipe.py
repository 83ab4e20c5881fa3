"""The training settings of a design, checked, since they end up in code."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Integer, Number
from cellcraft_kernel.data.tasks import Task
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.training.schedules import DECAYS, ConstantLR, Schedule, WarmUpDecayLR

LOSSES: dict[str, dict[str, Any]] = {
    "SoftmaxCrossEntropyWithLogits": {"sparse": True, "reduction": "mean"},
    **{
        name: {}
        for name in ("CrossEntropyLoss", "NLLLoss", "MSELoss", "L1Loss", "BCEWithLogitsLoss")
    },
}
"""The losses that can be chosen, each with the arguments that it gets."""
OPTIMIZERS = ("Adam", "AdamW", "Momentum", "SGD")
OF_OPTIMIZERS: dict[str, dict[str, Any]] = {
    "AdamW": {"weight_decay": 0.1},
    "Momentum": {"learning_rate": 0.01},
    "SGD": {"learning_rate": 0.05},
}
"""The defaults that go with an optimizer."""
BETAS = ("beta1", "beta2")
_BETA = Number(0, 0.999999)


def _setting(name: str, kind: Any, default: Any, help: str, common: bool = False) -> Attribute:
    return Attribute(kind, help, default, name=name, common=common)


SETTINGS = {
    attribute.name: attribute
    for attribute in (
        _setting("loss", Choice(*LOSSES), "CrossEntropyLoss", "What training makes small.", True),
        _setting("optimizer", Choice(*OPTIMIZERS), "Adam", "How the weights are updated.", True),
        _setting("learning_rate", Number(0), 0.002, "The size of each update.", True),
        _setting("batch_size", Integer(1), 32, "The samples in each step.", True),
        _setting("epochs", Integer(1, 10**6), 5, "The passes over the data.", True),
        _setting("steps", Integer(0, 10**9), 0, "The updates to make. 0 goes by epochs.", True),
        _setting("schedule", Choice(*DECAYS, "warmup"), "constant", "How the rate changes."),
        _setting("warmup_steps", Integer(0), 0, "The updates over which the rate rises from 0."),
        _setting("final_learning_rate", Number(0), 0.0, "The rate that the schedule falls to."),
        _setting("weight_decay", Number(0), 0.0, "Shrinks the weights, but not norms or biases."),
        _setting("clip_norm", Number(0), 0.0, "The longest gradient of all weights. 0 is any."),
        _setting("beta1", _BETA, 0.9, "How long Adam remembers the gradients."),
        _setting("beta2", _BETA, 0.999, "How long Adam remembers their squares."),
        _setting("accumulation", Integer(1, 10**6), 1, "The batches that make one update."),
        _setting("keep", Choice("last", "best"), "last", "best keeps the lowest test loss."),
    )
}


@dataclass(frozen=True)
class Recipe:
    """The settings that decide what a run computes. `SETTINGS` says what each means."""

    loss: str
    optimizer: str
    learning_rate: float
    batch_size: int
    epochs: int
    steps: int
    schedule: str
    warmup_steps: int
    final_learning_rate: float
    weight_decay: float
    clip_norm: float
    beta1: float
    beta2: float
    accumulation: int
    keep: str

    @property
    def takes_classes(self) -> bool:
        return "CrossEntropy" in self.loss or self.loss == "NLLLoss"

    @property
    def has_betas(self) -> bool:
        return self.optimizer.startswith("Adam")

    def rate(self, updates: int) -> Schedule:
        """The learning rate of a run that makes so many updates."""
        if self.schedule == "constant" and not self.warmup_steps:
            return ConstantLR(self.learning_rate)
        warmup, decay = self.warmup_steps, self.schedule
        if decay == "warmup":
            warmup, decay = warmup or -(-updates // 10), "constant"
        return WarmUpDecayLR(self.learning_rate, updates, warmup, self.final_learning_rate, decay)


def with_defaults(chosen: Mapping[str, Any], task: Task | None) -> dict[str, Any]:
    """The chosen settings, and for the others what suits the task and the optimizer."""
    values = {name: attribute.default for name, attribute in SETTINGS.items()}
    values |= {"loss": task.loss, **task.settings} if task else {}
    if "epochs" in chosen:
        values["steps"] = 0
    values |= OF_OPTIMIZERS.get(chosen.get("optimizer", values["optimizer"]), {}) | dict(chosen)
    if values["steps"] and "warmup_steps" not in chosen:
        values["warmup_steps"] = min(values["warmup_steps"], values["steps"] // 10)
    falls = values["schedule"] not in ("constant", "warmup")
    if falls and values["final_learning_rate"] > values["learning_rate"]:
        raise InvalidValueError(
            f"The final learning rate, {values['final_learning_rate']:g}, is above the learning "
            f"rate, {values['learning_rate']:g}. Lower it, or raise the learning rate."
        )
    return values
