"""What the canvas draws."""

from typing import Literal, TypeAlias, TypedDict

Box: TypeAlias = tuple[float, float, float, float]
"""Left, top, width and height."""
Severity: TypeAlias = Literal["error", "warning"]
CardKind: TypeAlias = Literal[
    "block",
    "sequential",
    "list",
    "input",
    "output",
    "layer",
    "function",
    "parameter",
    "constant",
    "reuse",
    "note",
]


class Complaint(TypedDict):
    severity: Severity
    message: str


class Repeat(TypedDict):
    """Equal blocks in a row. While they are folded, the first is drawn for them all."""

    members: list[str]
    folded: bool


class Card(TypedDict):
    """A node or a sticky note."""

    id: str
    kind: CardKind
    parent: str | None
    name: str
    address: str
    type: str
    caption: str
    family: str
    contents: list[str]
    """The families of the first layers inside a collapsed container."""
    rows: list[tuple[str, str]]
    """Lines under the title, each with a left and a right part: a parameter and its shape."""
    inputs: list[str]
    optional: list[int]
    """The inputs that need no wire."""
    outputs: list[str]
    repeat: Repeat | None
    problem: Complaint | None
    open: bool
    composite: bool
    """Whether it is a layer of several operators, and so worth looking into."""
    frozen: bool
    shares: str | None


class DrawnWire(TypedDict):
    source: str
    output: int
    target: str
    port: int
    shape: str


class Crumb(TypedDict):
    id: str | None
    name: str


class Outline(TypedDict):
    """What is true of the picture as a whole."""

    revision: int
    picture: str
    """Changes when the whole picture is another one, so that the view fits it afresh."""
    trail: list[Crumb]
    ordered: bool
    """Whether what is shown is the inside of a container that orders its members."""
    parameters: int
    empty: bool
    imported: bool
    """Whether the network is still the operators of a file, and has no layer."""
    canUndo: bool
    canRedo: bool


class Drawing(TypedDict):
    """All that the canvas shows of the network, or of the inside of one container."""

    cards: dict[str, Card]
    boxes: dict[str, Box]
    wires: dict[str, DrawnWire]
    outline: Outline
