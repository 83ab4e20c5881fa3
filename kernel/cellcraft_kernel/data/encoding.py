"""Steps that make raw samples, such as a photo's file or a table's row, into a network's input."""

import io
import itertools
import math
import os
import unicodedata
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cellcraft_kernel.arguments import as_array, check_count, check_number, check_positive
from cellcraft_kernel.data.dates import CYCLES, phases, read_date, written_date
from cellcraft_kernel.data.preprocessing import Transform
from cellcraft_kernel.data.tokenizers import Tokenizer
from cellcraft_kernel.errors import FileError, InvalidTypeError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, TensorDesc, format_shape

PICTURE_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
"""Pillow reads these by itself. For some others it would start another program."""
DEEP_MODES = ("I", "F")
"""How Pillow's modes for grey pictures of more than 8 bits begin."""
GAPS = frozenset(("", "na", "n/a", "#n/a", "nan", "nat", "null", "?", "-", "--", "<na>"))
"""What stands for a missing value in a table, in lower case."""
GAP_CATEGORY = "(missing)"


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

    def resized(self, image: Any, blends: bool = True) -> Any:
        """A Pillow image at the network's size. A mask's pixels must not be blended."""
        from PIL import Image, ImageOps

        method = Image.Resampling.BILINEAR if blends else Image.Resampling.NEAREST
        return ImageOps.fit(image, (self.width, self.height), method)


class FitDeepPicture(FitPicture):
    """A FitPicture for grey pictures of floats or of more than 8 bits, which keeps their levels.

    `black` becomes 0 and `white` 1. An H×W array that is not of bytes holds such levels too.
    """

    black: float
    white: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("white - black", self.white - self.black)

    def __call__(self, image: Any) -> Array:
        from PIL import Image

        if isinstance(image, np.ndarray) and image.ndim == 2 and image.dtype != np.uint8:
            image = Image.fromarray(as_array(image, "A picture").astype(np.float32))
        return super().__call__(image)

    def _fit(self, image: Any) -> Array:
        from PIL import Image, ImageOps

        if not image.mode.startswith(DEEP_MODES):
            return super()._fit(image)
        levels = np.asarray(ImageOps.exif_transpose(image), np.float64)
        shares = ((levels - self.black) / (self.white - self.black)).astype(np.float32)
        return np.stack([np.asarray(self.resized(Image.fromarray(shares)))] * self.channels)


def column_key(name: object) -> str:
    """Names of columns match whatever their letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


def frame_rows(samples: Any) -> Any:
    """A DataFrame as a list of dicts. Anything else comes back as it is."""
    if hasattr(samples, "itertuples"):
        return samples.to_dict("records")
    if hasattr(samples, "columns"):
        import narwhals

        return narwhals.from_native(samples, eager_only=True).rows(named=True)
    return samples


class EncodeRow(Transform):
    """A table's row as features.

    A number stays as it is, and a category is one 1 among 0s. A date is its days since 1970, and
    its place in the year, the week and perhaps the day.

    A row is a dict by column name, or a list in the order of `names`. A DataFrame is many rows.
    Each field below has an entry for every column, or is empty if no column needs one.
    """

    modality: ClassVar[str] = "table"

    names: tuple[str, ...]
    categories: tuple[tuple[str, ...], ...]
    """No categories mean that the column holds numbers or dates."""
    origins: tuple[float, ...] = ()
    """What is subtracted first, where float32 could not tell the values apart."""
    fills: tuple[float, ...] = ()
    """The code that takes a gap's place: a median, a category's index, or -1 for no category."""
    cycles: tuple[int, ...] = ()
    """How many of the year, the week and the day a date is placed in. 0 if it is no date."""
    day_first: tuple[bool | None, ...] = ()
    """How a date such as 01/02/2024 is read. None refuses it."""

    def __post_init__(self) -> None:
        if not self.names or len(self.names) != len(self.categories):
            raise InvalidValueError("EncodeRow needs names, and as many lists of categories.")
        further = (self.origins, self.fills, self.cycles, self.day_first)
        if any(len(entries) not in (0, len(self.names)) for entries in further):
            raise InvalidValueError("EncodeRow needs an entry for each column, or none at all.")
        for number in (*self.origins, *self.fills):
            check_number("An origin or a fill", number, -math.inf)
        for count in self.cycles:
            check_count("cycles", count, 0, len(CYCLES))

    @cached_property
    def columns(self) -> list["RowColumn"]:
        fields = (self.names, self.categories, self.origins, self.cycles, self.day_first)
        return [
            RowColumn(name, categories, origin or 0.0, cycles or 0, day_first)
            for name, categories, origin, cycles, day_first in itertools.zip_longest(*fields)
        ]

    @property
    def features(self) -> list[str]:
        return [feature for column in self.columns for feature in column.features]

    @property
    def starts(self) -> list[int]:
        """Where each column's features begin, and lastly how many there are."""
        return [0, *itertools.accumulate(len(column.features) for column in self.columns)]

    def each(self, samples: Any) -> list[Array]:
        return super().each(frame_rows(samples))

    def __call__(self, image: Any) -> Array:
        return np.asarray(self.expand(np.array([self.codes(image)], np.float64))[0])

    def codes(self, row: Any) -> list[float]:
        pairs = zip(self.columns, self.cells(row), strict=True)
        return [column.code(cell, bool(self.fills)) for column, cell in pairs]

    def cells(self, row: Any) -> list[Any]:
        if isinstance(row, Mapping):
            by_key = {column_key(name): cell for name, cell in row.items()}
            if missing := [name for name in self.names if column_key(name) not in by_key]:
                gap = " Give None for a gap." * bool(self.fills)
                raise InvalidValueError(f"The row has no value for {', '.join(missing)}.{gap}")
            return [row.get(name, by_key[column_key(name)]) for name in self.names]
        if isinstance(row, str) or not hasattr(row, "__len__") or len(row) != len(self.names):
            raise InvalidTypeError(
                f"A row is a dict or a list with {', '.join(self.names):.200}, not {row!r:.60}."
            )
        return list(row)

    def decode(self, features: Array) -> list[str]:
        """The cells of a row that has these features, as far as float32 tells."""
        spans = zip(self.columns, itertools.pairwise(self.starts), strict=True)
        return [column.cell(features[start:end]) for column, (start, end) in spans]

    def expand(self, codes: Array) -> Array:
        """The features, from each column's number, days or category's index. NaN is a gap."""
        if self.fills:
            codes = np.where(np.isnan(codes), self.fills, codes)
        if not any(self.categories) and not any(self.cycles):
            return np.ascontiguousarray(codes - self.origins if self.origins else codes, np.float32)
        blocks = [column.expand(own) for column, own in zip(self.columns, codes.T, strict=True)]
        return np.concatenate(blocks, 1, dtype=np.float32)


