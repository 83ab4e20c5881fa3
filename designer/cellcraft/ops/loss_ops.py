"""Losses as functions, with which a network can compute its own. The Cells in `nn` call them."""

from dataclasses import replace

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Integer, Number
from cellcraft.ops.function import function
from cellcraft.ops.operands import floating, value_of
from cellcraft.ops.tensor import Operand, Tensor
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import Value, constant, format_shape
from cellcraft_kernel.operators.activations import Clip, LogSoftmax, Softplus
from cellcraft_kernel.operators.broadcasting import ReduceSum, broadcast_shapes, full_like
from cellcraft_kernel.operators.elementary import Abs, Log
from cellcraft_kernel.operators.logic import Greater, cast, keep_where
from cellcraft_kernel.operators.losses import LabelMask, SoftmaxCrossEntropyLoss
from cellcraft_kernel.operators.reductions import ReduceMean
from cellcraft_kernel.operators.shape import Reshape

wrap = Tensor.wrap

TINY = 1e-12
"""Keeps a logarithm finite, and its gradient too."""

REDUCTION = Attribute(Choice("mean", "sum", "none"), "How the elements' losses become one.")
BATCH_REDUCTION = replace(REDUCTION, kind=Choice("mean", "batchmean", "sum", "none"))
IGNORE_INDEX = Attribute(Integer(-(2**63), 2**63 - 1), "A label that adds nothing to the loss.")
SMOOTHING = Attribute(Number(0, 1), "The share of each label that is spread over all classes.")
BETA = Attribute(Number(0), "The error up to which the loss is a parabola.")
DELTA = replace(BETA, kind=Number(TINY))


def _compared(predictions: Operand, targets: Operand) -> tuple[Value, Value]:
    x, target = floating(predictions), value_of(targets)
    if broadcast_shapes(x.shape, target.shape) not in (x.shape, target.shape):
        raise ShapeError(
            f"would compare each of its {format_shape(x.shape)} predictions with each of its "
            f"{format_shape(target.shape)} targets. Give both the same shape."
        )
    return x, cast(target, x.dtype)


def _error(predictions: Operand, targets: Operand) -> Value:
    x, target = _compared(predictions, targets)
    return x - target


def _reduce(losses: Value, reduction: str) -> Value:
    if reduction == "none":
        return losses
    operator = ReduceMean if reduction == "mean" else ReduceSum
    return operator(tuple(range(losses.desc.rank)), keepdims=False)(losses)


def _weighted(losses: Value, weight: Operand | None) -> Value:
    return losses if weight is None else losses * cast(value_of(weight), losses.dtype)


def _huber(error: Value, delta: float) -> Value:
    bounded = Clip(-delta, delta)(error)
    return bounded * (error - 0.5 * bounded)


@function("MeanSquaredError", "nn", reduction=REDUCTION)
def mse_loss(input: Operand, target: Operand, reduction: str = "mean") -> Tensor:
    """A loss: the squared difference between predictions and targets."""
    error = _error(input, target)
    return wrap(_reduce(error * error, reduction))


@function("MeanAbsoluteError", "nn", reduction=REDUCTION)
def l1_loss(input: Operand, target: Operand, reduction: str = "mean") -> Tensor:
    """A loss: the absolute difference between predictions and targets."""
    return wrap(_reduce(Abs()(_error(input, target)), reduction))


