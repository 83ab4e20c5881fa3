"""Running totals from which scores follow, so that a test holds one batch of outputs at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from cellcraft_kernel.graph import Array

BLOCK = 2**20
"""The most scores of which a softmax is taken at once."""


class Tally(ABC):
    @abstractmethod
    def add(self, outputs: Array, labels: Array) -> None:
        """Count one batch."""

    @abstractmethod
    def scores(self) -> dict[str, float]:
        """Each score that is defined for what was counted, the main one first."""


class ClassTally(Tally):
    """How often each class was the label, the answer, and both. Labels below 0 do not count."""

    def __init__(self, classes: int) -> None:
        self.labelled, self.answered, self.right = np.zeros((3, classes), np.int64)

    def add(self, outputs: Array, labels: Array) -> None:
        self.count(outputs.argmax(1), labels)

    def count(self, answers: Array, labels: Array) -> None:
        answers, labels, size = answers[labels >= 0], labels[labels >= 0], len(self.right)
        self.labelled += class_counts(labels, size)
        self.answered += class_counts(answers, size)
        self.right += class_counts(labels[answers == labels], size)

    def scores(self) -> dict[str, float]:
        total = self.labelled.sum()
        return {"accuracy": float(self.right.sum() / total)} if total else {}


class TwoClassTally(ClassTally):
    """A tally of two classes, which keeps each sample's lead of the second score for the AUC."""

    def __init__(self) -> None:
        super().__init__(2)
        self._leads: list[list[Array]] = [[], []]

    def add(self, outputs: Array, labels: Array) -> None:
        super().add(outputs, labels)
        for label, leads in enumerate(self._leads):
            own = np.moveaxis(outputs, 1, -1)[labels == label].astype(np.float64)
            leads.append(own[:, 1] - own[:, 0])

    def scores(self) -> dict[str, float]:
        if not self.labelled.all():
            return super().scores()
        first, second = (np.sort(np.concatenate(leads)) for leads in self._leads)
        # The share of pairs in which the second class's sample leads by more. A tie counts half.
        beaten = sum(np.searchsorted(first, second, side).sum() for side in ("left", "right"))
        return super().scores() | {"AUC": float(beaten / 2 / len(first) / len(second))}


class PixelTally(ClassTally):
    """IoU and Dice are means over the classes that occur among the labels or the answers."""

    def by_class(self) -> dict[int, tuple[float, float]]:
        """The IoU and the Dice score of each class that occurs."""
        both = self.labelled + self.answered
        return {
            int(index): (float(right / (total - right)), float(2 * right / total))
            for index, right, total in zip(range(len(both)), self.right, both, strict=True)
            if total
        }

    def scores(self) -> dict[str, float]:
        if not (overlaps := list(self.by_class().values())):
            return {}
        iou, dice = np.mean(overlaps, 0).tolist()
        return {"IoU": iou, "Dice": dice, "pixel accuracy": super().scores()["accuracy"]}


class TokenTally(Tally):
    """The mean surprise, in nats, at the tokens that came. Scores are on the last axis."""

    def __init__(self) -> None:
        self._surprise, self._tokens = 0.0, 0

    def add(self, outputs: Array, labels: Array) -> None:
        scores, labels = outputs.reshape(-1, outputs.shape[-1]), labels.ravel()
        counted, step = np.flatnonzero(labels >= 0), max(1, BLOCK // scores.shape[1])
        for start in range(0, len(counted), step):
            rows = counted[start : start + step]
            block = scores[rows].astype(np.float32, copy=False)
            block -= block.max(1, keepdims=True)
            chosen = block[np.arange(len(rows)), labels[rows]]
            self.count(np.log(np.exp(block, out=block).sum(1)) - chosen)

    def count(self, surprises: Array) -> None:
        self._surprise += float(surprises.sum(dtype=np.float64))
        self._tokens += surprises.size

    def scores(self) -> dict[str, float]:
        if not self._tokens:
            return {}
        loss = self._surprise / self._tokens
        return {"perplexity": math.inf if loss > 700 else math.exp(loss), "loss": loss}


class ErrorTally(Tally):
    """Errors in the labels' own units, to which `unscaled` brings a batch."""

    def __init__(self, unscaled: Callable[[Array], Array]) -> None:
        self._unscaled, self._samples = unscaled, 0
        self._origin: Array | None = None
        self._sums = np.zeros((4, 1))
        """For each of a label's numbers: of |error| and error², and of the label and its square.
        Labels are measured from the first, so that a large mean does not swallow their spread."""

    def add(self, outputs: Array, labels: Array) -> None:
        self.count(self._unscaled(outputs.reshape(labels.shape)), labels)

    def count(self, answers: Array, labels: Array) -> None:
        """Count answers that are in the labels' own units already."""
        truth = self._unscaled(labels).astype(np.float64)
        errors, truth = (each.reshape(len(truth), -1) for each in (answers - truth, truth))
        self._origin = truth[0] if self._origin is None else self._origin
        truth = truth - self._origin
        terms = (np.abs(errors), errors**2, truth, truth**2)
        self._sums = self._sums + np.stack([term.sum(0) for term in terms])
        self._samples += len(truth)

    def scores(self) -> dict[str, float]:
        if not self._samples:
            return {}
        absolute, squared, mean, square = self._sums / self._samples
        found = {"MAE": float(absolute.mean()), "RMSE": math.sqrt(squared.mean())}
        if (varies := (variance := square - mean**2) > 1e-12 * square).any():
            found["R²"] = float(np.mean(1 - squared[varies] / variance[varies]))
        return found


def class_counts(labels: Array, classes: int) -> Array:
    """How many labels are of each class. Those outside the classes do not count."""
    return np.bincount(labels[(labels >= 0) & (labels < classes)].astype(np.intp), None, classes)
