"""Steps that move a picture's pixels: borders, crops, flips and turns."""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

import numpy as np

from cellcraft.dataset.chance import generator
from cellcraft.dataset.vision.pictures import Decode, PictureStep, Range, drawn, in_pillow
from cellcraft.ops.windows import Extent, pair
from cellcraft_kernel.data.preprocessing import Inter, Resize
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, format_shape

Colour = int | tuple[int, ...]


class Border(StrEnum):
    CONSTANT = "constant"
    EDGE = "edge"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"


class Pad(PictureStep):
    """Adds a border: one width, (at the sides, above and below), or (left, top, right, bottom)."""

    padding: Extent
    fill_value: Colour = 0
    padding_mode: Border = Border.CONSTANT

    def apply(self, image: Array) -> Array:
        left, top, right, bottom = (pair(self.padding) * 2)[:4]
        ends = [(top, bottom), (left, right), (0, 0)][: image.ndim]
        padded = np.pad(image, ends, Border(self.padding_mode).value)
        if self.padding_mode == Border.CONSTANT:
            padded[...] = self.fill_value
            padded[top : top + len(image), left : left + image.shape[1]] = image
        return np.asarray(padded)


class Crop(PictureStep):
    """The part whose upper left corner is at `coordinates`, (y, x)."""

    coordinates: Sequence[int]
    size: Extent

    def apply(self, image: Array) -> Array:
        (top, left), (height, width) = self.coordinates, pair(self.size)
        part = image[top : top + height, left : left + width]
        if part.shape[:2] != (height, width):
            raise ShapeError(
                f"Cannot cut {height}×{width} at ({top}, {left}) from {format_shape(image.shape)}. "
                "Resize or pad the image first."
            )
        return part


def _anywhere(image: Array, height: int, width: int) -> tuple[int, int]:
    spare = np.maximum(np.subtract(image.shape[:2], (height, width)), 0)
    top, left = generator().integers(spare + 1).tolist()
    return top, left


class RandomCrop(PictureStep):
    size: Extent
    padding: Extent | None = None
    pad_if_needed: bool = False
    fill_value: Colour = 0
    padding_mode: Border = Border.CONSTANT

    def apply(self, image: Array) -> Array:
        height, width = pair(self.size)
        image = Pad(self.padding or 0, self.fill_value, self.padding_mode).apply(image)
        if self.pad_if_needed:
            lacking = max(width - image.shape[1], 0), max(height - len(image), 0)
            image = Pad(lacking, self.fill_value, self.padding_mode).apply(image)
        return Crop(_anywhere(image, height, width), self.size).apply(image)


def _random_box(
    image: Array, scale: Range, ratio: Sequence[float], attempts: int
) -> tuple[int, int] | None:
    """A height and a width that fit, with a random share of the area and a random shape."""
    for _ in range(attempts):
        area = drawn(scale) * len(image) * image.shape[1]
        aspect = math.exp(drawn([math.log(bound) for bound in ratio]))
        height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < height <= len(image) and 0 < width <= image.shape[1]:
            return height, width
    return None


class RandomResizedCrop(PictureStep):
    """A part with a share of the area in `scale` and a width to height in `ratio`, resized."""

    size: Extent
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Inter = Inter.LINEAR
    max_attempts: int = 10

    def apply(self, image: Array) -> Array:
        if box := _random_box(image, self.scale, self.ratio, self.max_attempts):
            corner = _anywhere(image, *box)
        else:
            height, width = image.shape[:2]
            box = (
                min(height, round(width / self.ratio[0])),
                min(width, round(height * self.ratio[1])),
            )
            corner = (height - box[0]) // 2, (width - box[1]) // 2
        return Resize(pair(self.size), self.interpolation)(Crop(corner, box).apply(image))


class RandomCropDecodeResize(RandomResizedCrop):
    """RandomResizedCrop, of a file's bytes."""

    def __call__(self, image: Any) -> Array:
        return super().__call__(Decode()(image))


