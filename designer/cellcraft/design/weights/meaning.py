"""What a network's weights were trained for: the data's Encoding, and the loss."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cellcraft.nn import losses
from cellcraft.nn.cell import Cell
from cellcraft.nn.one_hot import OneHot
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.errors import CellcraftError, FileError

_BUILT_IN = {name: getattr(losses, name) for name in losses.__all__ if name != "LossBase"}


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
    """It goes wherever the weights go, and training changes it as it changes them."""

    encoding: Encoding = Encoding()
    loss: TrainedLoss | None = None

    def to_text(self) -> str:
        from cellcraft_kernel.model_file.encodings import encoding_to_json

        loss = self.loss and asdict(self.loss)
        return json.dumps({"encoding": encoding_to_json(self.encoding), "loss": loss})

    @classmethod
    def from_text(cls, text: str | None, name: str) -> Meaning:
        """Read what `to_text` wrote; None is an empty Meaning. `name` is the file's."""
        if text is None:
            return cls()
        from pydantic import TypeAdapter

        from cellcraft_kernel.model_file.encodings import encoding_from_json

        try:
            data = json.loads(text)
            loss = TypeAdapter[TrainedLoss | None](TrainedLoss | None).validate_python(data["loss"])
            if loss:
                loss.build()
            return cls(encoding_from_json(data["encoding"]), loss)
        except (
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            RecursionError,
            CellcraftError,
        ) as error:
            raise FileError(
                f"{name} is damaged where it says what the network was trained for, or is from a "
                f"later Cellcraft: {str(error).splitlines()[0].rstrip('.'):.200}."
            ) from None
