"""How a design trains: the settings, their defaults for the data at hand, and what they build."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cellcraft import nn
from cellcraft.catalogue import Attribute, suggestion
from cellcraft.catalogue.kinds import Choice, Integer
from cellcraft.codegen import recipe
from cellcraft.design.editor import DesignEditor
from cellcraft.train import OneHot
from cellcraft.training.fitting import terminals
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.runtime.context import DEVICES
from cellcraft_kernel.training.schedules import ConstantLR, Schedule

DRAWN = "drawn"
LOSS_OUTPUT = "loss"
WANTED_STEPS, MOST_DEFAULT_EPOCHS = 1500, 100

LOSSES: dict[str, Callable[[], nn.Cell]] = {name: getattr(nn, name) for name in recipe.LOSSES}
LOSSES["SoftmaxCrossEntropyWithLogits"] = partial(nn.SoftmaxCrossEntropyWithLogits, True, "mean")
OPTIMIZERS: dict[str, Callable[..., nn.Optimizer]] = {
    "Adam": nn.Adam,
    "Momentum": partial(nn.Momentum, momentum=0.9),
    "SGD": nn.SGD,
}
RATES = {"Momentum": 0.01, "SGD": 0.05}
SCHEDULES: dict[str, Callable[[float, int], Schedule]] = {
    "constant": lambda rate, _: ConstantLR(rate),
    "cosine": lambda rate, steps: nn.CosineDecayLR(0.0, rate, steps),
    "linear": lambda rate, steps: nn.PolynomialDecayLR(rate, 0.0, steps, 1.0),
    "stairs": lambda rate, steps: nn.ExponentialDecayLR(rate, 0.1, math.ceil(steps / 3), True),
    "warmup": lambda rate, steps: nn.WarmUpLR(rate, math.ceil(steps / 10)),
}
"""Each from the learning rate and the run's number of steps."""

_LOSS_HELP = f'What training makes small. "{DRAWN}" is the Output named {LOSS_OUTPUT}.'
_DEVICES = [name if len(name) <= 4 else name.title() for name in DEVICES]
SETTINGS = {
    attribute.name: attribute
    for attribute in (
        replace(recipe.SETTINGS["loss"], kind=Choice(*LOSSES, DRAWN), help=_LOSS_HELP),
        *(recipe.SETTINGS[name] for name in ("optimizer", "learning_rate", "batch_size")),
        replace(recipe.SETTINGS["epochs"], kind=Integer(1, 10**6)),
        Attribute(
            Choice(*SCHEDULES), "How the learning rate changes.", "constant", name="schedule"
        ),
        Attribute(
            Choice("labels", "inputs"),
            "What the network is to give. An autoencoder gives its inputs.",
            "labels",
            name="target",
        ),
        Attribute(
            Integer(0), "Decides the shuffling, dropout, and Reset's weights.", 0, name="seed"
        ),
        Attribute(
            Choice(*_DEVICES), "Where it runs. Reference is plain NumPy.", "CPU", name="device"
        ),
    )
}


def check_names(given: Mapping[str, Any]) -> None:
    for name in given.keys() - SETTINGS.keys():
        raise InvalidValueError(f"There is no setting {name!r:.60}.{suggestion(name, SETTINGS)}")


def has_classes(data: Dataset) -> bool:
    return data.labels is not None and data.labels.dtype.kind in "iu"


@dataclass(frozen=True)
class Settings:
    loss: str
    optimizer: str
    learning_rate: float
    batch_size: int
    epochs: int
    schedule: str
    target: str
    seed: int
    device: str

    @classmethod
    def of(cls, design: DesignEditor, data: Dataset, given: Mapping[str, Any]) -> "Settings":
        """The settings in force: those given, then the design's, then what suits the data."""
        chosen = {
            name: SETTINGS[name].parse(value, design.name)
            for name, value in {**design.settings, **given}.items()
            if name in SETTINGS
        }
        sample, outputs = data.columns[0].shape[1:], design.outputs
        mirrors = [desc and desc.shape[1:] for desc in outputs.values()] == [sample]
        is_autoencoder = mirrors and len(sample) > 1 and len(design.parameters) > 2
        if data.labels is None or (is_autoencoder and data.labels.ndim == 1):
            chosen.setdefault("target", "inputs")
        if LOSS_OUTPUT in [info.node.name for info in terminals(design, "output")]:
            chosen.setdefault("loss", DRAWN)
        if chosen.get("target") == "inputs" or not has_classes(data):
            chosen.setdefault("loss", "MSELoss")
        if chosen.get("optimizer") in RATES:
            chosen.setdefault("learning_rate", RATES[chosen["optimizer"]])
        values = {name: attribute.default for name, attribute in SETTINGS.items()} | chosen
        if "epochs" not in chosen:
            needed = math.ceil(
                WANTED_STEPS / (data.batch(values["batch_size"]).get_dataset_size() or 1)
            )
            values["epochs"] = min(max(needed, values["epochs"]), MOST_DEFAULT_EPOCHS)
        return cls(**values)

    @property
    def takes_classes(self) -> bool:
        return recipe.Recipe(self.loss, self.optimizer, 0, 0, 0).takes_classes

    def prepare(self, data: Dataset, inputs: int) -> Dataset:
        """The data in batches, with the columns that the network and the loss take."""
        if self.loss == DRAWN:
            if inputs == len(data.columns) - 1:
                data = data.without_labels()
        elif self.target == "inputs":
            data = data.reconstruction()
        return data.batch(self.batch_size)

    def needs_one_hot(self, data: Dataset) -> bool:
        return has_classes(data) and not self.takes_classes

    def loss_fn(self, data: Dataset) -> nn.Cell | None:
        if self.loss == DRAWN:
            return None
        return OneHot(LOSSES[self.loss]()) if self.needs_one_hot(data) else LOSSES[self.loss]()

    def rate(self, data: Dataset) -> Schedule:
        return SCHEDULES[self.schedule](self.learning_rate, self.epochs * data.get_dataset_size())

    def code(self, data: Dataset, validates: bool) -> str:
        """Python that trains `design` on `train` and `test` alike. `data` is prepared."""
        schedule, parts = self.rate(data), ["train", "test"][: 1 + validates]
        rate = repr(self.learning_rate) if self.schedule == "constant" else f"nn.{schedule!r}"
        lines = [
            "weights = design.cell.trainable_params()",
            f"optimizer = {recipe.OPTIMIZERS[self.optimizer][0].format(rate=rate)}",
        ]
        options = f"seed={self.seed}"
        options += f', context=cc.Context("{self.device}")' * (self.device != "CPU")
        if self.loss == DRAWN:
            lines.append(f"model = cc.Model(design, None, optimizer, {options})")
            lines.append(f'model.set_loss_name("{LOSS_OUTPUT}")')
            parts = [
                p if data.labels is not None else f"cc.data.Dataset({p}.inputs)" for p in parts
            ]
        else:
            loss = recipe.LOSSES[self.loss][0]
            loss = f"cc.train.OneHot({loss})" if self.needs_one_hot(data) else loss
            lines.append(f"model = cc.Model(design, {loss}, optimizer, {options})")
            parts = [
                f"{part}.reconstruction()" if self.target == "inputs" else part for part in parts
            ]
        lines.append(f"model.fit({self.epochs}, {', '.join(parts)}, batch_size={self.batch_size})")
        return "\n".join(lines)