class RowColumn(NamedTuple):
    """What an EncodeRow knows of one column."""

    name: str
    categories: tuple[str, ...]
    origin: float
    cycles: int
    day_first: bool | None

    @property
    def kind(self) -> str:
        if self.cycles:
            return "dates with times" if self.cycles == len(CYCLES) else "dates"
        return "categories" if self.categories else "numbers"

    @property
    def features(self) -> list[str]:
        if self.categories:
            return [f"{self.name}={category}" for category in self.categories]
        first = f"{self.name} in days" if self.cycles else self.name
        cycles = itertools.product(list(CYCLES)[: self.cycles], ("sin", "cos"))
        return [
            f"{first} {'+-'[self.origin > 0]} {abs(self.origin):.17g}" if self.origin else first,
            *(f"{self.name}: {function} of {cycle}" for cycle, function in cycles),
        ]

    def code(self, cell: Any, takes_gaps: bool) -> float:
        """A raw cell's number, days or category's index, or NaN for a gap."""
        text = cell_text(cell)
        if text in self.categories:
            return self.categories.index(text)
        if takes_gaps and text.lower() in GAPS:
            return math.nan
        if self.categories:
            raise InvalidValueError(
                f"{self.name} is {cell!r:.60}, which was not in the training data. It can be: "
                f"{', '.join(self.categories):.300}."
            )
        if self.cycles:
            if (days := read_date(text, self.day_first)) is not None:
                return days
            raise InvalidValueError(
                f"{self.name} must be a date like 2024-01-31, not {cell!r:.60}."
            )
        with suppress(TypeError, ValueError, OverflowError):
            if math.isfinite(number := float(cell)):
                return number
        raise InvalidValueError(f"{self.name} must be a number, not {cell!r:.60}.")

    def cell(self, features: Array) -> str:
        if self.categories:
            return self.categories[features.argmax()] if features.max() > 0.5 else ""
        value = float(features[0])
        if self.cycles == len(CYCLES):
            return written_date(round((value + self.origin) * 1440) / 1440)
        if self.cycles:
            return written_date(round(value + self.origin))
        # Undoing a scale leaves an error in the last digits.
        return cell_text(round(float(f"{value:.6g}"), 6 if abs(value) < 1e-6 else 12) + self.origin)

    def expand(self, codes: Array) -> Array:
        if self.categories:
            return np.asarray(codes[:, None] == np.arange(len(self.categories)))
        values = codes[:, None] - self.origin
        return np.hstack([values, phases(codes, self.cycles)]) if self.cycles else values


def cell_text(cell: Any) -> str:
    """A value as a file would hold it. 3.0 is 3, since pandas makes whole numbers into floats."""
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15
    return "" if cell is None else str(int(cell)) if is_whole else str(cell).strip()


class Standardize(Transform):
    """`(sample - mean) / std`, with a figure for each place along one axis of the sample."""

    modality: ClassVar[str] = "array"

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
    task: str = ""
    """Empty for a class or numbers, or "segment", "forecast", "next_token" or "reconstruct"."""
    label: str = ""
    """The name of the labels' column."""

    @property
    def modality(self) -> str:
        """The kind of data: "table", "picture", "mask", "text", "series", or else "array"."""
        modality = self.steps[0].modality if self.steps else "array"
        return "mask" if (modality, self.task) == ("picture", "segment") else modality

    @property
    def tokenizer(self) -> Tokenizer | None:
        return next((step for step in self.steps if isinstance(step, Tokenizer)), None)

    @property
    def input_scale(self) -> Standardize | None:
        return self.steps[-1] if self.steps and isinstance(self.steps[-1], Standardize) else None

    def unscaled(self, inputs: Array) -> Array:
        """A batch as it was before it was normalized, to show it."""
        return self.input_scale.backward(inputs) if self.input_scale else inputs

    def last_values(self, inputs: Array) -> Array:
        """Of a series' windows, the target's last value in its own units, as N×1."""
        return self.unscaled(inputs)[:, -1, :1]

    def answers(self, outputs: Array) -> Any:
        """A network's outputs as a list of class names, or as numbers in the labels' own units.

        For masks they are each pixel's index into `classes`, and for running text the next token.
        """
        if self.task == "segment" and outputs.ndim > 2:
            return outputs.argmax(1)
        if self.task == "next_token" and self.tokenizer and outputs.ndim == 3:
            return self.tokenizer.pieces(outputs[:, -1, : self.tokenizer.size].argmax(1))
        if self.classes and outputs.shape[1:] == (len(self.classes),):
            return [self.classes[index] for index in outputs.argmax(1)]
        return self.label_scale.backward(outputs) if self.label_scale else outputs
