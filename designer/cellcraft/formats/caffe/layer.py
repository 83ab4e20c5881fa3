"""One layer of either version of the format, and the weights that go with it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cellcraft.design.importing import GraphImport
from cellcraft.design.operators.held import Elements, InputSize
from cellcraft.formats.caffe.schema import ENUMS, V1_TYPES
from cellcraft.formats.messages import Message
from cellcraft.ops import initializers
from cellcraft_kernel.errors import FileError
from cellcraft_kernel.graph import Array, format_shape

Sizes = Sequence[int | InputSize]
XAVIER = initializers.HeUniform(nonlinearity="linear")
_NEW_NAMES = dict(V1_TYPES.values())
MAX_BILINEAR = 256


class NotImplementedHere(Exception):
    """The layer is sound, and cannot run here. The message continues the layer's name."""


def option(message: Message, name: str, enum: str, default: str) -> str:
    """An enum's value, which text may also give by its number."""
    names = ENUMS[enum]
    is_number = all(isinstance(value, int) for value in message.fields.get(name, [""]))
    value = names.get(message.get(name, 0)) if is_number else message.get(name, default)
    if value not in names.values():
        raise message.fault(f"has a {name} that is none of {', '.join(names.values())}.")
    return str(value)


class Layer:
    def __init__(self, message: Message, is_v1: bool) -> None:
        self.message, self.name = message, message.get("name", "")
        self.file_name = message.where
        message.where = f"In {message.where}, the layer {self.name!r:.80}"
        if "layer" in message:
            raise FileError(
                f"{self.file_name} is in Caffe's oldest format, V0. Convert it with Caffe's "
                "upgrade_net_proto_text or upgrade_net_proto_binary."
            )
        self.type = message.get("type", "")
        self.type = _NEW_NAMES.get(self.type, self.type) if is_v1 else self.type
        self.bottoms, self.tops = message.all("bottom", str), message.all("top", str)
        if is_v1:
            self.shared_names, self.rates = (
                message.all("param", str),
                message.all("blobs_lr", float),
            )
        else:
            self.shared_names = [spec.get("name", "") for spec in message.children("param")]
            self.rates = [spec.get("lr_mult", 1.0) for spec in message.children("param")]
        self.loss_weights = message.all("loss_weight", float)
        message.skip("param", "weight_decay", "blob_share_mode", "phase")

    def is_in(self, phase: str, level: int, stages: set[str]) -> bool:
        def meets(rule: Message) -> bool:
            return (
                option(rule, "phase", "Phase", phase) == phase
                and rule.get("min_level", level) <= level <= rule.get("max_level", level)
                and stages.issuperset(rule.all("stage", str))
                and stages.isdisjoint(rule.all("not_stage", str))
            )

        include, exclude = self.message.children("include"), self.message.children("exclude")
        included = any(map(meets, include)) if include else not any(map(meets, exclude))
        self.message.skip("include", "exclude")
        return included

    @property
    def stages(self) -> set[str]:
        """The stages that it is only included in."""
        return {
            name for rule in self.message.children("include") for name in rule.all("stage", str)
        }

    def blobs(self) -> list[Array]:
        arrays = []
        for blob in self.message.children("blobs"):
            shape = [blob.get(name, 0) for name in ("num", "channels", "height", "width")]
            shape = shape if any(shape) else blob.child("shape").all("dim", int)
            values = blob.array("double_data" if "double_data" in blob else "data", np.float32)
            if min(shape, default=1) < 1 or len(shape) > 32 or math.prod(shape) != values.size:
                raise blob.fault(
                    f"has a weight that is declared as {format_shape(shape[:32])}, but holds "
                    f"{values.size:,} values."
                )
            arrays.append(values.reshape(shape))
        self.message.skip("blobs")
        return arrays


