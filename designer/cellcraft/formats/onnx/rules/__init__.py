"""ONNX's operators in terms of the kernel's. Importing this package fills `RULES`."""

from cellcraft.formats.onnx.rules import (  # noqa: F401
    elementwise,
    indexing,
    layers,
    microsoft,
    quantization,
    recurrent,
    reductions,
    sampling,
    shaping,
    spectra,
)
from cellcraft.formats.onnx.rules.declaring import RULES, Rule

__all__ = ["RULES", "Rule"]
