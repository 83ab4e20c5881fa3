"""What a network is to do with data: the output that this takes, its loss, and its scores.

`task_of(data)` gives the Task. A baseline is what an answer that needs no network scores, where
that answer is taken from the training part.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from cellcraft_kernel.data.columns import parts
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.tallies import (
    ClassTally,
    ErrorTally,
    PixelTally,
    Tally,
    TokenTally,
    TwoClassTally,
    class_counts,
)
from cellcraft_kernel.graph import Array, Shape, format_shape

Baseline = tuple[str, dict[str, float]]
"""The trivial answer in words, and its scores."""


class Task(ABC):
    name: ClassVar[str]
    class_axis: ClassVar[int | None] = None
    """The output's axis that has a score for each class. None where it gives numbers."""
    settings: ClassVar[Mapping[str, Any]] = {}
    """The training settings that suit it, where they are not the usual ones."""

    @property
    def has_classes(self) -> bool:
        return self.class_axis is not None

    @property
    def loss(self) -> str:
        return "CrossEntropyLoss" if self.has_classes else "MSELoss"

    def is_trivial(self, data: Dataset) -> bool:
        """Whether there is only one class, and so nothing to learn."""
        return False

    @abstractmethod
    def output_shape(self, data: Dataset) -> Shape:
        """What the network must give for one sample."""

    @abstractmethod
    def reason(self, data: Dataset) -> str:
        """Why it must give that, as the start of a sentence."""

    @abstractmethod
    def tally(self, data: Dataset, output: Shape) -> Tally:
        """An empty tally, for a network that gives this shape for a sample of the data."""

    @abstractmethod
    def baseline(self, train: Dataset, test: Dataset) -> Baseline: ...

    def __repr__(self) -> str:
        return f"<Task {self.name}>"


class Classify(Task):
    name, class_axis = "classify", 1

    def count(self, data: Dataset) -> int:
        """The number of classes."""
        return len(data.classes) or max(int(part.max()) for _, part in parts(data.labels)) + 1

    def is_trivial(self, data: Dataset) -> bool:
        return self.count(data) < 2

    def output_shape(self, data: Dataset) -> Shape:
        return (self.count(data), *data.labels.shape[1:])

    def reason(self, data: Dataset) -> str:
        return f"The data has {self.count(data)} classes"

    def tally(self, data: Dataset, output: Shape) -> Tally:
        return self._tally(int(output[0]))

    def _tally(self, classes: int) -> ClassTally:
        return TwoClassTally() if classes == 2 else ClassTally(classes)

    def _frequencies(self, train: Dataset, test: Dataset) -> Array:
        count = max(self.count(train), self.count(test))
        counts = [class_counts(part, count) for _, part in parts(train.labels)]
        return np.asarray(np.sum(counts, 0))

    def baseline(self, train: Dataset, test: Dataset) -> Baseline:
        frequencies = self._frequencies(train, test)
        commonest, tally = int(frequencies.argmax()), self._tally(len(frequencies))
        for _, labels in parts(test.labels):
            if isinstance(tally, TwoClassTally):
                tally.add(np.broadcast_to(frequencies, (labels.size, 2)), labels.ravel())
            else:
                tally.count(np.broadcast_to(commonest, labels.shape), labels)
        return f"always {train.classes[commonest] if train.classes else commonest}", tally.scores()


class Segment(Classify):
    """A class for each pixel, or for each step."""

    name = "segment"
    settings: ClassVar = {"batch_size": 8}

    def reason(self, data: Dataset) -> str:
        places = format_shape(data.labels.shape[1:])
        return f"The data has one of {self.count(data)} classes at each of {places} places"

    def _tally(self, classes: int) -> ClassTally:
        return PixelTally(classes)


class NextToken(Classify):
    name, class_axis = "next_token", -1
    settings: ClassVar = {
        "optimizer": "AdamW",
        "beta2": 0.99,
        "clip_norm": 1.0,
        "schedule": "cosine",
        "warmup_steps": 100,
        "batch_size": 16,
        "steps": 1500,
    }

    def count(self, data: Dataset) -> int:
        return token_count(data) if data.tokenizer else max(super().count(data), token_count(data))

    def output_shape(self, data: Dataset) -> Shape:
        return (*data.labels.shape[1:], self.count(data))

    def reason(self, data: Dataset) -> str:
        return f"The text has {self.count(data):,} different tokens"

    def tally(self, data: Dataset, output: Shape) -> Tally:
        return TokenTally()

    def baseline(self, train: Dataset, test: Dataset) -> Baseline:
        # One is added to each count, or a token that only the test part has would be impossible.
        counts, tally = self._frequencies(train, test) + 1, TokenTally()
        surprises = -np.log(counts / counts.sum())
        for _, labels in parts(test.labels):
            tally.count(surprises[labels[labels >= 0]])
        return "by how common each token is", tally.scores()


class Regress(Task):
    name = "regress"
    _targets: ClassVar[str] = "labels"

    def output_shape(self, data: Dataset) -> Shape:
        return tuple(data.columns[-1].shape[1:])

    def reason(self, data: Dataset) -> str:
        return f"The {self._targets} are {format_shape(('N', *self.output_shape(data)))}"

    def tally(self, data: Dataset, output: Shape = ()) -> ErrorTally:
        scale = data.encoding.label_scale
        return ErrorTally(scale.backward if scale else np.asarray)

    def baseline(self, train: Dataset, test: Dataset) -> Baseline:
        sums = [part.sum(0, np.float64) for _, part in parts(train.columns[-1])]
        mean, tally = np.sum(sums, 0) / len(train), self.tally(test)
        for _, labels in parts(test.columns[-1]):
            tally.add(np.broadcast_to(mean, labels.shape), labels)
        return "always the mean", tally.scores()


class Forecast(Regress):
    name = "forecast"

    def reason(self, data: Dataset) -> str:
        return f"The data looks {data.labels.shape[1]} step(s) ahead"

    def baseline(self, train: Dataset, test: Dataset) -> Baseline:
        tally = self.tally(test)
        for start, windows in parts(test.columns[0]):
            labels = test.labels[start : start + len(windows)]
            tally.count(test.encoding.last_values(windows), labels)
        return "same as the last value", tally.scores()


class Reconstruct(Regress):
    name, _targets = "reconstruct", "inputs"


CLASSIFY, SEGMENT, NEXT_TOKEN = Classify(), Segment(), NextToken()
REGRESS, FORECAST, RECONSTRUCT = Regress(), Forecast(), Reconstruct()
TASKS: dict[str, Task] = {
    task.name: task for task in (CLASSIFY, REGRESS, SEGMENT, FORECAST, NEXT_TOKEN, RECONSTRUCT)
}


def token_count(data: Dataset) -> int:
    """How many different ids the first input may hold."""
    if data.tokenizer:
        return data.tokenizer.size
    return max(int(part.max()) for _, part in parts(data.columns[0])) + 1


def task_of(data: Dataset) -> Task:
    """What there is to learn from the data. Without labels, that is to rebuild its inputs."""
    if data.task == CLASSIFY.name and data.labels.dtype.kind == "f":
        return REGRESS  # Shares of classes are numbers to match.
    return TASKS.get(data.task, RECONSTRUCT)
