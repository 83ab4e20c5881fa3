"""The step with which published models prepare their pictures."""

from typing import Any

from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.encoding import FitPicture
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import TensorDesc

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

    def resized(self, image: Any, blends: bool = True) -> Any:
        width, height = (
            self.scaled[::-1]
            if self.scaled[1:]
            else (side * self.scaled[0] // min(image.size) for side in image.size)
        )
        TensorDesc((height, width)).check_size()
        left, top = (width - self.width) // 2, (height - self.height) // 2
        image = image.resize((width, height), FILTERS.index(self.filter if blends else "nearest"))
        return image.crop((left, top, left + self.width, top + self.height))
