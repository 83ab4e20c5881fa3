"""How a design trains: the settings, their defaults for the data at hand, and what they build."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cellcraft import nn
from cellcraft.catalogue import Attribute, suggestion
from cellcraft.catalogue.kinds import Choice, Integer
from cellcraft.codegen import recipe
from cellcraft.design.editor import DesignEditor
from cellcraft.ops.parameter import Parameter
from cellcraft.train import OneHot
from cellcraft.training.fitting import terminals
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.tasks import CLASSIFY, RECONSTRUCT, task_of
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.runtime.context import DEVICES, PRECISIONS
from cellcraft_kernel.training.schedules import ConstantLR

DRAWN = "drawn"
LOSS_OUTPUT = "loss"
WANTED_STEPS, MOST_DEFAULT_EPOCHS = 1500, 100
FOR_TEXTS = 100, 3
"""The least steps and epochs for labelled texts, which a network soon learns by heart."""
TESTS, STEPS_PER_TEST_BATCH = 10, 4
"""The most tests within epochs. A test's batch costs a third of a step, so they add a twelfth."""
LARGE, RATE_OF_LARGE = 30_000_000, 1e-4
"""Adam at its usual rate would undo what a network knows, where this many weights learn."""

LOSSES: dict[str, Callable[..., nn.Cell]] = {
    name: partial(getattr(nn, name), **arguments) for name, arguments in recipe.LOSSES.items()
}

_LOSS_HELP = f'What training makes small. "{DRAWN}" is the Output named {LOSS_OUTPUT}.'
_DEVICES = [name if len(name) <= 4 else name.title() for name in DEVICES]
SETTINGS = recipe.SETTINGS | {
    attribute.name: attribute
    for attribute in (
        replace(recipe.SETTINGS["loss"], kind=Choice(*LOSSES, DRAWN), help=_LOSS_HELP),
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
        Attribute(Choice(*PRECISIONS), "What the CPU multiplies in.", "float32", name="precision"),
    )
}
OF_THE_MACHINE = ("device", "precision")
"""What suits one machine need not suit the next, so a run does not leave these in its design."""


def check_names(given: Mapping[str, Any]) -> None:
    for name in given.keys() - SETTINGS.keys():
        raise InvalidValueError(f"There is no setting {name!r:.60}.{suggestion(name, SETTINGS)}")


def usual_rate(optimizer: str) -> float:
    return float(recipe.with_defaults({"optimizer": optimizer}, None)["learning_rate"])


def overriding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """These settings, made to hold over earlier ones: a number of epochs ends a budget in steps."""
    return ({"steps": 0} if "epochs" in settings else {}) | dict(settings)


