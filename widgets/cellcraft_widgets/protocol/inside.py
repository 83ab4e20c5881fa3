"""What the Inside tab shows of a text, of a layer's map, and of a part that is muted."""

from typing import Literal, TypeAlias, TypedDict

Alteration: TypeAlias = Literal["mute", "bypass", "head", "channel"]
MapSource: TypeAlias = Literal["data", "text", "table"]
MapMethod: TypeAlias = Literal["pca", "t-sne"]


class AlteredPart(TypedDict):
    nodes: list[str]
    """The node, and then the containers around it."""
    kind: Alteration
    number: int
    """That of the head or the channel."""
    label: str


class InsideStatus(TypedDict):
    altered: list[AlteredPart]
    tick: int
    """Grows when a part is muted, or the weights change from outside, so that views ask again."""


class WhatIfOffer(TypedDict):
    address: str
    heads: int
    channels: int


class WhatIfScore(TypedDict):
    name: str
    before: str
    after: str
    basis: str
    """What it was measured on."""


class Chance(TypedDict):
    name: str
    share: float
    before: float | None
    """Its share in the network as it is drawn, while a part is muted."""


class LayerGuess(TypedDict):
    name: str
    address: str
    guess: str
    share: float


class HeadView(TypedDict):
    picture: str
    node: str | None
    address: str
    number: int
    isMuted: bool


class Attended(TypedDict):
    layers: list[list[HeadView]]
    layer: int
    head: int
    picture: str
    """The chosen head's weights, with a pixel for each pair of tokens."""
    row: list[float]
    """Where the chosen token looks."""


class TextReading(TypedDict):
    tokens: list[str]
    position: int
    predicts: str
    surprises: list[tuple[float, str]]
    """For each token, its loss from 0 to 1, and in words. Empty unless it predicts the next."""
    summary: str
    chances: list[Chance]
    layers: list[LayerGuess]
    attention: Attended | None
    when: str


class LayerMap(TypedDict):
    address: str
    caption: str
    points: list[tuple[float, float, str, int]]
    """Each point's place in a square from 0 to 1, its label, and which of `groups` it is in."""
    groups: list[str]
    samples: list[int]
    """Each point's test sample. Empty where the points are tokens."""
    when: str


class WritingOffer(TypedDict):
    writes: bool
    chats: bool


class Written(TypedDict):
    """The latest continuation, as far as it has come."""

    prompt: str
    text: str
    isChat: bool
    isRunning: bool
    status: str
    remarks: list[str]
    fault: str
    when: str
    """Which weights wrote it, if not the design's as they were at rest."""
    isOutOfDate: bool
