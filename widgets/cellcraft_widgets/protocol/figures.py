"""The pictures, tables and small charts of the Data, Training, Inside and Runs tabs."""

from typing import Literal, NotRequired, TypeAlias, TypedDict


class _Titled(TypedDict):
    title: str
    when: NotRequired[str]
    """Dates a figure that the training has since left behind."""


class PictureFigure(_Titled):
    kind: Literal["picture", "drawing"]
    """A drawing is SVG, and takes the room that there is."""
    source: str
    caption: str


class GalleryFigure(_Titled):
    kind: Literal["gallery"]
    items: list[tuple[str, str, int | None]]
    """Each picture's source and caption, and the sample that it shows."""
    large: NotRequired[bool]


class PassagesFigure(_Titled):
    kind: Literal["passages"]
    items: list[tuple[str, str, int]]
    """Each text and its caption, and the sample that it is."""


class ContinuationFigure(_Titled):
    kind: Literal["continuation"]
    given: str
    added: str


class TableFigure(_Titled):
    kind: Literal["table"]
    columns: list[str]
    rows: list[list[str]]


class BarsFigure(_Titled):
    kind: Literal["bars"]
    items: list[tuple[str, float, str]]
    """Each bar's name, its length from 0 to 1, and its figure."""
    coloured: bool


class NumbersFigure(_Titled):
    kind: Literal["numbers"]
    rows: list[list[str]]
    caption: str


class HistogramFigure(_Titled):
    kind: Literal["histogram"]
    counts: list[int]
    ends: tuple[str, str]


class MatrixFigure(_Titled):
    kind: Literal["matrix"]
    classes: list[str]
    counts: list[list[int]]


Figure: TypeAlias = (
    PictureFigure
    | GalleryFigure
    | PassagesFigure
    | ContinuationFigure
    | TableFigure
    | BarsFigure
    | NumbersFigure
    | HistogramFigure
    | MatrixFigure
)
