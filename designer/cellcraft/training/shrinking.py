"""What an ONNX export gains and loses in a narrower precision: its size, and its test score."""

import tempfile
from pathlib import Path
from typing import Any, Literal, NamedTuple

from cellcraft.api.design import Design
from cellcraft.files.exporting import ExportReport
from cellcraft.inside.answers import scores
from cellcraft.training.trainer import Trainer
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.training.scoring import Score

Precision = Literal["float32", "float16", "int8"]
MOST_TESTED = 2000
"""About how many samples of a larger test part are scored, taken at even distances."""


class Measured(NamedTuple):
    precision: Precision
    size: int
    """In bytes, with the files beside it."""
    score: Score | None

    @property
    def size_as_text(self) -> str:
        return f"{self.size / 1e6:,.1f} MB" if self.size >= 1e6 else f"{self.size / 1e3:.1f} kB"

    def as_json(self) -> dict[str, Any]:
        scores = {self.score.name: self.score.value} if self.score else {}
        return {"precision": self.precision, "bytes": self.size, "scores": scores}

    def __str__(self) -> str:
        return f"{self.precision}: {self.size_as_text}" + (f", {self.score}" if self.score else "")


def parts_of(trainer: Trainer) -> tuple[Dataset, Dataset | None]:
    """A Trainer's training and test data, as its design takes them."""
    meeting, test = trainer.meeting()
    return meeting.data, test


class _Int8Report(ExportReport):
    """The file was checked against a quantized copy, which itself differs from the design."""

    _original = "the design's int8 copy"


def export_in(
    design: Design, path: Path, precision: Precision, samples: Dataset | None, **options: Any
) -> ExportReport:
    """Export as `Design.export` does. For int8, the design is first quantized on `samples`."""
    if precision != "int8":
        return design.export(path, precision=precision, **options)
    if samples is None:
        raise InvalidValueError("int8 needs samples, which show what range each layer meets.")
    return _Int8Report(**vars(design.quantize(samples).export(path, **options)))


def tested_part(test: Dataset) -> Dataset:
    return test[:: -(-len(test) // MOST_TESTED)] if len(test) > MOST_TESTED else test


def before_and_after(
    design: Design,
    precision: Precision,
    samples: Dataset | None,
    test: Dataset | None,
    **options: Any,
) -> list[Measured]:
    """Write the model in float32 and in this precision, and measure the two files."""

    def measured(each: Precision) -> Measured:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.onnx"
            report = export_in(design, path, each, samples, check=False, **options)
            size = sum(file.stat().st_size for file in report.files)
            found = scores(Design.open(path), tested_part(test)) if test else {}
        return Measured(each, size, next(iter(found.values()), None))

    after = measured(precision)  # First, since it is the one that may be refused.
    return [measured("float32"), after]
