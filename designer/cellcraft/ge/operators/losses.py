"""Losses and accuracy as nodes, which is how a training graph has them."""

from typing import Any

from cellcraft.catalogue.kinds import Integer, optional
from cellcraft.design.operators.known import from_items
from cellcraft.design.operators.registry import operator
from cellcraft.ge.operators.conventions import choice, is_float, reshape, whole
from cellcraft.ge.operators.elementwise import square
from cellcraft.nn.layer import attribute
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import Dim, Value, constant, format_shape, product
from cellcraft_kernel.operators.activations import Clip, LogSoftmax, Relu, Softmax, Softplus
from cellcraft_kernel.operators.broadcasting import ReduceSum, full_like
from cellcraft_kernel.operators.elementary import Exp, Log, Sqrt
from cellcraft_kernel.operators.indexing import Gather, GatherElements, Range
from cellcraft_kernel.operators.logic import (
    Equal,
    GreaterOrEqual,
    LessOrEqual,
    Not,
    cast,
    keep_where,
)
from cellcraft_kernel.operators.losses import SoftmaxCrossEntropyLoss
from cellcraft_kernel.operators.shape import Transpose, resolve_axis

IGNORE_LABEL: Any = attribute(optional(Integer()), "A label that does not count.", default=None)
_NORMALIZATIONS = ("VALID", "FULL", "BATCH_SIZE", "NONE")
_DIVISOR_HELP = "What the sum is divided by: the labels that count, all labels, the batch, or 1."
SMALLEST_PROBABILITY = 1e-20


@operator("ge.SoftmaxCrossEntropyWithLogits", outputs=("loss", "backprop"))
def cross_entropy_with_logits(features: Value, labels: Value) -> tuple[Value, Value]:
    """Each row's cross-entropy with a row of probabilities, and its gradient."""
    if features.desc.rank != 2:
        raise ShapeError(f"expects N×classes, but got {format_shape(features.shape)}.")
    logs = LogSoftmax(1)(features)
    return -ReduceSum((1,), False)(labels * logs), Exp()(logs) - labels


def _total(x: Value) -> Value:
    return ReduceSum(tuple(range(x.desc.rank)), False)(x)


def _over(total: Value, count: Dim) -> Value:
    return total / reshape(from_items([count], total.dtype), ())


def _by_class(x: Value, label: Value, axis: int = 1) -> tuple[Value, Value]:
    """Scores as outer × classes × inner, and labels as outer × inner integers."""
    axis = resolve_axis(axis, x.shape)
    outer, inner = product(x.shape[:axis]), product(x.shape[axis + 1 :])
    if product(label.shape) != outer * inner:
        raise ShapeError(
            f"needs a label for each of the {outer * inner} predictions in "
            f"{format_shape(x.shape)}, but got {format_shape(label.shape)}."
        )
    labels = reshape(cast(label, "int32") if is_float(label) else label, (outer, inner))
    return reshape(x, (outer, x.shape[axis], inner)), labels


def _counts(labels: Value, ignored: int | None) -> Value:
    if ignored is None:
        return full_like(cast(labels, "bool"), True)
    return Not()(Equal()(labels, constant(ignored, labels.dtype)))


def _normalised(total: Value, counts: Value, normalization: str) -> Value:
    if normalization == "VALID":
        return total / Clip(1, None)(_total(cast(counts, total.dtype)))
    divisors = {"FULL": product(counts.shape), "BATCH_SIZE": counts.shape[0], "NONE": 1}
    return _over(total, divisors[normalization])


def _at_labels(scores: Value, labels: Value) -> Value:
    return GatherElements(1)(scores, reshape(labels, (labels.shape[0], 1, labels.shape[1])))


@operator("ge.SoftmaxWithLoss", outputs=("loss", "prob"))
def softmax_with_loss(
    x: Value,
    label: Value,
    *,
    axis: int = 1,
    ignore_label: int | None = IGNORE_LABEL,
    normalization: str = choice(_DIVISOR_HELP, *_NORMALIZATIONS),
) -> tuple[Value, Value]:
    """Caffe's cross-entropy of scores and class numbers, and the probabilities."""
    scores, labels = _by_class(x, label, axis)
    counts = _counts(labels, ignore_label)
    if scores.shape[2] == 1:
        scores, labels = reshape(scores, scores.shape[:2]), reshape(labels, labels.shape[:1])
    total = SoftmaxCrossEntropyLoss(ignore_label, "sum")(scores, labels)
    return _normalised(total, counts, normalization), Softmax(resolve_axis(axis, x.shape))(x)


