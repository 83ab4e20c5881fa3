"""The custom operators that stand for onnx's reference implementation.

A `.cellcraft` file may use them, so `Model` imports this. onnx is only imported once one is met.
"""

import importlib
from collections.abc import Callable
from typing import Any

from cellcraft_kernel.operators.custom import CUSTOM, Definition

REFERENCE, RESULT = "onnx's reference implementation", "a result of onnx's reference implementation"


def _late(name: str) -> Callable[..., Any]:
    def call(*arguments: Any, **settings: Any) -> Any:
        module = importlib.import_module("cellcraft.formats.onnx.borrowing")
        return getattr(module, name)(*arguments, **settings)

    return call


CUSTOM[REFERENCE] = Definition(_late("infer"), _late("compute"))
# What was computed eagerly passes through this, so that a gradient is refused, and is not zero.
CUSTOM[RESULT] = Definition(lambda result, *_: result, lambda result, *_: result)