@function("Huber", "nn", reduction=REDUCTION, delta=DELTA)
def huber_loss(
    input: Operand, target: Operand, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """A loss: half the squared error up to `delta`, and a straight line beyond."""
    return wrap(_reduce(_huber(_error(input, target), delta), reduction))


@function("SmoothL1", "nn", beta=BETA, reduction=replace(REDUCTION, palette="mean"))
def smooth_l1_loss(
    input: Operand, target: Operand, beta: float = 1.0, reduction: str = "none"
) -> Tensor:
    """A loss: Huber's, scaled so that its straight part has slope 1."""
    error = _error(input, target)
    return wrap(_reduce(_huber(error, beta) / beta if beta else Abs()(error), reduction))


@function("BinaryCrossEntropy", "nn", reduction=REDUCTION)
def binary_cross_entropy(
    logits: Operand, labels: Operand, weight: Operand | None = None, reduction: str = "mean"
) -> Tensor:
    """A loss: the cross-entropy between probabilities and labels from 0 to 1."""
    x, target = _compared(logits, labels)
    losses = -(target * Log()(x + TINY) + (1 - target) * Log()(1 - x + TINY))
    return wrap(_reduce(_weighted(losses, weight), reduction))


@function("BinaryCrossEntropyWithLogits", "nn", reduction=REDUCTION)
def binary_cross_entropy_with_logits(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    pos_weight: Operand | None = None,
    reduction: str = "mean",
) -> Tensor:
    """A loss: the cross-entropy between scores before the sigmoid and labels from 0 to 1."""
    x, label = _compared(input, target)
    losses = _weighted(label * Softplus()(-x), pos_weight) + (1 - label) * Softplus()(x)
    return wrap(_reduce(_weighted(losses, weight), reduction))


@function("KLDivergence", "nn", reduction=BATCH_REDUCTION)
def kl_div(logits: Operand, labels: Operand, reduction: str = "mean") -> Tensor:
    """A loss: the divergence of log-probabilities from target probabilities."""
    x, target = _compared(logits, labels)
    possible = Greater()(target, constant(0, x.dtype))
    logarithm = Log()(target + (1 - cast(possible, x.dtype)))
    losses = keep_where(possible, target * (logarithm - x))
    if reduction == "batchmean":
        losses, reduction = ReduceSum(tuple(range(1, losses.desc.rank)))(losses), "mean"
    return wrap(_reduce(losses, reduction))


def check_probabilities(x: Value, labels: Value, advice: str) -> None:
    if labels.shape != x.shape or x.desc.rank < 2:
        raise ShapeError(
            f"expects scores of N×classes and labels of the same shape, but got "
            f"{format_shape(x.shape)} and {format_shape(labels.shape)}. {advice}"
        )


def _class_weights(x: Value, weight: Operand | None) -> Value:
    if weight is None:
        return constant(1, x.dtype)
    weights = value_of(weight)
    if weights.shape != x.shape[1:2]:
        raise ShapeError(
            f"has {format_shape(weights.shape)} class weights for {x.shape[1]} classes."
        )
    return Reshape(x.shape[1:2] + (1,) * (x.desc.rank - 2))(cast(weights, x.dtype))


def _surprise(
    logarithms: Value,
    targets: Value,
    are_classes: bool,
    weight: Operand | None,
    reduction: str,
    smoothing: float,
) -> Value:
    """The mean is over the weights of the labels' classes, or else over the samples."""
    weights, chosen = _class_weights(logarithms, weight), targets
    if smoothing:
        counted = ReduceSum((1,))(chosen) if are_classes else full_like(logarithms, 1)
        targets = targets * (1 - smoothing) + counted * (smoothing / float(logarithms.shape[1]))
    wanted = Greater()(targets, constant(0, targets.dtype))
    losses = -ReduceSum((1,), keepdims=False)(keep_where(wanted, logarithms) * (targets * weights))
    if reduction != "mean" or not are_classes:
        return _reduce(losses, reduction)
    return _reduce(losses, "sum") / Clip(TINY)(_reduce(chosen * weights, "sum"))


@function(
    "NegativeLogLikelihood",
    "nn",
    ignore_index=IGNORE_INDEX,
    reduction=REDUCTION,
    label_smoothing=SMOOTHING,
)
def nll_loss(
    inputs: Operand,
    target: Operand,
    weight: Operand | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """A loss: minus the log-probability (N×C×…) of each label's class (N×…)."""
    x = floating(inputs)
    chosen = LabelMask(ignore_index)(x, value_of(target))
    return wrap(_surprise(x, chosen, True, weight, reduction, label_smoothing))


@function(
    "CrossEntropy", "nn", ignore_index=IGNORE_INDEX, reduction=REDUCTION, label_smoothing=SMOOTHING
)
def cross_entropy(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """A loss: the cross-entropy between scores (N×C×…) and classes (N×…) or probabilities."""
    x, labels = floating(input), value_of(target)
    if is_one_sample := x.desc.rank == 1:
        x, labels = Reshape((1, *x.shape))(x), Reshape((1, *labels.shape))(labels)
    are_classes = labels.dtype.kind != "f"
    if not are_classes:
        check_probabilities(x, labels, "Give integers if the labels are classes.")
    if are_classes and weight is None and not label_smoothing:
        loss = SoftmaxCrossEntropyLoss(ignore_index, reduction)(x, labels)
    else:
        targets = LabelMask(ignore_index)(x, labels) if are_classes else cast(labels, x.dtype)
        loss = _surprise(LogSoftmax(1)(x), targets, are_classes, weight, reduction, label_smoothing)
    return wrap(Reshape(())(loss) if is_one_sample else loss)
