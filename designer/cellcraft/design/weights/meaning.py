"""What a network's weights were trained for: the data's Encoding, and the loss."""

from __future__ import annotations

import inspect
import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from cellcraft.nn import losses
from cellcraft.nn.cell import Cell
from cellcraft.nn.one_hot import OneHot
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.errors import CellcraftError, FileError
from cellcraft_kernel.graph import TensorDesc
from cellcraft_kernel.operators import optimizer_steps as rules
from cellcraft_kernel.training.schedules import ConstantLR, WarmUpDecayLR
from cellcraft_kernel.training.updater import Updater

PREFIX = "cellcraft."
_NONSENSE = (ValueError, TypeError, LookupError, AttributeError, RecursionError, CellcraftError)
_BUILT_IN = {name: getattr(losses, name) for name in losses.__all__ if name != "LossBase"}
OPTIMIZER_NAMES: dict[type, str] = {
    rules.DescentStep: "SGD",
    rules.MomentumStep: "Momentum",
    **dict.fromkeys((rules.AdamStep, rules.AmsgradStep), "Adam"),
    rules.AdamWStep: "AdamW",
    rules.AdamWeightDecayStep: "AdamWeightDecay",
    **dict.fromkeys((rules.RMSPropStep, rules.CenteredRMSPropStep), "RMSProp"),
    rules.AdagradStep: "Adagrad",
}


@dataclass(frozen=True)
class TrainedLoss:
    """A loss as plain values, which a file can hold."""

    name: str
    """The name of its class or function, or of the Output that is the loss."""
    arguments: Mapping[str, Any] | None = field(default_factory=dict)
    """A built-in loss's. None for code of the user's own, of which only the name is kept."""
    one_hot: bool = False
    """Whether classes were given to it as 1 for the right one and 0 for the others."""
    is_output: bool = False
    recipe: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """How it was made small: the optimizer and the other settings, by the Trainer's names."""

    def trained_by(self, updater: Updater, others: Mapping[str, Any]) -> TrainedLoss:
        """With the optimizer's settings in its recipe, and others that an optimizer lacks."""
        rule, rate = updater.groups[0].rule, updater.groups[0].rate
        recipe: dict[str, Any] = {
            "optimizer": OPTIMIZER_NAMES[type(rule)],
            **{k: v for k, v in rule.attributes.items() if k in ("beta1", "beta2", "momentum")},
            "weight_decay": max(group.rule.weight_decay for group in updater.groups),
            "clip_norm": updater.clip_norm or 0.0,
            "schedule": "constant",
            "warmup_steps": 0,
            "has_own_schedule": not isinstance(rate, ConstantLR | WarmUpDecayLR),
        }
        if isinstance(rate, WarmUpDecayLR):
            recipe |= {"learning_rate": rate.learning_rate, "warmup_steps": rate.warmup_steps}
            recipe |= {"schedule": rate.decay, "final_learning_rate": rate.final_learning_rate}
        else:  # A warm-up starts from nothing.
            recipe["learning_rate"] = float(rate(0) or rate(1))
        return replace(self, recipe={**others, **recipe})

    @classmethod
    def of(cls, loss_fn: object, output: str | None = None) -> TrainedLoss | None:
        """Describe a Model's loss: `loss_fn`, or without one the Output that is named `output`."""
        if loss_fn is None:
            return None if output is None else cls(output, None, is_output=True)
        if isinstance(loss_fn, OneHot):
            inner = cls.of(loss_fn.loss_fn)
            return inner and cls(inner.name, inner.arguments, one_hot=True)
        kind = type(loss_fn)
        if kind not in _BUILT_IN.values():
            return cls(getattr(loss_fn, "__name__", kind.__name__), None)
        values = {name: getattr(loss_fn, name) for name in inspect.signature(kind).parameters}
        return cls(
            kind.__name__,
            {k: v.asnumpy().tolist() if isinstance(v, Tensor) else v for k, v in values.items()},
        )

    def build(self) -> Cell | None:
        """The loss as a Cell, unless it is an Output or code of the user's own."""
        if self.arguments is None:
            return None
        arguments = self.arguments.items()
        loss: Cell = _BUILT_IN[self.name](
            **{k: np.array(v, np.float32) if isinstance(v, list) else v for k, v in arguments}
        )
        return OneHot(loss) if self.one_hot else loss


