"""The networks that are timed, described once for Cellcraft and its peers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

LEARNING_RATE = 0.01
MOMENTUM = 0.9
ADAM_RATE = 0.001
"""A GPT is trained with Adam, and the others by SGD with momentum."""

Shape = tuple[int, ...]
Step = Callable[[], object]
"""A call that has finished its work when it returns."""


@dataclass(frozen=True)
class Conv:
    cin: int
    cout: int
    kernel: int
    stride: int = 1
    pad: int = 0
    groups: int = 1
    bias: bool = False


@dataclass(frozen=True)
class Dense:
    cin: int
    cout: int


@dataclass(frozen=True)
class BatchNorm:
    channels: int


@dataclass(frozen=True)
class MaxPool:
    kernel: int
    stride: int
    pad: int = 0


@dataclass(frozen=True)
class Residual:
    """``relu(body(x) + shortcut(x))``; an empty shortcut is the identity."""

    body: tuple[Layer, ...]
    shortcut: tuple[Layer, ...]


@dataclass(frozen=True)
class EncoderLayer:
    """A post-norm transformer encoder layer with ReLU and no dropout."""

    width: int
    heads: int
    hidden: int


@dataclass(frozen=True)
class Lstm:
    """Gives the output of the last time step."""

    cin: int
    hidden: int


@dataclass(frozen=True)
class Up:
    """A transposed convolution that doubles the height and the width."""

    cin: int
    cout: int


@dataclass(frozen=True)
class Skip:
    """The channels of ``x``, then those of ``body(x)``."""

    body: tuple[Layer, ...]


@dataclass(frozen=True)
class Gpt:
    """A whole GPT-2, from tokens to scores, whose last weight is its embedding."""

    vocabulary: int
    context: int
    width: int
    layers: int
    heads: int


Plain = Literal["relu", "relu6", "flatten", "spatial_mean", "sequence_mean"]
Layer = (
    Conv | Dense | BatchNorm | MaxPool | Residual | EncoderLayer | Lstm | Up | Skip | Gpt | Plain
)


@dataclass(frozen=True)
class Workload:
    sample: Shape
    batch: int
    classes: int
    layers: tuple[Layer, ...]

    @property
    def gpt(self) -> Gpt | None:
        return self.layers[0] if isinstance(self.layers[0], Gpt) else None


def conv_bn(
    cin: int, cout: int, kernel: int, stride: int = 1, groups: int = 1
) -> tuple[Layer, ...]:
    return Conv(cin, cout, kernel, stride, kernel // 2, groups), BatchNorm(cout)


def basic_block(cin: int, cout: int, stride: int) -> Residual:
    body: tuple[Layer, ...] = (*conv_bn(cin, cout, 3, stride), "relu", *conv_bn(cout, cout, 3))
    return Residual(body, () if (cin, stride) == (cout, 1) else conv_bn(cin, cout, 1, stride))


def separable(cin: int, cout: int, stride: int) -> tuple[Layer, ...]:
    return *conv_bn(cin, cin, 3, stride, groups=cin), "relu6", *conv_bn(cin, cout, 1), "relu6"


def double_conv(cin: int, cout: int) -> tuple[Layer, ...]:
    return *conv_bn(cin, cout, 3), "relu", *conv_bn(cout, cout, 3), "relu"


def unet_level(width: int, *inner: Layer) -> tuple[Layer, ...]:
    down = MaxPool(2, 2), *double_conv(width, 2 * width)
    return Skip((*down, *inner, Up(2 * width, width))), *double_conv(2 * width, width)


# fmt: off
WORKLOADS: dict[str, Workload] = {
    "mlp": Workload((784,), 64, 10, (
        Dense(784, 256), "relu", Dense(256, 128), "relu", Dense(128, 10),
    )),
    "lenet5": Workload((1, 32, 32), 64, 10, (
        Conv(1, 6, 5, bias=True), "relu", MaxPool(2, 2),
        Conv(6, 16, 5, bias=True), "relu", MaxPool(2, 2),
        "flatten", Dense(400, 120), "relu", Dense(120, 84), "relu", Dense(84, 10),
    )),
    "resnet8": Workload((3, 32, 32), 64, 10, (
        *conv_bn(3, 16, 3), "relu",
        basic_block(16, 16, 1), basic_block(16, 32, 2), basic_block(32, 64, 2),
        "spatial_mean", Dense(64, 10),
    )),
    "mobile": Workload((3, 64, 64), 32, 10, (
        *conv_bn(3, 16, 3, 2), "relu6",
        *separable(16, 32, 1), *separable(32, 64, 2), *separable(64, 64, 1),
        *separable(64, 128, 2), *separable(128, 128, 1),
        "spatial_mean", Dense(128, 10),
    )),
    "encoder": Workload((64, 128), 32, 10, (
        EncoderLayer(128, 4, 256), EncoderLayer(128, 4, 256), "sequence_mean", Dense(128, 10),
    )),
    "resnet18": Workload((3, 224, 224), 8, 1000, (
        *conv_bn(3, 64, 7, 2), "relu", MaxPool(3, 2, 1),
        basic_block(64, 64, 1), basic_block(64, 64, 1),
        basic_block(64, 128, 2), basic_block(128, 128, 1),
        basic_block(128, 256, 2), basic_block(256, 256, 1),
        basic_block(256, 512, 2), basic_block(512, 512, 1),
        "spatial_mean", Dense(512, 1000),
    )),
    "gpt": Workload((64,), 12, 65, (Gpt(65, 64, 128, 4, 4),)),
    "gpt-long": Workload((512,), 2, 4096, (Gpt(4096, 512, 128, 4, 4),)),
    "lstm": Workload((32, 64), 32, 10, (Lstm(64, 128), Dense(128, 10))),
    "unet": Workload((3, 64, 64), 8, 4, (
        *double_conv(3, 16), *unet_level(16, *unet_level(32)), Conv(16, 4, 1, bias=True),
    )),
    "odd": Workload((3, 45, 31), 23, 7, (
        *conv_bn(3, 37, 3), "relu", *conv_bn(37, 37, 3), "relu", MaxPool(3, 2),
        Conv(37, 53, 5, 2, 2, bias=True), "relu", "flatten", Dense(53 * 11 * 8, 71), "relu",
        Dense(71, 7),
    )),
}
# fmt: on


def count_macs(layers: Sequence[Layer], shape: Shape) -> tuple[int, Shape]:
    """Return one sample's multiply-adds in matrix products, and its output shape."""
    total = 0
    for layer in layers:
        match layer:
            case Conv(cin, cout, kernel, stride, pad, groups):
                shape = (cout, *((n + 2 * pad - kernel) // stride + 1 for n in shape[1:]))
                total += math.prod(shape) * kernel * kernel * cin // groups
            case MaxPool(kernel, stride, pad):
                shape = (shape[0], *((n + 2 * pad - kernel) // stride + 1 for n in shape[1:]))
            case Dense(cin, cout):
                total, shape = total + cin * cout, (cout,)
            case Residual(body, shortcut):
                total += count_macs(shortcut, shape)[0]
                macs, shape = count_macs(body, shape)
                total += macs
            case EncoderLayer(width, _, hidden):
                total += shape[0] * width * (4 * width + 2 * hidden + 2 * shape[0])
            case Lstm(cin, hidden):
                total, shape = total + shape[0] * 4 * hidden * (cin + hidden), (hidden,)
            case Up(cin, cout):
                shape = (cout, 2 * shape[1], 2 * shape[2])
                total += math.prod(shape) * cin
            case Skip(body):
                macs, (channels, *_) = count_macs(body, shape)
                total, shape = total + macs, (shape[0] + channels, *shape[1:])
            case Gpt(vocabulary, context, width, blocks, _):
                # Causal attention needs half of its two products.
                total += context * width * (blocks * (12 * width + context) + vocabulary)
            case "flatten":
                shape = (math.prod(shape),)
            case "spatial_mean":
                shape = shape[:1]
            case "sequence_mean":
                shape = shape[1:]
    return total, shape


def count_flops(workload: Workload, train: bool) -> int:
    """Return the FLOPs of one timed call; the network's input gets no gradient."""
    forward = count_macs(workload.layers, workload.sample)[0]
    if not train:
        return 2 * forward
    first = workload.layers[0]
    if isinstance(first, Gpt):
        skipped = 0
    elif isinstance(first, EncoderLayer):
        skipped = workload.sample[0] * 3 * first.width**2
    elif isinstance(first, Lstm):
        skipped = workload.sample[0] * 4 * first.hidden * first.cin
    else:
        skipped = count_macs([first], workload.sample)[0]
    return 2 * workload.batch * (3 * forward - skipped)


def make_batch(workload: Workload, train: bool) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    size = workload.batch if train else 1
    if workload.gpt:
        return tuple(rng.integers(workload.classes, size=(2, size, *workload.sample)))
    inputs = rng.standard_normal((size, *workload.sample), dtype=np.float32)
    pixels = count_macs(workload.layers, workload.sample)[1][1:]
    return inputs, rng.integers(workload.classes, size=(size, *pixels))
