"""What every step on a picture shares, and the steps that only change how it is held."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, dataclass_transform

import numpy as np

from cellcraft.dataset.chance import generator
from cellcraft_kernel.arguments import as_array
from cellcraft_kernel.data.encoding import opened_picture
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, format_shape

Range = float | Sequence[float]


@dataclass_transform()
class PictureStep:
    """Takes one picture, as an array of H×W×C or H×W or as a Pillow image, and gives an array."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls)

    def __post_init__(self) -> None:
        if not 0 <= (prob := getattr(self, "prob", 0)) <= 1:
            raise InvalidValueError(
                f"{type(self).__name__}'s prob must be from 0 to 1, not {prob!r}."
            )

    def __call__(self, image: Any) -> Array:
        array = as_array(image, "An image")
        if array.ndim not in (2, 3) or not array.size:
            hint = " Put Decode before it." if array.ndim == 1 else ""
            raise ShapeError(
                f"{type(self).__name__} expects one image, H×W×C or H×W, but got "
                f"{format_shape(array.shape)}.{hint}"
            )
        is_left_out = hasattr(self, "prob") and generator().random() >= self.prob
        return array if is_left_out else self.apply(array)

    def apply(self, image: Array) -> Array:
        raise NotImplementedError


def to_pillow(image: Array) -> Any:
    from PIL import Image

    if image.dtype != np.uint8 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InvalidTypeError(
            f"This step needs a picture of bytes, H×W×C, not {format_shape(image.shape)} "
            f"{image.dtype}. Put it before Rescale, Normalize and HWC2CHW."
        )
    return Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)


def in_pillow(image: Array, change: Callable[[Any], Any]) -> Array:
    changed = np.asarray(change(to_pillow(image)))
    return changed.reshape(changed.shape[:2] + image.shape[2:])


def drawn(bounds: Range, around: float = 0, least: float = -np.inf) -> float:
    """A number between two bounds, or at most this far from `around`."""
    low, high = (
        bounds if isinstance(bounds, Sequence) else (max(around - bounds, least), around + bounds)
    )
    if low > high:
        raise InvalidValueError(f"A range needs its lower bound first, not {bounds}.")
    return float(generator().uniform(low, high))


@dataclasses.dataclass
class Decode:
    """A file's bytes as H×W×3 bytes of red, green and blue, or with `to_pil` as a Pillow image."""

    to_pil: bool = False

    def __call__(self, content: Any) -> Any:
        if not isinstance(content, Path) and (np.ndim(content) > 1 or hasattr(content, "getbands")):
            raise InvalidTypeError(
                "Decode needs a file's bytes, and this picture is decoded already."
            )
        with opened_picture(content if isinstance(content, Path) else bytes(content)) as image:
            coloured = image.convert("RGB")
        return coloured if self.to_pil else np.asarray(coloured)


class ToPIL:
    def __call__(self, image: Any) -> Any:
        return to_pillow(np.asarray(image))


class ToNumpy:
    def __call__(self, image: Any) -> Array:
        return np.asarray(image)


class ToTensor(PictureStep):
    """Puts the channels first, and divides by 255."""

    output_type: Any = np.float32

    def apply(self, image: Array) -> Array:
        return np.asarray(np.atleast_3d(image).transpose(2, 0, 1) / 255, self.output_type)