@operator("ge.SigmoidCrossEntropyLoss", outputs=("loss",))
def sigmoid_cross_entropy(
    x: Value,
    label: Value,
    *,
    ignore_label: int | None = IGNORE_LABEL,
    normalization: str = choice(_DIVISOR_HELP, "BATCH_SIZE", "VALID", "FULL", "NONE"),
) -> Value:
    """Caffe's cross-entropy of independent scores and probabilities."""
    targets = reshape(cast(label, x.dtype), x.shape)
    counts = _counts(targets, ignore_label)
    return _normalised(
        _total(keep_where(counts, Softplus()(x) - x * targets)), counts, normalization
    )


@operator("ge.EuclideanLoss", outputs=("loss",))
def euclidean_loss(x: Value, label: Value) -> Value:
    """Caffe's: half the squared distance, averaged over the batch."""
    return _over(_total(square(x - reshape(cast(label, x.dtype), x.shape))), 2 * x.shape[0])


@operator("ge.MultinomialLogisticLoss", outputs=("loss",))
def multinomial_logistic_loss(x: Value, label: Value) -> Value:
    """Caffe's cross-entropy of probabilities and class numbers."""
    chosen = Clip(SMALLEST_PROBABILITY, None)(_at_labels(*_by_class(x, label)))
    return _over(-_total(Log()(chosen)), x.shape[0])


@operator("ge.InfogainLoss", outputs=("loss",), statistics=("infogain",))
def infogain_loss(
    x: Value,
    label: Value,
    infogain: Value,
    *,
    axis: int = 1,
    ignore_label: int | None = IGNORE_LABEL,
    normalization: str = choice(_DIVISOR_HELP, *_NORMALIZATIONS),
) -> Value:
    """Caffe's cross-entropy of scores with the row of a matrix that each label chooses."""
    scores, labels = _by_class(x, label, axis)
    counts, classes = _counts(labels, ignore_label), scores.shape[1]
    rows = Gather(0)(reshape(infogain, (classes, classes)), keep_where(counts, labels))
    logs = LogSoftmax(2)(Transpose((0, 2, 1))(scores))
    losses = keep_where(counts, -ReduceSum((2,), False)(rows * logs))
    return _normalised(_total(losses), counts, normalization)


@operator("ge.HingeLoss", outputs=("loss",))
def hinge_loss(
    x: Value, label: Value, *, norm: str = choice("L2 squares the margins.", "L1", "L2")
) -> Value:
    """Caffe's one-against-all hinge loss."""
    scores, labels = _by_class(reshape(x, (x.shape[0], product(x.shape[1:]))), label)
    classes = reshape(Range(0, scores.shape[1])(), (scores.shape[1], 1))
    is_right = Equal()(reshape(cast(labels, "int64"), (x.shape[0], 1, 1)), classes)
    margins = Relu()(1 + scores * (1 - 2 * cast(is_right, x.dtype)))
    return _over(_total(square(margins) if norm == "L2" else margins), x.shape[0])


@operator("ge.ContrastiveLoss", outputs=("loss",))
def contrastive_loss(
    x1: Value, x2: Value, label: Value, *, margin: float = 1.0, legacy_version: bool = False
) -> Value:
    """Caffe's: draws pairs with the label 1 together, and pushes the others a margin apart."""
    squared = ReduceSum(tuple(range(1, x1.desc.rank)), False)(square(x1 - x2))
    similar = cast(cast(reshape(label, squared.shape), "bool"), x1.dtype)
    apart = Relu()(margin - (squared if legacy_version else Sqrt()(squared + 1e-12)))
    losses = similar * squared + (1 - similar) * (apart if legacy_version else square(apart))
    return _over(_total(losses), 2 * x1.shape[0])


@operator("ge.Accuracy")
def accuracy(
    x: Value,
    label: Value,
    *,
    top_k: int = whole("A label is right if it is among so many best.", 1, least=1),
    axis: int = 1,
    ignore_label: int | None = IGNORE_LABEL,
) -> Value:
    """Caffe's share of right predictions. A tie counts against the label."""
    scores, labels = _by_class(x, label, axis)
    counts = _counts(labels, ignore_label)
    rivals = cast(GreaterOrEqual()(scores, _at_labels(scores, keep_where(counts, labels))), x.dtype)
    is_right = LessOrEqual()(ReduceSum((1,), False)(rivals), constant(top_k, x.dtype))
    return _normalised(_total(keep_where(counts, cast(is_right, x.dtype))), counts, "VALID")
