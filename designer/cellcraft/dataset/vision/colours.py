"""Steps that change a picture's colours and sharpness."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellcraft.dataset.chance import generator
from cellcraft.dataset.transforms import Compose, RandomApply, RandomChoice
from cellcraft.dataset.vision.pictures import PictureStep, Range, drawn, in_pillow, to_pillow
from cellcraft.ops.windows import Extent, pair
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array


def _enhanced(image: Array, quality: str, factor: float) -> Array:
    from PIL import ImageEnhance

    return in_pillow(image, lambda picture: getattr(ImageEnhance, quality)(picture).enhance(factor))


def _operated(image: Array, operation: str, *arguments: Any) -> Array:
    from PIL import ImageOps

    return in_pillow(image, lambda picture: getattr(ImageOps, operation)(picture, *arguments))


def _hue_turned(image: Array, turns: float) -> Array:
    from PIL import Image

    hues = np.array(to_pillow(image).convert("HSV"))
    hues[..., 0] += np.uint8(round(turns * 255) % 256)
    return np.asarray(Image.frombytes("HSV", image.shape[1::-1], hues.tobytes()).convert("RGB"))


def _two_whole_numbers(bounds: Extent) -> list[int]:
    low, high = pair(bounds)
    return sorted(generator().integers(low, high + 1, 2).tolist())


class RandomColorAdjust(PictureStep):
    """Each argument is a range of factors, or the most that the factor is from 1 (for hue, 0)."""

    brightness: Range = (1, 1)
    contrast: Range = (1, 1)
    saturation: Range = (1, 1)
    hue: Range = (0, 0)

    def apply(self, image: Array) -> Array:
        ranges = [
            ("Brightness", self.brightness),
            ("Contrast", self.contrast),
            ("Color", self.saturation),
        ]
        for place in generator().permutation(4):
            if place < 3:
                quality, bounds = ranges[place]
                image = _enhanced(image, quality, drawn(bounds, around=1, least=0))
            elif (turns := drawn(self.hue)) and image.shape[2:] == (3,):
                image = _hue_turned(image, turns)
        return image


class RandomColor(PictureStep):
    """Scales the saturation by a factor in the range `degrees`."""

    degrees: Sequence[float] = (0.1, 1.9)

    def apply(self, image: Array) -> Array:
        return _enhanced(image, "Color", drawn(self.degrees))


class RandomSharpness(RandomColor):
    """Scales the sharpness by a factor in the range `degrees`."""

    def apply(self, image: Array) -> Array:
        return _enhanced(image, "Sharpness", drawn(self.degrees))


class Grayscale(PictureStep):
    num_output_channels: int = 1

    def apply(self, image: Array) -> Array:
        grey = np.asarray(to_pillow(image).convert("L"))
        return (
            grey if self.num_output_channels == 1 else np.dstack([grey] * self.num_output_channels)
        )


class RandomGrayscale(PictureStep):
    prob: float = 0.1

    def apply(self, image: Array) -> Array:
        return in_pillow(image, lambda picture: picture.convert("L").convert(picture.mode))


class Invert(PictureStep):
    def apply(self, image: Array) -> Array:
        return _operated(image, "invert")


class Equalize(PictureStep):
    def apply(self, image: Array) -> Array:
        return _operated(image, "equalize")


class AutoContrast(PictureStep):
    """Stretches each channel, less `cutoff` per cent at each end and the values in `ignore`."""

    cutoff: float = 0.0
    ignore: Extent | None = None

    def apply(self, image: Array) -> Array:
        return _operated(image, "autocontrast", self.cutoff, self.ignore)


class RandomPosterize(PictureStep):
    """Keeps a number of each byte's highest bits from the range `bits`."""

    bits: Extent = (8, 8)

    def apply(self, image: Array) -> Array:
        low, high = pair(self.bits)
        return _operated(image, "posterize", int(generator().integers(low, high + 1)))


class RandomSolarize(PictureStep):
    """Inverts the values in a random part of the range `threshold`, or all from one value up."""

    threshold: Sequence[int] = (0, 255)

    def apply(self, image: Array) -> Array:
        low, high = _two_whole_numbers(self.threshold)
        return np.where(
            (low <= image) & (image <= (255 if low == high else high)), 255 - image, image
        )


class GaussianBlur(PictureStep):
    """`kernel_size` and `sigma` are (along x, along y). With no sigma, the size chooses it."""

    kernel_size: Extent
    sigma: Range | None = None

    def apply(self, image: Array) -> Array:
        blurred, sigmas = image.astype(np.float32), np.broadcast_to(self.sigma or 0, 2)
        for axis, size, sigma in zip((1, 0), pair(self.kernel_size), sigmas, strict=True):
            if size < 1 or size % 2 == 0:
                raise InvalidValueError(f"GaussianBlur's kernel_size must be odd, not {size}.")
            bell = np.exp(
                -(((np.arange(size) - size // 2) / (sigma or size * 0.15 + 0.35)) ** 2) / 2
            )
            ends = [(size // 2 * (other == axis),) * 2 for other in range(image.ndim)]
            padded = np.pad(blurred, ends, "reflect")
            blurred = np.lib.stride_tricks.sliding_window_view(padded, size, axis) @ (
                bell / bell.sum()
            )
        return (blurred if image.dtype.kind == "f" else blurred.round()).astype(image.dtype)


class RandomSelectSubpolicy(RandomChoice):
    """One of some lists of (step, chance), in which each step is taken with its chance."""

    def __init__(self, policy: Sequence[Sequence[tuple[Callable[..., Any], float]]]) -> None:
        super().__init__(
            [Compose([RandomApply([step], prob) for step, prob in steps]) for steps in policy]
        )
