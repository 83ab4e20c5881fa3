"""What an exported page holds in place of a kernel."""

from typing import TypedDict

from cellcraft_widgets.protocol.drawing import Box, Card, Drawing, DrawnWire
from cellcraft_widgets.protocol.panels import (
    Details,
    Entry,
    ListedProblem,
    ListingText,
    SummaryTable,
)
from cellcraft_widgets.protocol.training import Reading


class PageNode(TypedDict):
    """A node, in the picture in which everything is open."""

    card: Card
    box: Box
    closed: tuple[Card, Box] | None
    """For a container, its card and box once it is collapsed."""


class PageNote(TypedDict):
    card: Card
    box: Box
    inside: str | None


class PageRun(TypedDict):
    message: str
    epochs: float
    train: list[Reading]
    test: list[Reading]
    events: list[tuple[float, str]]
    outOfDate: bool
    chartsAccuracy: bool
    scores: list[tuple[str, str, str, bool]]
    trivialAnswer: str


class Page(TypedDict):
    first: Drawing
    """The picture that the designer would begin with."""
    nodes: list[PageNode]
    """Each container comes before its members."""
    wires: list[DrawnWire]
    notes: list[PageNote]
    details: dict[str, Details]
    families: list[Entry]
    """An entry of the palette for each family, which gives it its colour."""
    problems: list[ListedProblem]
    tree: ListingText
    summary: SummaryTable
    run: PageRun | None
