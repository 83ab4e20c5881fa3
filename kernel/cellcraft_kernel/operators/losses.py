"""The operators that read class labels. Every other loss is composed of ordinary operators."""

import numpy as np

from cellcraft_kernel.errors import (
    InvalidIndexError,
    InvalidTypeError,
    InvalidValueError,
    ShapeError,
)
from cellcraft_kernel.graph import INTERNAL, Array, Node, Operator, TensorDesc, Value, format_shape
from cellcraft_kernel.operators.operands import check_same_floats, check_shape

IGNORED = -100
"""The usual label for a place that has no class, which losses and scores pass over."""


class Labelled(Operator, abstract=True):
    """Takes scores (N×C×…) and labels (N×…), each a class from 0 or else `ignore_index`."""

    ignore_index: int | None = None

    def check(self, scores: TensorDesc, labels: TensorDesc) -> None:
        check_same_floats(scores)
        if scores.rank < 2 or scores.shape[1] == 0:
            raise ShapeError(f"expects scores of N×classes, but got {format_shape(scores.shape)}.")
        if labels.dtype.kind not in "iu":
            raise InvalidTypeError(f"expects labels that are integers, but got {labels.dtype}.")
        expected = scores.shape[:1] + scores.shape[2:]
        if labels.shape != expected:
            raise ShapeError(
                f"expects labels of {format_shape(expected)} for scores of "
                f"{format_shape(scores.shape)}, but got {format_shape(labels.shape)}."
            )

    def check_labels(self, labels: Array, classes: int) -> None:
        wrong = ((labels < 0) | (labels >= classes)) & (labels != self.ignore_index)
        if wrong.any():
            raise InvalidIndexError(
                f"got the label {labels[wrong][0]}, but the network has {classes} outputs, for "
                f"labels 0 to {classes - 1}. Give its last layer an output for each class."
            )

    def _one_hot(self, scores: Array, labels: Array) -> Array:
        self.check_labels(labels, scores.shape[1])
        classes = np.arange(scores.shape[1]).reshape(-1, *[1] * (scores.ndim - 2))
        return np.asarray((labels[:, None] == classes) & (classes != self.ignore_index))


class LabelMask(Labelled):
    """A tensor like the scores that is 1 at each label's class, and 0 elsewhere."""

    domain = INTERNAL

    def infer(self, scores: TensorDesc, labels: TensorDesc) -> TensorDesc:
        self.check(scores, labels)
        return scores

    def compute(self, scores: Array, labels: Array) -> Array:
        return self._one_hot(scores, labels)

    def gradient(self, node: Node, dy: Value) -> list[None]:
        return [None, None]


class CrossEntropy(Labelled, abstract=True):
    reduction: str = "mean"
    """"none", "sum", or "mean" over the labels that are not ignored (0 if all are)."""

    def loss_desc(self, scores: TensorDesc, labels: TensorDesc) -> TensorDesc:
        self.check(scores, labels)
        if self.reduction not in ("none", "sum", "mean"):
            raise InvalidValueError(f"has no reduction {self.reduction!r}.")
        return TensorDesc(labels.shape if self.reduction == "none" else (), scores.dtype)

    def _share(self, chosen: Array) -> float:
        return 1 / max(int(chosen.sum()), 1) if self.reduction == "mean" else 1.0


class SoftmaxCrossEntropyLoss(CrossEntropy):
    def infer(self, scores: TensorDesc, labels: TensorDesc) -> TensorDesc:
        return self.loss_desc(scores, labels)

    def compute(self, scores: Array, labels: Array) -> Array:
        chosen = self._one_hot(scores, labels)
        losses = np.where(chosen, -_log_softmax(scores), 0).sum(1)
        if self.reduction == "none":
            return np.asarray(losses)
        return np.asarray(losses.sum(dtype=np.float64) * self._share(chosen))

    def gradient(self, node: Node, dy: Value) -> list[Value | None]:
        return [SoftmaxCrossEntropyGradient(**self.attributes)(*node.inputs, dy), None]


class SoftmaxCrossEntropyGradient(CrossEntropy):
    """From scores, labels and the gradient of the loss, that of the scores."""

    domain = INTERNAL

    def infer(self, scores: TensorDesc, labels: TensorDesc, dy: TensorDesc) -> TensorDesc:
        check_same_floats(scores, dy)
        check_shape("the gradient", dy, self.loss_desc(scores, labels).shape)
        return scores

    def compute(self, scores: Array, labels: Array, dy: Array) -> Array:
        chosen = self._one_hot(scores, labels)
        slopes = np.where(chosen.any(1, keepdims=True), np.exp(_log_softmax(scores)) - chosen, 0)
        return np.asarray(slopes * (dy[:, None] if dy.ndim else dy * self._share(chosen)))


def _log_softmax(scores: Array) -> Array:
    shifted = scores - scores.max(1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))
