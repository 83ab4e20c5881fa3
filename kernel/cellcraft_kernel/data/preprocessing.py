"""Steps that make an image into a network's input, named as in `mindspore.dataset.vision`.

Each takes one image, H×W×C or H×W. A model can carry a list of them in its file.
"""

import dataclasses
import math
from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform

import numpy as np

from cellcraft_kernel.arguments import as_array, check_count, check_number, check_positive
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, TensorDesc, format_shape

TRANSFORMS: dict[str, type["Transform"]] = {}


@dataclass_transform(frozen_default=True)
class Transform:
    modality: ClassVar[str] = "picture"
    """The kind of data that it takes, as an Encoding's first step."""

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)
        TRANSFORMS[cls.__name__] = cls

    def __call__(self, image: Any) -> Array:
        array = as_array(image, "An image")
        if array.ndim not in (2, 3) or not array.size:
            raise ShapeError(
                f"{type(self).__name__} expects one image, H×W×C or H×W, but got "
                f"{format_shape(array.shape)}."
            )
        return self.apply(array)

    def apply(self, image: Array) -> Array:
        raise NotImplementedError

    def each(self, samples: Any) -> list[Array]:
        return [self(sample) for sample in _listed(samples)]


class Inter(IntEnum):
    """How new pixels come from their neighbours."""

    NEAREST = 0
    ANTIALIAS = 1
    LINEAR = BILINEAR = 2
    CUBIC = BICUBIC = 3
    AREA = 4
    PILCUBIC = 5

    @property
    def in_pillow(self) -> Any:
        from PIL.Image import Resampling

        return Resampling[("NEAREST", "LANCZOS", "BILINEAR", "BICUBIC", "BOX", "BICUBIC")[self]]


class Resize(Transform):
    """Scales to (height, width), or the shorter side to `size`. It smooths when it shrinks."""

    size: int | tuple[int, ...]
    interpolation: int = Inter.LINEAR.value

    def __post_init__(self) -> None:
        method = check_count("interpolation", self.interpolation, 0, max(Inter))
        object.__setattr__(self, "interpolation", int(method))
        object.__setattr__(self, "size", _checked_size(self.size))

    def apply(self, image: Array) -> Array:
        from PIL import Image

        if isinstance(self.size, int):
            height, width = (side * self.size // min(image.shape[:2]) for side in image.shape[:2])
        else:
            height, width = self.size
        shape = (height, width, *image.shape[2:])
        TensorDesc(shape).check_size()
        planes = [
            Image.fromarray(plane).resize((width, height), Inter(self.interpolation).in_pillow)
            for plane in np.atleast_3d(image).transpose(2, 0, 1).astype(np.float32)
        ]
        resized = np.stack([np.asarray(plane) for plane in planes], 2).reshape(shape)
        if image.dtype.kind in "iu":  # A cubic curve overshoots at an edge.
            resized = resized.round().clip(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
        return resized.astype(image.dtype)


class CenterCrop(Transform):
    size: int | tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", _checked_size(self.size))

    def apply(self, image: Array) -> Array:
        height, width = (self.size, self.size) if isinstance(self.size, int) else self.size
        top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
        if min(top, left) < 0:
            raise ShapeError(
                f"CenterCrop cannot cut {height}×{width} from {format_shape(image.shape)}. "
                "Resize the image first."
            )
        return image[top : top + height, left : left + width]


class Rescale(Transform):
    """`image * rescale + shift`."""

    rescale: float
    shift: float

    def __post_init__(self) -> None:
        for name in ("rescale", "shift"):
            object.__setattr__(self, name, check_number(name, getattr(self, name), -math.inf))

    def apply(self, image: Array) -> Array:
        return image.astype(np.float32) * self.rescale + self.shift


class Normalize(Transform):
    """`(image - mean) / std`, with one figure for each channel or one for all."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    is_hwc: bool = True

    def __post_init__(self) -> None:
        mean = tuple(check_number("mean", m, -math.inf) for m in np.ravel(self.mean).tolist())
        std = tuple(check_positive("std", s) for s in np.ravel(self.std).tolist())
        if len(mean) != len(std):
            raise InvalidValueError(f"Normalize got {len(mean)} means and {len(std)} deviations.")
        object.__setattr__(self, "mean", mean)
        object.__setattr__(self, "std", std)

    def apply(self, image: Array) -> Array:
        channels = 1 if image.ndim == 2 else image.shape[2 if self.is_hwc else 0]
        if len(self.mean) not in (1, channels):
            raise ShapeError(f"Normalize expects {len(self.mean)} channels, but got {channels}.")
        shape = (-1,) if self.is_hwc or image.ndim == 2 else (-1, 1, 1)
        mean, std = np.array([self.mean, self.std], np.float32).reshape(2, *shape)
        return np.asarray((image.astype(np.float32) - mean) / std)


class HWC2CHW(Transform):
    """Puts the channels first. An H×W image becomes 1×H×W."""

    def apply(self, image: Array) -> Array:
        return np.atleast_3d(image).transpose(2, 0, 1)


def make_batch(samples: Any, steps: Sequence[Transform], name: str) -> Array:
    for step in steps:
        samples = step.each(samples)
    arrays = [as_array(sample, f"Each sample of {name}") for sample in _listed(samples)]
    if len(shapes := {array.shape for array in arrays}) != 1:
        found = ", ".join(sorted(map(format_shape, shapes))) or "none"
        raise ShapeError(f"Input {name} needs samples of one shape, but has {found}.")
    return np.stack(arrays)


def _listed(samples: Any) -> Any:
    if isinstance(samples, list | tuple):
        return samples
    return np.atleast_1d(as_array(samples, "Samples that are not in a list"))


def _checked_size(size: Any) -> int | tuple[int, ...]:
    if isinstance(size, list | tuple) and len(size) == 2:
        return tuple(check_count("size", side) for side in size)
    return check_count("size", size)