class Weights:
    """Hands out one layer's weights in order: from the file if it has them, else from fillers."""

    def __init__(self, graph: GraphImport, taken: set[str], shared: dict[str, str]) -> None:
        self._graph, self._taken, self._shared = graph, taken, shared

    def begin(self, layer: Layer, blobs: list[Array], file_name: str) -> None:
        self._layer, self.blobs, self._file_name, self.count = layer, blobs, file_name, 0

    def unique(self, wanted: str) -> str:
        """A name for a tensor that no blob or weight has."""
        name, number = wanted, len(self._taken)
        while name in self._taken:
            name, number = f"{wanted}_{number}", number + 1
        self._taken.add(name)
        return name

    def name(self, role: str) -> str:
        return self.unique(f"{self._layer.name}/{role}")

    def constant(self, role: str, values: Any, dtype: Any) -> str:
        try:
            array = np.array(values, dtype)
        except OverflowError:
            raise self._layer.message.fault(f"has a {role} that is too large.") from None
        self._graph.constant(name := self.name(role), array, trainable=False)
        return name

    def next(self, role: str, shape: Sizes | None, filler: Message | None, default: Any) -> str:
        """`default` takes the place of a filler that the layer does not name."""
        layer, index = self._layer, self.count
        self.count += 1
        shared = layer.shared_names[index] if index < len(layer.shared_names) else ""
        trainable = layer.rates[index : index + 1] != [0]
        name = self._shared.get(shared) or self.name(role)
        if shared in self._shared:
            pass
        elif self.blobs:
            array = self._fitting(index, role, shape)
            self._graph.constant(name, array, trainable)
        elif shape is None:
            raise NotImplementedHere("has no weights in the file, and their shape is not stated.")
        else:
            start = _initializer(filler, shape) if filler and filler.fields else default
            self._graph.weight(name, shape, start, trainable)
        if filler:
            filler.skip(*filler.fields)
        self._shared |= {shared: name} if shared else {}
        return name

    def end(self) -> None:
        if len(self.blobs) > self.count:
            raise self._mismatch(f"has {self.count} weight(s)", f"{len(self.blobs)}")

    def _fitting(self, index: int, role: str, shape: Sizes | None) -> Array:
        if index >= len(self.blobs):
            raise self._mismatch(f"needs a {role}", f"only {len(self.blobs)} weight(s)")
        array = self.blobs[index]
        if shape is None:
            return array
        # The V1 format gives every weight four axes.
        while array.ndim > len(shape) and len(array) == 1:
            array = array.reshape(array.shape[1:])
        pairs = zip(shape, array.shape, strict=False)
        if array.ndim != len(shape) or any(isinstance(n, int) and n != found for n, found in pairs):
            wanted = format_shape(n if isinstance(n, int) else "?" for n in shape)
            raise self._mismatch(f"needs a {role} of {wanted}", format_shape(array.shape))
        return array

    def _mismatch(self, wanted: str, found: str) -> FileError:
        return self._layer.message.fault(
            f"{wanted}, but {self._file_name} has {found} for it. They are not of one network."
        )


def _initializer(filler: Message, shape: Sizes) -> Any:
    kind = filler.get("type", "constant")
    if kind == "constant":
        return initializers.Constant(filler.get("value", 0.0))
    if kind == "uniform":
        return initializers.Between(filler.get("min", 0.0), filler.get("max", 1.0))
    if kind == "gaussian" and filler.get("sparse", -1) < 0:
        return initializers.Normal(filler.get("std", 1.0), filler.get("mean", 0.0))
    if kind in ("xavier", "msra"):
        fan, is_xavier = option(filler, "variance_norm", "Fan", "FAN_IN"), kind == "xavier"
        if len(shape) < 2:
            return initializers.Uniform(3**0.5) if is_xavier else initializers.Normal(2**0.5)
        if fan == "AVERAGE":
            return initializers.XavierUniform() if is_xavier else initializers.XavierNormal(2**0.5)
        if is_xavier:
            return initializers.HeUniform(0.0, fan.lower(), "linear")
        return initializers.HeNormal(0.0, fan.lower())
    side = shape[-1] if len(shape) == 4 and shape[-1] == shape[-2] else None
    if kind == "bilinear" and isinstance(side, int) and side <= MAX_BILINEAR:
        ramp = 1 - np.abs(np.arange(side) - (side - 1) / 2) / math.ceil(side / 2)
        return Elements.of(np.outer(ramp, ramp).astype(np.float32))
    sparse = "sparse " * (kind == "gaussian")
    raise NotImplementedHere(
        f"starts from the filler {sparse}{kind:.80}, which is not implemented."
    )
