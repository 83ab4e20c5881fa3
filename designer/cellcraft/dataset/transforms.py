"""Steps on any column of a pipeline, and ways to combine steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cellcraft.catalogue.absent import module_getattr
from cellcraft.dataset.chance import generator
from cellcraft.dataset.rows import through
from cellcraft.ops.tensor import DTYPE, to_array
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.errors import (
    InvalidIndexError,
    InvalidTypeError,
    InvalidValueError,
    ShapeError,
)
from cellcraft_kernel.graph import Array, format_shape

__all__ = [
    "Compose", "Duplicate", "Fill", "OneHot", "PadEnd", "RandomApply", "RandomChoice",
    "RandomOrder", "TypeCast",
]  # fmt: skip

Step = Callable[..., Any]


def check_chance(prob: float) -> float:
    if not 0 <= prob <= 1:
        raise InvalidValueError(f"prob must be from 0 to 1, not {prob!r}.")
    return prob


class TypeCast:
    def __init__(self, data_type: Any) -> None:
        self.data_type = DTYPE.parse(data_type, "TypeCast")

    def __call__(self, data: Any) -> Array:
        return to_array(data, self.data_type)


class OneHot:
    """A vector for each class number. `smoothing_rate` of its 1 is spread over all classes."""

    def __init__(self, num_classes: int, smoothing_rate: float = 0.0) -> None:
        self.num_classes, self.smoothing_rate = (
            check_count("num_classes", num_classes),
            smoothing_rate,
        )

    def __call__(self, label: Any) -> Array:
        labels = np.squeeze(label)
        if labels.dtype.kind not in "iu" or ((labels < 0) | (labels >= self.num_classes)).any():
            raise InvalidIndexError(
                f"OneHot needs whole numbers below {self.num_classes}, not {label!s:.60}."
            )
        marks = (labels[..., None] == np.arange(self.num_classes)).astype(labels.dtype)
        rate = self.smoothing_rate
        return np.asarray(marks * (1 - rate) + rate / self.num_classes if rate else marks)


@dataclass
class PadEnd:
    """Pads or cuts the end of each axis to `pad_shape`, in which None keeps a size."""

    pad_shape: Sequence[int | None]
    pad_value: Any = None

    def __call__(self, data: Any) -> Array:
        values = np.asarray(data)
        if values.ndim != len(self.pad_shape):
            raise ShapeError(
                f"PadEnd cannot make {self.pad_shape} of {format_shape(values.shape)}."
            )
        shape = [
            old if new is None else new
            for old, new in zip(values.shape, self.pad_shape, strict=True)
        ]
        fill = np.zeros((), values.dtype) if self.pad_value is None else np.asarray(self.pad_value)
        is_text = values.dtype.kind in "SU"
        padded = np.full(shape, fill, np.result_type(values, fill) if is_text else values.dtype)
        common = tuple(slice(min(sizes)) for sizes in zip(values.shape, shape, strict=True))
        padded[common] = values[common]
        return padded


@dataclass
class Fill:
    fill_value: Any

    def __call__(self, data: Any) -> Array:
        return np.full_like(np.asarray(data), self.fill_value)


class Duplicate:
    """Makes two columns of one."""

    def __call__(self, data: Any) -> tuple[Array, Array]:
        return np.array(data), np.array(data)


class Compose:
    """Each step in turn."""

    def __init__(self, transforms: Sequence[Step]) -> None:
        if not (isinstance(transforms, Sequence) and transforms and all(map(callable, transforms))):
            raise InvalidTypeError(
                f"{type(self).__name__} takes a list of steps, not {transforms!r:.60}."
            )
        self.transforms = list(transforms)

    def _chosen(self) -> Sequence[Step]:
        return self.transforms

    def __call__(self, *data: Any) -> Any:
        values = through(self._chosen(), data)
        return values[0] if len(values) == 1 else values


class RandomApply(Compose):
    """All the steps with the chance `prob`, and otherwise none."""

    def __init__(self, transforms: Sequence[Step], prob: float = 0.5) -> None:
        super().__init__(transforms)
        self.prob = check_chance(prob)

    def _chosen(self) -> Sequence[Step]:
        return self.transforms if generator().random() < self.prob else []


class RandomChoice(Compose):
    """One of the steps."""

    def _chosen(self) -> Sequence[Step]:
        return [self.transforms[generator().integers(len(self.transforms))]]


class RandomOrder(Compose):
    """All the steps, shuffled."""

    def _chosen(self) -> Sequence[Step]:
        return [self.transforms[place] for place in generator().permutation(len(self.transforms))]


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)
