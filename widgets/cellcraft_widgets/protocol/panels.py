"""What the toolbar, the palette, the inspector and the text tabs show."""

from typing import Literal, TypeAlias, TypedDict

from cellcraft.design.analysis.problems import Problem
from cellcraft_widgets.protocol.drawing import Severity

Origin: TypeAlias = Literal["set", "default", "follows", "argument"]
Resolution: TypeAlias = Literal["mine", "theirs", "retry", "source", "confirm", "cancel", "dismiss"]
FileState: TypeAlias = Literal["saved", "saving", "unsaved", "conflict", "failed"]


class ListedProblem(TypedDict):
    node: str | None
    severity: Severity
    message: str
    fixes: list[str]
    searching: bool
    """Whether its fixes are still being tried."""


def describe_problem(problem: Problem, with_fixes: bool) -> ListedProblem:
    return {
        "node": problem.node_id or None,
        "severity": problem.severity,
        "message": problem.message,
        "fixes": [fix.label for fix in problem.fixes] if with_fixes else [],
        "searching": False,
    }


class Entry(TypedDict):
    """A node type or a template in the palette."""

    key: str
    name: str
    aliases: list[str]
    """What it is called elsewhere."""
    family: str
    colour: int | None
    """Which of the family colours it has. None is the neutral one."""
    help: str
    hint: str
    """The attributes that values typed after its name go to."""


class Field(TypedDict):
    """An attribute or a setting, and the control that edits it."""

    name: str
    label: str
    help: str
    control: Literal["text", "number", "flag", "choice"]
    options: list[str]
    text: str
    origin: Origin
    common: bool
    resettable: bool
    argument: str | None
    """Inside a block, the name of the argument that it is, or one under which it could be one."""


class Details(TypedDict):
    id: str
    help: str
    fields: list[Field]
    facts: list[tuple[str, str]]
    composite: bool
    """Whether it is a layer that can be looked into."""


class LayerInside(TypedDict):
    type: str
    picture: str
    """As SVG."""
    composites: list[str]
    """The addresses of the layers in it that can be looked into in turn."""


class ListingText(TypedDict):
    text: str
    lines: dict[str, list[int]]


class SummaryRow(TypedDict):
    node: str | None
    cells: list[str]


class SummaryTable(TypedDict):
    columns: list[str]
    rows: list[SummaryRow]


class Match(TypedDict):
    id: str
    address: str
    detail: str


class ExportChoice(TypedDict):
    label: str
    suffix: str
    detail: str
    opsets: list[int]
    """Those that can be asked for. Without any, there is no choice of precision either."""


class ExportMeasure(TypedDict):
    precision: str
    size: str
    score: str


class ExportComparison(TypedDict):
    score: str
    """The name of the rows' score, if there is data to measure one on."""
    rows: list[ExportMeasure]
    note: str


class Choices(TypedDict):
    code: list[str]
    exports: list[ExportChoice]


class CodeCell(TypedDict):
    text: str
    weights: str | None
    """The name of the file that was written for the code to load."""


class FileRemedy(TypedDict):
    label: str
    choice: Resolution


class FileStatus(TypedDict):
    state: FileState
    name: str
    notice: str
    remedies: list[FileRemedy]
