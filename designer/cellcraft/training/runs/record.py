"""A run's `run.json`. Files live for ever: add fields with defaults, and change nothing."""

import json
from datetime import datetime
from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, Field, JsonValue, NonNegativeInt, PositiveInt, ValidationError

from cellcraft.training.runs.overlay import Overlay
from cellcraft_kernel.errors import FileError
from cellcraft_kernel.training.scoring import Score

FORMAT = "cellcraft-run"
VERSION = 2

Finite: TypeAlias = Annotated[float, Field(allow_inf_nan=False)]
Reading: TypeAlias = tuple[Finite, Finite | None, Finite | None]
"""After so many epochs, the loss and the accuracy."""


class Progress(BaseModel):
    """Where in its data a run stands."""

    epoch: NonNegativeInt
    step_in_epoch: NonNegativeInt
    steps_per_epoch: PositiveInt


class BestTest(BaseModel):
    """The test with the lowest loss, in a run that is to end with those weights."""

    reading: Reading
    scores: dict[str, Score] = {}
    is_restored: bool = False
    """Whether the run has gone back to them from later ones."""


class RunRecord(BaseModel):
    """What happened in one run. In a notebook it shows as its curves."""

    name: str = ""
    state: Literal[
        "running", "paused", "interrupted", "finished", "stopped", "failed", "pruned"
    ] = "finished"
    message: str = ""
    started: str = Field(
        default_factory=lambda: datetime.now().astimezone().isoformat("T", "seconds")
    )
    data: str = ""
    settings: dict[str, JsonValue] = {}
    parameters: int = 0
    seconds: Finite = 0.0
    steps: int = 0
    training: list[Reading] = []
    validation: list[Reading] = []
    events: list[tuple[Finite, str]] = []
    """Edits and changes of settings, each with the epoch at which it took effect."""
    diagnoses: list[str] = []
    tags: dict[str, JsonValue] = {}
    is_tested: bool = True
    """Whether the last figure is that of the weights that the run keeps."""
    scores: dict[str, Score] = {}
    """The task's scores of those weights on the test data, each beside its baseline."""
    best: BestTest | None = None
    progress: Progress | None = None
    token: str = ""
    """Tells a Trainer that the run under this number is still its own."""

    @property
    def loss(self) -> float | None:
        """That of the run's weights on the validation data, or None if they were not tested.

        Without such data it is that of the last training batches.
        """
        return self._last[1]

    @property
    def accuracy(self) -> float | None:
        return self._last[2]

    @property
    def _last(self) -> Reading:
        if self.best and self.best.is_restored and self.is_tested:
            return self.best.reading
        readings = self.validation or self.training
        is_known = readings and (self.is_tested or self.state == "running")
        return readings[-1] if is_known else (0, None, None)

    @property
    def main_score(self) -> Score | None:
        return next(iter(self.scores.values()), None)

    @property
    def can_go_on(self) -> bool:
        """Whether `Trainer.resume` takes it."""
        return self.state in ("paused", "interrupted") and self.progress is not None

    def _repr_svg_(self) -> str:
        return Overlay({"training": self.training, "validation": self.validation}).svg()

    def __repr__(self) -> str:
        figures = {"loss": self.loss, "accuracy": None if self.scores else self.accuracy}
        known = "".join(f", {name} {v:.4g}" for name, v in figures.items() if v is not None)
        known += f", {self.main_score}" * bool(self.scores)
        return f"<Run of {self.name}: {self.state} after {self.steps:,} steps{known}>"

    __str__ = __repr__


def to_bytes(record: RunRecord) -> bytes:
    content = {"format": FORMAT, "version": VERSION, **record.model_dump(mode="json")}
    lines = (f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in content.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def from_bytes(text: bytes, name: str) -> RunRecord:
    try:
        content = json.loads(text, parse_constant=lambda _: None)
        is_ours, version = content["format"] == FORMAT, int(content["version"])
    except (ValueError, LookupError, TypeError, RecursionError, OverflowError):
        is_ours = False
    if not is_ours:
        raise FileError(f"{name} is damaged, or is not the record of a run.")
    if version > VERSION:
        raise FileError(
            f"{name} is a run of version {version}, and this Cellcraft reads up to version "
            f"{VERSION}. Upgrade Cellcraft."
        )
    try:
        record = RunRecord.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise FileError(f"{name} is damaged at {place:.200}: {first['msg']}.") from None
    if version == 1 and record.validation and record.training:
        # Such a run was tested only at the ends of epochs, and may have learned on since.
        record.is_tested = record.validation[-1][0] >= record.training[-1][0]
    if not record.is_tested:
        record.scores = {}
    return record
