"""What the Data, Training, Inside and Runs tabs show."""

from typing import Literal, NotRequired, TypeAlias, TypedDict

from cellcraft_widgets.protocol.figures import Figure
from cellcraft_widgets.protocol.panels import Field, ListedProblem

Reading: TypeAlias = tuple[float, float | None, float | None]
"""The epoch, the loss and the accuracy."""
Phase: TypeAlias = Literal[
    "idle", "preparing", "running", "paused", "finished", "stopped", "refused"
]
Measure: TypeAlias = Literal["activations", "gradients", "time", "memory", "parameters"]


class PinnedDiagnosis(TypedDict):
    nodes: list[str]
    """The node that it is pinned to, and then the containers around it."""
    message: str
    remedy: str
    fixes: list[str]


class TrainingStatus(TypedDict):
    phase: Phase
    message: str
    fraction: float
    epochs: float
    chartsAccuracy: bool
    scores: list[tuple[str, str, str, bool]]
    """Each score's name, its figure, the baseline's, and whether it is better than that."""
    trivialAnswer: str
    tick: int
    """Grows whenever the weights may have changed, so that views ask again."""
    problems: list[ListedProblem]
    diagnoses: list[PinnedDiagnosis]
    events: list[tuple[float, str]]
    outOfDate: bool
    """Whether the curves are those of another network, or of other weights."""
    interrupted: int | None
    """The number of a run that was cut off, which the tab offers to go on with."""


class TrainingPlan(TypedDict):
    fields: list[Field]
    code: str


class DeviceChoice(TypedDict):
    name: str
    available: bool
    detail: str


class DataSheet(TypedDict):
    fields: list[Field]
    summary: str
    fault: str
    notice: str
    """How the data stands to what the network was trained for, if that is not the same."""
    problems: list[ListedProblem]
    canFit: NotRequired[bool]
    """Whether there is an edit that brings this network nearer to the data."""
    template: NotRequired[str]
    """The title of a template that is offered in place of a network of another kind."""
    figures: list[Figure]


class Colours(TypedDict):
    nodes: dict[str, tuple[float, str]]
    """For each node, where its figure lies between the ends, and the figure."""
    ends: tuple[str, str]
    profile: list[tuple[str, str]]
    """The innermost nodes' ids and addresses, unless they are too many for a bar each."""


class TriedSample(TypedDict):
    figures: list[Figure]
    count: int
    noun: str
    """What one sample of this data is called."""
    takesPictures: bool


class PassStep(TypedDict):
    node: str | None
    title: str
    count: int
    figures: list[Figure]


class RunRow(TypedDict):
    id: int
    name: str
    data: str
    state: str
    detail: str
    remarks: str
    parameters: int
    seconds: float
    accuracy: float | None
    score: float | None
    """The main score, signed so that more is better."""
    scoreText: str
    loss: float | None
    isBest: bool
    """Whether it is the best trial of its sweep."""
    canGoOn: bool


class RunList(TypedDict):
    rows: list[RunRow]
    folder: str
    unreadable: list[str]


class Curve(TypedDict):
    id: int
    readings: list[Reading]


class RunComparison(TypedDict):
    curves: list[Curve]
    figures: list[Figure]


class SweepField(TypedDict):
    key: str
    label: str
    text: str
    example: str


class SweepFields(TypedDict):
    fields: list[SweepField]


class SweepStatus(TypedDict):
    running: bool
    message: str
    arrived: int
