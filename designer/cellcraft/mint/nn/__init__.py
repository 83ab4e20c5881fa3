"""`mint.nn`: layers under PyTorch's names and arguments."""

# ruff: noqa: I001
# fmt: off
from typing import TYPE_CHECKING

from cellcraft.catalogue.absent import module_getattr
from cellcraft.mint.nn import functional
from cellcraft.mint.nn.layers import (
    AvgPool2d, BCEWithLogitsLoss, BatchNorm1d, BatchNorm2d, BatchNorm3d, Conv1d, Conv2d,
    ConvTranspose2d, Dropout, Embedding, GELU, GroupNorm, LayerNorm, Linear, LogSoftmax, MaxPool2d,
    SmoothL1Loss, Softmax,
)
from cellcraft.nn import (
    AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d, AdaptiveMaxPool1d, AdaptiveMaxPool2d,
    BCELoss, Cell, ConstantPad1d, ConstantPad2d, ConstantPad3d, CrossEntropyLoss, Dropout2d, ELU,
    Flatten, HSigmoid, HSwish, Hardtanh, Identity, L1Loss, LogSigmoid, MSELoss, Mish, NLLLoss,
    PixelShuffle, ReLU, ReLU6, ReflectionPad1d, ReflectionPad2d, ReplicationPad1d, ReplicationPad2d,
    SeLU, SiLU, Sigmoid, Tanh, Upsample, ZeroPad2d,
)

Hardsigmoid, Hardswish, SELU = HSigmoid, HSwish, SeLU

__all__ = [
    "ELU", "GELU", "SELU", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d", "AdaptiveMaxPool2d", "AvgPool2d", "BCELoss", "BCEWithLogitsLoss",
    "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "Cell", "ConstantPad1d", "ConstantPad2d",
    "ConstantPad3d", "Conv1d", "Conv2d", "ConvTranspose2d", "CrossEntropyLoss", "Dropout",
    "Dropout2d", "Embedding", "Flatten", "GroupNorm", "Hardsigmoid",
    "Hardswish", "Hardtanh", "Identity", "L1Loss", "LayerNorm", "Linear", "LogSigmoid",
    "LogSoftmax", "MSELoss", "MaxPool2d", "Mish", "NLLLoss", "PixelShuffle", "ReLU", "ReLU6",
    "ReflectionPad1d", "ReflectionPad2d", "ReplicationPad1d", "ReplicationPad2d", "SiLU",
    "Sigmoid", "SmoothL1Loss", "Softmax", "Tanh", "Upsample", "ZeroPad2d", "functional",
]

if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)
