"""Building a design of ONNX operators, for the readers of formats whose operators are alike."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cellcraft.design.importing import GraphImport, ModelSource
from cellcraft.formats.onnx.operators import PREFIX
from cellcraft_kernel.encryption import decrypt
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array

Operand = str | Array | Sequence[int] | None
"""A tensor's name, a constant, or None for an input that is left out."""


def plain_content(source: ModelSource) -> bytes:
    if source.weights is not None:
        raise InvalidValueError(
            f"{source.name} holds its own weights. Others can come from the path of a .ckpt or "
            ".safetensors file that has them by name."
        )
    return decrypt(source.content, source.key, source.name)


class Translation(GraphImport):
    def __init__(self, source: ModelSource) -> None:
        super().__init__(Path(source.name).stem if source.path else "Model", source.name)
        self._numbers = itertools.count()
        self._label, self._parts = "", 0

    def begin(self, label: str) -> None:
        """The nodes that follow stand for the file's node of this name."""
        self._label, self._parts = label, 0

    def hold(self, array: Array | Sequence[int]) -> str:
        name = f"{self._label}:constant{next(self._numbers)}"
        self.constant(name, np.asarray(array, getattr(array, "dtype", np.int64)), trainable=False)
        return name

    def emit(self, type: str, *operands: Operand, **attributes: Any) -> str:
        return self.emit_several(1, type, *operands, **attributes)[0]

    def emit_several(
        self, count: int, type: str, /, *operands: Operand, **attributes: Any
    ) -> list[str]:
        """Add a node that has several outputs, and return their names.

        `type` is an ONNX operator, or else a whole type name with a dot.
        """
        name = f"{self._label}_{type}{self._parts}" if self._parts else self._label
        self._parts += 1
        inputs = [x if isinstance(x, str) else "" if x is None else self.hold(x) for x in operands]
        outputs = [f"{name}:{next(self._numbers)}" for _ in range(count)]
        reason = attributes.pop("reason", "")
        full_type = type if "." in type else PREFIX + type
        self.node(full_type, name, inputs, outputs, attributes, reason=reason)
        return outputs