class Meaning(NamedTuple):
    """What a trained network's inputs and outputs stand for, and the loss that it learned by.

    It goes wherever the weights go, and training changes it as it changes them.
    """

    encoding: Encoding = Encoding()
    loss: TrainedLoss | None = None

    def to_text(self) -> str:
        return json.dumps(self._to_json())

    def to_metadata(self) -> dict[str, str]:
        """Entries for the metadata of another framework's file, each a JSON text."""
        return {PREFIX + key: json.dumps(value) for key, value in self._to_json().items()}

    def _to_json(self) -> dict[str, Any]:
        if self == Meaning():
            return {}
        from cellcraft_kernel.model_file.encodings import encoding_to_json

        return encoding_to_json(self.encoding) | ({"loss": asdict(self.loss)} if self.loss else {})

    @classmethod
    def from_text(cls, text: str | None, name: str) -> Meaning:
        """Read what `to_text` wrote; None is an empty Meaning. `name` is the file's."""
        with _reading(name):
            return cls._from_json(json.loads(text or "{}"))

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], name: str) -> Meaning:
        """Read what `to_metadata` wrote. Other tools edit such files, so damage only warns."""
        if not any(key.startswith(PREFIX) for key in metadata):
            return cls()
        from cellcraft_kernel.model_file.encodings import KEYS

        texts = {key: metadata.get(PREFIX + key) for key in (*KEYS, "loss")}
        try:
            with _reading(name):
                return cls._from_json({key: json.loads(t) for key, t in texts.items() if t})
        except FileError as error:
            warnings.warn(f"{error} It opens without its classes and preprocessing.", stacklevel=2)
            return cls()

    @classmethod
    def _from_json(cls, data: dict[str, Any]) -> Meaning:
        if not data:
            return cls()
        from pydantic import TypeAdapter

        from cellcraft_kernel.model_file.encodings import encoding_from_json

        loss = None
        if "loss" in data:
            loss = TypeAdapter(TrainedLoss).validate_python(data.pop("loss"))
            loss.build()
        return cls(encoding_from_json(data), loss)

    def for_outputs(self, outputs: Iterable[TensorDesc | None]) -> Meaning:
        """Without classes or a label scale that, after an edit, none of these outputs can have."""
        descs = list(outputs)

        def fits(count: int) -> bool:
            return any(
                desc is None
                or desc.rank < 2
                or any(size in (1, count) or not isinstance(size, int) for size in desc.shape[1:])
                for desc in descs
            )

        classes, scale = self.encoding.classes, self.encoding.label_scale
        encoding = self.encoding._replace(
            classes=classes if fits(len(classes)) else (),
            label_scale=scale if scale and fits(len(scale.mean)) else None,
        )
        return self._replace(encoding=encoding)

    def for_part(self, has_inputs: bool, has_outputs: bool) -> Meaning:
        """What holds for a part of the network, which may lack its inputs or its outputs."""
        encoding = self.encoding if has_inputs else self.encoding._replace(steps=())
        return Meaning(encoding, self.loss) if has_outputs else Meaning(Encoding(encoding.steps))


@dataclass
class SharedMeaning:
    """The one Meaning of all that are on the same Parameters, since training one trains them all.

    Those are a design's states and copies, its Cell, and the designs that are traced from a Cell.
    """

    meaning: Meaning = field(default_factory=Meaning)

    @classmethod
    def of(cls, cell: Cell) -> SharedMeaning:
        return _of_cells.setdefault(cell, cls())

    def share_with(self, cell: Cell) -> None:
        _of_cells[cell] = self

    def update(self, **parts: Any) -> None:
        self.meaning = self.meaning._replace(**parts)


_of_cells: WeakKeyDictionary[Cell, SharedMeaning] = WeakKeyDictionary()
"""A Cell's attributes are its author's, so this is kept beside them."""


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _NONSENSE as error:
        raise FileError(
            f"{name} is damaged where it says what the network was trained for, or is from a later "
            f"Cellcraft: {str(error).splitlines()[0].rstrip('.'):.200}."
        ) from None
