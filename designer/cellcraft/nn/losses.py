"""Losses: Cells that take predictions and labels, with MindSpore's names and defaults."""

from typing import Any

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Flag, Integer, Number
from cellcraft.nn.cell import Cell
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import InvalidTypeError, ShapeError
from cellcraft_kernel.graph import Value, constant, format_shape, located
from cellcraft_kernel.operators.activations import Clip, LogSoftmax, Softplus
from cellcraft_kernel.operators.broadcasting import ReduceSum, broadcast_shapes, full_like
from cellcraft_kernel.operators.elementary import Abs, Log, Sqrt
from cellcraft_kernel.operators.logic import Greater, cast, keep_where
from cellcraft_kernel.operators.losses import LabelMask, SoftmaxCrossEntropyLoss
from cellcraft_kernel.operators.reductions import ReduceMean
from cellcraft_kernel.operators.shape import Reshape
from cellcraft_kernel.runtime.arguments import check_positive

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CrossEntropyLoss", "HuberLoss", "KLDivLoss", "L1Loss",
    "LossBase", "MAELoss", "MSELoss", "NLLLoss", "RMSELoss", "SmoothL1Loss",
    "SoftmaxCrossEntropyWithLogits",
]  # fmt: skip

TINY = 1e-12
"""Keeps a logarithm finite, and its gradient too."""


class LossBase(Cell):
    """Subclass it, and end `construct` with `self.get_loss(each_elements_loss)`."""

    _reductions: tuple[str, ...] = ("mean", "sum", "none")

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = self._parse("reduction", Choice(*self._reductions), reduction)

    def get_loss(self, x: Tensor, weights: Operand = 1.0) -> Tensor:
        weighted: Tensor = x if isinstance(weights, float) and weights == 1 else x * weights
        if self.reduction != "none":
            weighted = weighted.mean() if self.reduction == "mean" else weighted.sum()
        return weighted

    def _parse(self, name: str, kind: Any, value: Any) -> Any:
        return Attribute(kind, "", name=name).parse(value, type(self).__name__)


class Loss(LossBase):
    """A built-in loss, which is written on the kernel's values and is one node of a run."""

    def construct(self, logits: Operand, labels: Operand) -> Tensor:
        with located("loss_fn", type(self).__name__):
            if isinstance(logits, tuple):
                raise InvalidTypeError(
                    f"expects one tensor of predictions, but got {len(logits)}. For a network with "
                    "several outputs, write a loss Cell that takes their tuple."
                )
            x = as_tensor(logits).value
            x = x if x.dtype.kind == "f" else cast(x, "float32")
            return Tensor.wrap(self.of(x, as_tensor(labels).value))

    def of(self, x: Value, labels: Value) -> Value:
        raise NotImplementedError

    def _reduce(self, losses: Value) -> Value:
        if self.reduction == "none":
            return losses
        return _mean(losses) if self.reduction == "mean" else _sum(losses)


class ElementLoss(Loss):
    """Compares each prediction with the target in its place."""

    def of(self, x: Value, labels: Value) -> Value:
        if broadcast_shapes(x.shape, labels.shape) not in (x.shape, labels.shape):
            raise ShapeError(
                f"would compare each of its {format_shape(x.shape)} predictions with each of its "
                f"{format_shape(labels.shape)} targets. Give both the same shape."
            )
        return self._reduce(self.each(x, cast(labels, x.dtype)))

    def each(self, x: Value, target: Value) -> Value:
        raise NotImplementedError


class MSELoss(ElementLoss):
    """The squared error."""

    def each(self, x: Value, target: Value) -> Value:
        error = x - target
        return error * error


class RMSELoss(MSELoss):
    """The root of the mean squared error."""

    def __init__(self) -> None:
        super().__init__()

    def of(self, x: Value, labels: Value) -> Value:
        return Sqrt()(super().of(x, labels))


class L1Loss(ElementLoss):
    """The absolute error."""

    def each(self, x: Value, target: Value) -> Value:
        return Abs()(x - target)


class MAELoss(L1Loss):
    """Another name for L1Loss."""