@dataclass(frozen=True)
class Settings(recipe.Recipe):
    target: str
    seed: int
    device: str
    precision: str

    @classmethod
    def in_force(cls, design: DesignEditor, data: Dataset, given: Mapping[str, Any]) -> "Settings":
        """The settings that were given, then the design's, then what suits the data."""
        chosen = {
            name: SETTINGS[name].parse(value, design.name)
            for name, value in {**design.settings, **overriding(given)}.items()
            if name in SETTINGS
        }
        task = task_of(data)
        if data.labels is None or (task is CLASSIFY and _is_autoencoder(design, data)):
            chosen.setdefault("target", "inputs")
        if LOSS_OUTPUT in [info.node.name for info in terminals(design, "output")]:
            chosen.setdefault("loss", DRAWN)
        values = {name: attribute.default for name, attribute in SETTINGS.items()}
        if chosen.get("optimizer", "Adam").startswith("Adam") and _is_large(design):
            chosen.setdefault("learning_rate", RATE_OF_LARGE)
        if has_texts := data.texts is not None:
            chosen.setdefault("schedule", "linear")
        task = RECONSTRUCT if chosen.get("target") == "inputs" else task
        values |= recipe.with_defaults(chosen, task)
        batches = data.batch(values["batch_size"]).get_dataset_size() or 1
        updates = batches / values["accumulation"]
        if values["steps"] and "steps" not in chosen:
            values["steps"] = min(values["steps"], math.ceil(MOST_DEFAULT_EPOCHS * updates))
        if values["steps"]:
            values["epochs"] = -(-values["steps"] * values["accumulation"] // batches)
        elif "epochs" not in chosen:
            steps, epochs = FOR_TEXTS if has_texts else (WANTED_STEPS, values["epochs"])
            values["epochs"] = min(max(math.ceil(steps / batches), epochs), MOST_DEFAULT_EPOCHS)
        if "warmup_steps" not in chosen:
            tenth = int(values["steps"] or values["epochs"] * updates) // 10
            values["warmup_steps"] = min(values["warmup_steps"], tenth)
        return cls(**values)

    @property
    def budget(self) -> int | None:
        """The batches of a run that is measured in steps."""
        return self.steps * self.accumulation or None

    def updates(self, data: Dataset) -> int:
        """How many a whole run on prepared data makes."""
        return self.steps or max(self.epochs * data.get_dataset_size() // self.accumulation, 1)

    def steps_between_tests(self, train: Dataset, test: Dataset | None) -> int | None:
        """Where a budget in steps lasts only a few epochs, tests also come within them."""
        if not (test and self.budget):
            return None
        steps = max(self.budget // TESTS, STEPS_PER_TEST_BATCH * test.get_dataset_size())
        return steps if steps < train.get_dataset_size() else None

    def prepare(self, data: Dataset, inputs: int) -> Dataset:
        """The data in batches, with the columns that the network and the loss take."""
        if self.loss == DRAWN:
            if inputs == len(data.columns) - 1:
                data = data.without_labels()
        elif self.target == "inputs":
            data = data.reconstruction()
        return data.batch(self.batch_size)

    def needs_one_hot(self, data: Dataset) -> bool:
        return task_of(data).has_classes and not self.takes_classes

    def _loss_options(self, data: Dataset) -> dict[str, Any]:
        axis = task_of(data).class_axis
        return {"axis": axis} if self.loss == "CrossEntropyLoss" and axis not in (1, None) else {}

    def loss_fn(self, data: Dataset) -> nn.Cell | None:
        if self.loss == DRAWN:
            return None
        loss = LOSSES[self.loss](**self._loss_options(data))
        return OneHot(loss) if self.needs_one_hot(data) else loss

    def _optimizer_options(self) -> dict[str, float]:
        options = {"momentum": 0.9} if self.optimizer == "Momentum" else {}
        for name in (*(recipe.BETAS if self.has_betas else ()), "clip_norm"):
            if getattr(self, name) != SETTINGS[name].default:
                options[name] = getattr(self, name)
        return options

    def optimizer_for(self, weights: Sequence[Parameter], data: Dataset) -> nn.Optimizer:
        groups = [
            {"params": [w for w in weights if w.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [w for w in weights if w.ndim <= 1]},
        ]
        kind: Callable[..., nn.Optimizer] = getattr(nn, self.optimizer)
        rate, options = self.rate(self.updates(data)), self._optimizer_options()
        return kind(groups if self.weight_decay else weights, rate, **options)

    def code(self, data: Dataset, test: Dataset | None) -> str:
        """Python that trains `design` on `train` and `test` alike, which come here prepared."""
        parts, options = ["train", "test"][: 1 + bool(test)], f"seed={self.seed}"
        context = [f'"{self.device}"'] * (self.device != "CPU")
        context += [f'precision="{self.precision}"'] * (self.precision != "float32")
        options += f", context=cc.Context({', '.join(context)})" * bool(context)
        lines = self._optimizer_code(data)
        if self.loss == DRAWN:
            lines.append(f"model = cc.Model(design, None, optimizer, {options})")
            lines.append(f'model.set_loss_name("{LOSS_OUTPUT}")')
            parts = [
                p if data.labels is not None else f"cc.data.Dataset({p}.inputs)" for p in parts
            ]
        else:
            arguments = _keywords(recipe.LOSSES[self.loss] | self._loss_options(data))
            loss = f"nn.{self.loss}({', '.join(arguments)})"
            loss = f"cc.train.OneHot({loss})" if self.needs_one_hot(data) else loss
            lines.append(f"model = cc.Model(design, {loss}, optimizer, {options})")
            parts = [
                f"{part}.reconstruction()" if self.target == "inputs" else part for part in parts
            ]
        if self.accumulation > 1:
            lines.append(f"model.setup_virtual_batch({self.accumulation})")
        parts.append(f"batch_size={self.batch_size}")
        parts += [f"max_steps={self.budget}"] * bool(self.budget)
        if self.keep == "best" and test:
            every = self.steps_between_tests(data, test)
            best = [f"{parts.pop(1)}.batch({self.batch_size})", *[f"every={every}"] * bool(every)]
            lines.append(f"best = cc.train.KeepBest({', '.join(best)})")
            parts.append("callbacks=best")
        lines.append(f"model.fit({self.epochs}, {', '.join(parts)})")
        return "\n".join(lines)

    def _optimizer_code(self, data: Dataset) -> list[str]:
        lines, rate = ["weights = design.cell.trainable_params()"], self.rate(self.updates(data))
        if self.weight_decay:
            lines += [
                "weights = [  # Norms and biases do not decay.",
                '    {"params": [w for w in weights if w.ndim > 1], '
                f'"weight_decay": {self.weight_decay}}},',
                '    {"params": [w for w in weights if w.ndim <= 1]},',
                "]",
            ]
        is_constant = isinstance(rate, ConstantLR)
        lines += [f"rate = nn.{rate!r}"] * (not is_constant)
        arguments = [repr(self.learning_rate) if is_constant else "rate"]
        arguments += _keywords(self._optimizer_options())
        return [*lines, f"optimizer = nn.{self.optimizer}(weights, {', '.join(arguments)})"]


def _keywords(options: Mapping[str, Any]) -> list[str]:
    return [f"{name}={value!r}" for name, value in options.items()]


def _is_autoencoder(design: DesignEditor, data: Dataset) -> bool:
    sample = data.columns[0].shape[1:]
    mirrors = [desc and desc.shape[1:] for desc in design.outputs.values()] == [sample]
    return mirrors and len(sample) > 1 and len(design.parameters) > 2


def _is_large(design: DesignEditor) -> bool:
    learning = (each for each in design.parameters.values() if each.requires_grad)
    return sum(math.prod(each.shape) for each in learning) >= LARGE
