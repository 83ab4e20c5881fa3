"""Steps that make raw samples, such as a photo's file or a table's row, into a network's input."""

import io
import math
import os
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from cellcraft_kernel.arguments import as_array, check_count, check_number, check_positive
from cellcraft_kernel.data.preprocessing import Transform
from cellcraft_kernel.errors import FileError, InvalidTypeError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, TensorDesc, format_shape

PICTURE_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
"""Pillow reads these by itself. For some others it would start another program."""


@contextmanager
def opened_picture(source: str | os.PathLike[str] | bytes) -> Iterator[Any]:
    """The Pillow image in a file or in bytes. Faults while it is read are named after the file."""
    from PIL import Image, UnidentifiedImageError

    name = "The picture" if isinstance(source, bytes) else os.fspath(source)
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(file, formats=PICTURE_FORMATS)
        with image:
            yield image
    except UnidentifiedImageError:
        raise FileError(f"{name} is damaged, or is not a picture such as PNG or JPEG.") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise FileError(f"{name} cannot be read as a picture: {error}") from None


class FitPicture(Transform):
    """Any picture as channels×height×width from 0 to 1: upright, on white, and cropped to fit.

    It takes a path, a file's bytes, a Pillow image, or an array that is H×W or H×W×C, of bytes or
    of floats from 0 to 1.
    """

    channels: int
    height: int
    width: int

    def __post_init__(self) -> None:
        if self.channels not in (1, 3):
            raise InvalidValueError(f"A picture has 1 or 3 channels, not {self.channels!r}.")
        TensorDesc([check_count("size", side) for side in (self.height, self.width)]).check_size()

    def __call__(self, image: Any) -> Array:
        from PIL import Image

        if isinstance(image, str | os.PathLike | bytes):
            with opened_picture(image) as opened:
                opened.draft(None, (2 * max(self.height, self.width),) * 2)
                return self._fit(opened)
        if isinstance(image, Image.Image):
            return self._fit(image)
        array = as_array(image, "A picture")
        array = array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array
        if not array.size or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
            raise ShapeError(f"A picture is H×W or H×W×C, not {format_shape(array.shape)}.")
        levels = array * 255 if array.dtype.kind in "fb" else array
        return self._fit(Image.fromarray(np.round(levels).clip(0, 255).astype(np.uint8)))

    def _fit(self, image: Any) -> Array:
        from PIL import Image, ImageOps

        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, and not scale them.
            image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
        if image.has_transparency_data:
            paper = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(paper, image.convert("RGBA"))
        image = image.convert("L" if self.channels == 1 else "RGB")
        levels = np.atleast_3d(np.asarray(self.resized(image)))
        return np.asarray(levels.transpose(2, 0, 1) / np.float32(255))

    def resized(self, image: Any) -> Any:
        """A Pillow image at the network's size."""
        from PIL import Image, ImageOps

        return ImageOps.fit(image, (self.width, self.height), Image.Resampling.BILINEAR)


def column_key(name: object) -> str:
    """Names of columns match whatever their letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


class EncodeRow(Transform):
    """A table's row as features: a number as it is, and a category as one 1 among 0s.

    A row is a dict by column name, or a list in the order of `names`. A DataFrame is many rows.
    """

    names: tuple[str, ...]
    categories: tuple[tuple[str, ...], ...]
    """For each column its categories, or none if it holds numbers."""

    def __post_init__(self) -> None:
        if not self.names or len(self.names) != len(self.categories):
            raise InvalidValueError("EncodeRow needs names, and as many lists of categories.")

    @property
    def features(self) -> list[str]:
        return [
            name if category is None else f"{name}={category}"
            for name, categories in zip(self.names, self.categories, strict=True)
            for category in categories or [None]
        ]

    def each(self, samples: Any) -> list[Array]:
        rows = samples.to_dict("records") if hasattr(samples, "columns") else samples
        return super().each(rows)

    def __call__(self, image: Any) -> Array:
        cells = self._cells(image)
        codes = list(map(_code, self.names, self.categories, cells))
        return np.asarray(self.expand(np.array([codes]))[0])

    def _cells(self, row: Any) -> list[Any]:
        if isinstance(row, Mapping):
            by_key = {column_key(name): cell for name, cell in row.items()}
            if missing := [name for name in self.names if column_key(name) not in by_key]:
                raise InvalidValueError(f"The row has no value for {', '.join(missing)}.")
            return [by_key[column_key(name)] for name in self.names]
        if isinstance(row, str) or not hasattr(row, "__len__") or len(row) != len(self.names):
            raise InvalidTypeError(
                f"A row is a dict or a list with {', '.join(self.names):.200}, not {row!r:.60}."
            )
        return list(row)

    def expand(self, codes: Array) -> Array:
        """From a number or a category's index in each column, the features."""
        if not any(self.categories):
            return np.ascontiguousarray(codes, np.float32)
        blocks = [
            column[:, None] == np.arange(len(categories)) if categories else column[:, None]
            for column, categories in zip(codes.T, self.categories, strict=True)
        ]
        return np.concatenate(blocks, 1, dtype=np.float32)