class HuberLoss(ElementLoss):
    """Half the squared error up to `delta`, and a straight line beyond."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction)
        self.delta = check_positive("delta", delta)

    def each(self, x: Value, target: Value) -> Value:
        return _huber(x - target, self.delta)


class SmoothL1Loss(ElementLoss):
    """The Huber loss, scaled so that its straight part has slope 1."""

    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.beta = self._parse("beta", Number(0), beta)

    def each(self, x: Value, target: Value) -> Value:
        return _huber(x - target, self.beta) / self.beta if self.beta else Abs()(x - target)


class BCELoss(ElementLoss):
    """Binary cross-entropy of probabilities."""

    def __init__(self, weight: Operand | None = None, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = _optional(weight)

    def each(self, x: Value, target: Value) -> Value:
        losses = -(target * Log()(x + TINY) + (1 - target) * Log()(1 - x + TINY))
        return _weighted(losses, self.weight)


class BCEWithLogitsLoss(ElementLoss):
    """Binary cross-entropy of scores before the sigmoid. `pos_weight` weighs the positive ones."""

    def __init__(
        self,
        reduction: str = "mean",
        weight: Operand | None = None,
        pos_weight: Operand | None = None,
    ) -> None:
        super().__init__(reduction)
        self.weight, self.pos_weight = _optional(weight), _optional(pos_weight)

    def each(self, x: Value, target: Value) -> Value:
        positive = _weighted(target * Softplus()(-x), self.pos_weight)
        return _weighted(positive + (1 - target) * Softplus()(x), self.weight)


class KLDivLoss(ElementLoss):
    """The divergence of log-probabilities from target probabilities."""

    _reductions = ("mean", "batchmean", "sum", "none")

    def each(self, x: Value, target: Value) -> Value:
        possible = Greater()(target, constant(0, x.dtype))
        logarithm = Log()(target + (1 - cast(possible, x.dtype)))
        return keep_where(possible, target * (logarithm - x))

    def _reduce(self, losses: Value) -> Value:
        if self.reduction == "batchmean":
            return _mean(ReduceSum(tuple(range(1, losses.desc.rank)))(losses))
        return super()._reduce(losses)


class SoftmaxCrossEntropyWithLogits(Loss):
    """Cross-entropy of scores (N×C). Labels are classes if `sparse`, and else probabilities."""

    def __init__(self, sparse: bool = False, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.sparse = self._parse("sparse", Flag(), sparse)

    def of(self, x: Value, labels: Value) -> Value:
        if self.sparse:
            return SoftmaxCrossEntropyLoss(reduction=self.reduction)(x, labels)
        targets = _probabilities(x, labels, "Set sparse=True if the labels are classes.")
        return self._reduce(-_sum_classes(targets * LogSoftmax(1)(x)))


class NLLLoss(Loss):
    """Minus the log-probability (N×C×…) of each label's class. `weight` has a figure a class."""

    def __init__(
        self, weight: Operand | None = None, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.weight = _optional(weight)
        self.ignore_index = self._parse("ignore_index", Integer(-(2**63), 2**63 - 1), ignore_index)

    def of(self, x: Value, labels: Value) -> Value:
        chosen = LabelMask(self.ignore_index)(x, labels)
        return self._reduce_by_class(x, chosen, chosen)

    def _reduce_by_class(self, logarithms: Value, targets: Value, chosen: Value | None) -> Value:
        """The mean is over the weights of the `chosen` classes, or else over the samples."""
        weights = self._class_weights(logarithms)
        wanted = Greater()(targets, constant(0, targets.dtype))
        losses = -_sum_classes(keep_where(wanted, logarithms) * (targets * weights))
        if self.reduction != "mean" or chosen is None:
            return self._reduce(losses)
        return _sum(losses) / Clip(TINY)(_sum(chosen * weights))

    def _class_weights(self, x: Value) -> Value:
        if self.weight is None:
            return constant(1, x.dtype)
        if self.weight.shape != x.shape[1:2]:
            raise ShapeError(
                f"has {format_shape(self.weight.shape)} class weights for {x.shape[1]} classes."
            )
        return Reshape(x.shape[1:2] + (1,) * (x.desc.rank - 2))(cast(self.weight.value, x.dtype))


class CrossEntropyLoss(NLLLoss):
    """Cross-entropy of scores (N×C×…). Labels are classes (N×…), or probabilities as floats."""

    def __init__(
        self,
        weight: Operand | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, ignore_index, reduction)
        self.label_smoothing = self._parse("label_smoothing", Number(0, 1), label_smoothing)

    def of(self, x: Value, labels: Value) -> Value:
        if x.desc.rank == 1:
            loss = self.of(Reshape((1, *x.shape))(x), Reshape((1, *labels.shape))(labels))
            return Reshape(())(loss)
        chosen, smoothing = None, self.label_smoothing
        if labels.dtype.kind == "f":
            targets = _probabilities(x, labels, "Give integers if the labels are classes.")
        elif self.weight is None and not smoothing:
            return SoftmaxCrossEntropyLoss(self.ignore_index, self.reduction)(x, labels)
        else:
            targets = chosen = LabelMask(self.ignore_index)(x, labels)
        if smoothing:
            counted = full_like(x, 1) if chosen is None else ReduceSum((1,))(chosen)
            targets = targets * (1 - smoothing) + counted * (smoothing / float(x.shape[1]))
        return self._reduce_by_class(LogSoftmax(1)(x), targets, chosen)


def _optional(weight: Operand | None) -> Tensor | None:
    return None if weight is None else as_tensor(weight)


def _weighted(losses: Value, weight: Tensor | None) -> Value:
    return losses if weight is None else losses * cast(weight.value, losses.dtype)


def _probabilities(x: Value, labels: Value, advice: str) -> Value:
    if labels.shape != x.shape or x.desc.rank < 2:
        raise ShapeError(
            f"expects scores of N×classes and labels of the same shape, but got "
            f"{format_shape(x.shape)} and {format_shape(labels.shape)}. {advice}"
        )
    return cast(labels, x.dtype)


def _huber(error: Value, delta: float) -> Value:
    bounded = Clip(-delta, delta)(error)
    return bounded * (error - 0.5 * bounded)


def _sum_classes(x: Value) -> Value:
    return ReduceSum((1,), keepdims=False)(x)


def _sum(x: Value) -> Value:
    return ReduceSum(tuple(range(x.desc.rank)), keepdims=False)(x)


def _mean(x: Value) -> Value:
    return ReduceMean(tuple(range(x.desc.rank)), keepdims=False)(x)
