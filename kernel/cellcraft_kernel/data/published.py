"""The steps with which published models prepare their texts and pictures."""

from functools import lru_cache
from typing import Any

import numpy as np

from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.encoding import FitPicture
from cellcraft_kernel.data.preprocessing import Transform
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, UnsupportedError
from cellcraft_kernel.graph import Array, TensorDesc

FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
"""Pillow's, in the order of their numbers."""


class FitAsPublished(FitPicture):
    """A FitPicture that scales to a size of its own, and then cuts out the middle."""

    scaled: tuple[int, ...]
    """The height and the width, or only the shorter side."""
    filter: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.scaled) not in (1, 2) or self.filter not in FILTERS:
            raise InvalidValueError(
                f"A picture cannot be scaled to {self.scaled} by {self.filter}."
            )
        TensorDesc([check_count("size", side) for side in (self.scaled * 2)[:2]]).check_size()

    def resized(self, image: Any) -> Any:
        width, height = (
            self.scaled[::-1]
            if self.scaled[1:]
            else (side * self.scaled[0] // min(image.size) for side in image.size)
        )
        TensorDesc((height, width)).check_size()
        left, top = (width - self.width) // 2, (height - self.height) // 2
        image = image.resize((width, height), FILTERS.index(self.filter))
        return image.crop((left, top, left + self.width, top + self.height))


class Tokenize(Transform):
    """A text as the ids of its tokens. In a batch, shorter texts are padded at their end."""

    definition: str
    """The JSON from which the `tokenizers` library makes the tokenizer."""
    padding: int
    longest: int
    """The number of tokens after which a text is cut."""

    def __call__(self, image: Any) -> Array:
        return self.each([image])[0]

    def each(self, samples: Any) -> list[Array]:
        texts = [samples] if isinstance(samples, str) else list(samples)
        for text in texts:
            if not isinstance(text, str):
                raise InvalidTypeError(f"The network takes texts, not {text!r:.60}.")
        rows = [each.ids for each in _tokenizer(self.definition, self.longest).encode_batch(texts)]
        width = max([1, *map(len, rows)])
        return [np.array(row + [self.padding] * (width - len(row)), np.int64) for row in rows]

    def decode(self, ids: Any) -> str:
        """The text that these ids stand for, without the special tokens."""
        return str(_tokenizer(self.definition, self.longest).decode(np.ravel(ids).tolist()))

    def __repr__(self) -> str:
        return f"Tokenize(padding={self.padding}, longest={self.longest})"


@lru_cache(maxsize=4)
def _tokenizer(definition: str, longest: int) -> Any:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise UnsupportedError(
            "This model's texts need a tokenizer. Run `pip install tokenizers`."
        ) from None
    try:
        tokenizer = Tokenizer.from_str(definition)
    except Exception as error:  # The library raises no narrower kind.
        raise InvalidValueError(f"The model's tokenizer is damaged: {error}.") from None
    tokenizer.no_padding()
    tokenizer.enable_truncation(longest)
    return tokenizer
