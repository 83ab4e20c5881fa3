"""Figures that sum up a model's predictions: `clear`, then `update` for each batch, then `eval`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from cellcraft_kernel.arguments import as_array, check_count, look_up
from cellcraft_kernel.errors import (
    InvalidIndexError,
    InvalidTypeError,
    InvalidValueError,
    ShapeError,
    UnsupportedError,
)
from cellcraft_kernel.graph import Array, TensorDesc, format_shape


class Metric(ABC):
    takes_class_scores: ClassVar[bool] = False
    """Whether `update` wants a score for each class on axis 1, wherever the network gives them."""

    @abstractmethod
    def clear(self) -> None: ...

    @abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> None:
        """Take one batch's predictions and labels."""

    @abstractmethod
    def eval(self) -> Any: ...

    def _convert_data(self, data: Any) -> Array:
        return as_array(data, f"{type(self).__name__}'s data")

    def _require(self, count: float) -> None:
        if not count:
            raise InvalidValueError(
                f"{type(self).__name__} has seen no samples. Call update first."
            )


class Mean(Metric):
    """The mean of figures, each of which counts the same whatever the size of its batch."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._total, self._count = 0.0, 0

    def _add(self, figures: Array) -> None:
        self._total += float(figures.sum(dtype=np.float64))
        self._count += figures.size

    def eval(self) -> float:
        self._require(self._count)
        return self._total / self._count


class Loss(Mean):
    def update(self, loss: Any, samples: int = 1) -> None:
        self._total += float(self._convert_data(loss).mean()) * samples
        self._count += samples


class MAE(Mean):
    def update(self, predictions: Any, labels: Any) -> None:
        self._add(np.abs(_errors(self._convert_data(predictions), self._convert_data(labels))))


class MSE(Mean):
    def update(self, predictions: Any, labels: Any) -> None:
        self._add(_errors(self._convert_data(predictions), self._convert_data(labels)) ** 2)


class Accuracy(Mean):
    """Takes scores (N×C×…) and labels, which are classes (N×…) or one-hot."""

    takes_class_scores = True

    def __init__(self, eval_type: str = "classification") -> None:
        _check_eval_type(eval_type)
        super().__init__()

    def update(self, scores: Any, labels: Any) -> None:
        scores = self._convert_data(scores)
        truth = _classes(scores, self._convert_data(labels))
        self._add(scores.argmax(1) == truth)


class TopKCategoricalAccuracy(Mean):
    takes_class_scores = True

    def __init__(self, k: int) -> None:
        self.k = check_count("k", k)
        super().__init__()

    def update(self, scores: Any, labels: Any) -> None:
        scores = self._convert_data(scores)
        truth = _classes(scores, self._convert_data(labels))
        best = np.argsort(-scores.astype(np.float64), 1, kind="stable")[:, : self.k]
        self._add((best == truth[:, None]).any(1))


class Top1CategoricalAccuracy(TopKCategoricalAccuracy):
    def __init__(self) -> None:
        super().__init__(1)


class Top5CategoricalAccuracy(TopKCategoricalAccuracy):
    def __init__(self) -> None:
        super().__init__(5)


class ConfusionMatrix(Metric):
    """Counts, with a row for each true class and a column for each predicted one."""

    takes_class_scores = True

    def __init__(self, num_classes: int | None = None, normalize: str = "no_norm") -> None:
        self.num_classes = num_classes and check_count("num_classes", num_classes)
        axes = {"no_norm": (), "target": (1,), "prediction": (0,), "all": (0, 1)}
        self._axes: tuple[int, ...] = look_up(axes, normalize, "way to normalize")
        self.clear()

    def clear(self) -> None:
        self._counts: Array = np.zeros((0, 0), np.int64)

    def update(self, scores: Any, labels: Any) -> None:
        """Count a batch. With `num_classes`, predicted classes may stand in place of scores."""
        scores, labels = self._convert_data(scores), self._convert_data(labels)
        if self.num_classes and scores.shape == labels.shape and scores.dtype.kind != "f":
            classes = self.num_classes
            predicted, truth = _in_range(scores, classes), _in_range(labels, classes)
        else:
            truth, predicted, classes = _classes(scores, labels), scores.argmax(1), scores.shape[1]
        if classes != (expected := self.num_classes or len(self._counts) or classes):
            raise ShapeError(f"The metric expects {expected} classes, but got {classes}.")
        if not self._counts.size:
            TensorDesc((classes, classes), np.int64).check_size()
            self._counts = np.zeros((classes, classes), np.int64)
        np.add.at(self._counts, (truth, predicted), 1)

    def eval(self) -> Any:
        self._require(self._counts.size)
        if not self._axes:
            return self._counts.copy()
        return self._counts / np.maximum(self._counts.sum(self._axes, keepdims=True), 1)


class Fbeta(ConfusionMatrix):
    """For each class, the harmonic mean of precision and recall, with recall `beta` times dearer.

    A class that was neither predicted nor present gets 0.
    """

    def __init__(self, beta: float) -> None:
        super().__init__()
        self._recall_share = 1 - 1 / (1 + beta**2)

    def eval(self, average: bool = False) -> Any:
        counts, share = super().eval(), self._recall_share
        tries = share * counts.sum(1) + (1 - share) * counts.sum(0)
        scores = counts.diagonal() / np.where(tries > 0, tries, 1)
        return float(scores.mean()) if average else scores


class F1(Fbeta):
    def __init__(self) -> None:
        super().__init__(1.0)


class Precision(Fbeta):
    """For each class, the share of its predictions that were right."""

    def __init__(self, eval_type: str = "classification") -> None:
        _check_eval_type(eval_type)
        super().__init__(0.0)


class Recall(Fbeta):
    """For each class, the share of its samples that were found."""

    def __init__(self, eval_type: str = "classification") -> None:
        _check_eval_type(eval_type)
        super().__init__(np.inf)


METRICS: dict[str, Callable[[], Metric]] = {
    "accuracy": Accuracy,
    "acc": Accuracy,
    "top_1_accuracy": Top1CategoricalAccuracy,
    "top_5_accuracy": Top5CategoricalAccuracy,
    "precision": Precision,
    "recall": Recall,
    "F1": F1,
    "confusion_matrix": ConfusionMatrix,
    "mae": MAE,
    "mse": MSE,
    "loss": Loss,
}


def as_metrics(metrics: Any) -> dict[str, Metric]:
    """Metrics by name, from names, Metric objects, or a dict of either under names of its own."""
    if not isinstance(metrics, Mapping):
        several = isinstance(metrics, list | tuple | set | frozenset)
        given = metrics if several else [] if metrics is None else [metrics]
        names = [item if isinstance(item, str) else type(item).__name__ for item in given]
        if len(set(names)) < len(names):
            raise InvalidValueError(f"Metrics share a name in {names}. Give them in a dict.")
        metrics = dict(zip(names, given, strict=True))
    return {
        name: item if isinstance(item, Metric) else look_up(METRICS, item, "metric")()
        for name, item in metrics.items()
    }


def _check_eval_type(eval_type: str) -> None:
    if eval_type != "classification":
        raise UnsupportedError(f'The only eval_type is "classification", not {eval_type!r}.')


def _errors(predictions: Array, labels: Array) -> Array:
    if predictions.squeeze().shape != labels.squeeze().shape:
        raise ShapeError(
            f"The metric cannot compare predictions of {format_shape(predictions.shape)} with "
            f"labels of {format_shape(labels.shape)}."
        )
    return np.asarray(predictions.astype(np.float64) - labels.reshape(predictions.shape))


def _classes(scores: Array, labels: Array) -> Array:
    one_hot = labels.shape == scores.shape
    if (
        scores.ndim < 2
        or scores.shape[1] < 2
        or not (one_hot or labels.shape == scores.shape[:1] + scores.shape[2:])
    ):
        raise ShapeError(
            "The metric expects scores of N×classes, for two classes or more, and N labels, but "
            f"got {format_shape(scores.shape)} and {format_shape(labels.shape)}."
        )
    return np.asarray(labels.argmax(1)) if one_hot else _in_range(labels, scores.shape[1])


def _in_range(labels: Array, classes: int) -> Array:
    if labels.dtype.kind == "f" and (labels != labels.round()).any():
        raise InvalidTypeError("The metric expects labels that are whole numbers.")
    if (wrong := (labels < 0) | (labels >= classes)).any():
        raise InvalidIndexError(
            f"The metric got the label {labels[wrong][0]}, but classes are 0 to {classes - 1}."
        )
    return labels.astype(np.intp, copy=False)