class RandomErasing(PictureStep):
    """Fills a random box of a C×H×W image with `value`, or with noise if that is "random"."""

    prob: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Any = 0
    inplace: bool = False
    max_attempts: int = 10

    def apply(self, image: Array) -> Array:
        erased = image if self.inplace else image.copy()
        pixels = np.moveaxis(erased, 0, -1)
        if box := _random_box(pixels, self.scale, self.ratio, self.max_attempts):
            part = Crop(_anywhere(pixels, *box), box).apply(pixels)
            part[...] = (
                generator().normal(size=part.shape) if self.value == "random" else self.value
            )
        return erased


class CutOut(PictureStep):
    """Sets random squares to zero. They may hang over the edge."""

    length: int
    num_patches: int = 1
    is_hwc: bool = True

    def apply(self, image: Array) -> Array:
        cut = image.copy()
        pixels = cut if self.is_hwc else np.moveaxis(cut, 0, -1)
        for _ in range(self.num_patches):
            top, left = generator().integers(pixels.shape[:2]) - self.length // 2
            pixels[max(top, 0) : top + self.length, max(left, 0) : left + self.length] = 0
        return cut


class HorizontalFlip(PictureStep):
    def apply(self, image: Array) -> Array:
        return image[:, ::-1]


class VerticalFlip(PictureStep):
    def apply(self, image: Array) -> Array:
        return image[::-1]


class RandomHorizontalFlip(HorizontalFlip):
    prob: float = 0.5


class RandomVerticalFlip(VerticalFlip):
    prob: float = 0.5


def _options(image: Array, resample: Inter, fill: Colour) -> dict[str, Any]:
    if resample not in (Inter.NEAREST, Inter.LINEAR, Inter.CUBIC, Inter.PILCUBIC):
        raise InvalidValueError(
            f"A turn resamples by NEAREST, BILINEAR or BICUBIC, not {resample}."
        )
    colour = (fill,) * np.atleast_3d(image).shape[2] if isinstance(fill, int) else fill
    return {"resample": Inter(resample).in_pillow, "fillcolor": colour}


class Rotate(PictureStep):
    """Turns counter-clockwise about `center`, (x, y). With `expand`, all of the picture stays."""

    degrees: Any
    resample: Inter = Inter.NEAREST
    expand: bool = False
    center: tuple[float, float] | None = None
    fill_value: Colour = 0

    def _angle(self) -> float:
        return float(self.degrees)

    def apply(self, image: Array) -> Array:
        options = _options(image, self.resample, self.fill_value)
        options |= {"expand": self.expand, "center": self.center}
        return in_pillow(image, lambda picture: picture.rotate(self._angle(), **options))


class RandomRotation(Rotate):
    """`degrees` is a range, or the most to either side."""

    def _angle(self) -> float:
        return drawn(self.degrees)


class RandomAffine(PictureStep):
    """Turns clockwise, shears and scales about the centre, and then shifts.

    `translate` is a range of shares of the width, or that and one of the height. `shear` is
    degrees along x, a range of them, or that and a range along y.
    """

    degrees: Range
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Range | None = None
    resample: Inter = Inter.NEAREST
    fill_value: Colour = 0

    def apply(self, image: Array) -> Array:
        from PIL import Image

        def both_axes(given: Range | None) -> Array:
            ranges = (given[:2], given[2:]) if isinstance(given, Sequence) else (given, 0)
            return np.array([drawn(each or 0) for each in ranges])

        size = np.array(image.shape[1::-1])
        angle, (along_x, along_y) = (
            math.radians(drawn(self.degrees)),
            np.radians(both_axes(self.shear)),
        )
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        shear = np.array([[1, 0], [-math.tan(along_y), 1]]) @ [[1, -math.tan(along_x)], [0, 1]]
        back = np.linalg.inv(turn @ shear * drawn(self.scale or (1, 1)))
        offset = size / 2 - back @ (size / 2 + both_axes(self.translate) * size)
        matrix = np.column_stack([back, offset]).ravel().tolist()
        options = _options(image, self.resample, self.fill_value)
        return in_pillow(
            image, lambda p: p.transform(p.size, Image.Transform.AFFINE, matrix, **options)
        )