def cell_text(cell: Any) -> str:
    """A value as a file would hold it. 3.0 is 3, since pandas makes whole numbers into floats."""
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15
    return "" if cell is None else str(int(cell)) if is_whole else str(cell).strip()


def _code(name: str, categories: Sequence[str], cell: Any) -> float:
    if categories:
        if cell_text(cell) not in categories:
            raise InvalidValueError(
                f"{name} is {cell!r:.60}, which was not in the training data. It can be: "
                f"{', '.join(categories):.300}."
            )
        return categories.index(cell_text(cell))
    try:
        if math.isfinite(number := float(cell)):
            return number
    except (TypeError, ValueError):
        pass
    raise InvalidValueError(f"{name} must be a number, not {cell!r:.60}.")


class Standardize(Transform):
    """`(sample - mean) / std`, with a figure for each place along one axis of the sample."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    axis: int = -1

    def __post_init__(self) -> None:
        if len(self.mean) != len(self.std) or self.axis not in (0, -1):
            raise InvalidValueError("Standardize needs a std for each mean, and axis 0 or -1.")
        for mean, std in zip(self.mean, self.std, strict=True):
            check_number("mean", mean, -math.inf)
            check_positive("std", std)

    def __call__(self, image: Any) -> Array:
        return np.asarray(self.forward(as_array(image, "A sample")[None])[0])

    def _figures(self, batch: Array) -> Array:
        sample = batch.shape[1:] or (1,)
        if sample[self.axis] != len(self.mean):
            raise ShapeError(
                f"The data was normalized with {len(self.mean)} features or channels, but a "
                f"sample is {format_shape(sample)}."
            )
        trailing = (1,) * (len(sample) - 1) if self.axis == 0 else ()
        return np.array([self.mean, self.std], np.float32).reshape(2, -1, *trailing)

    def forward(self, batch: Array) -> Array:
        mean, std = self._figures(batch)
        return np.asarray((batch - mean) / std, np.float32)

    def backward(self, batch: Array) -> Array:
        mean, std = self._figures(batch)
        return np.asarray(batch * std + mean, np.float32)


class Encoding(NamedTuple):
    """How raw samples became a dataset's inputs, and what its labels stand for."""

    steps: tuple[Transform, ...] = ()
    classes: tuple[str, ...] = ()
    label_scale: Standardize | None = None

    @property
    def input_scale(self) -> Standardize | None:
        return self.steps[-1] if self.steps and isinstance(self.steps[-1], Standardize) else None

    def unscaled(self, inputs: Array) -> Array:
        """A batch as it was before it was normalized, to show it."""
        return self.input_scale.backward(inputs) if self.input_scale else inputs

    def answers(self, outputs: Array) -> Any:
        """A network's outputs as a list of class names, or as numbers in the labels' own units."""
        if self.classes and outputs.shape[1:] == (len(self.classes),):
            return [self.classes[index] for index in outputs.argmax(1)]
        return self.label_scale.backward(outputs) if self.label_scale else outputs
