"""Losses: Cells that take predictions and labels, with MindSpore's names and defaults."""

from dataclasses import replace
from typing import Any

from cellcraft import ops
from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Flag, Integer
from cellcraft.nn.cell import Cell
from cellcraft.ops import loss_ops
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import InvalidTypeError, ShapeError
from cellcraft_kernel.graph import format_shape, located

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CrossEntropyLoss", "HuberLoss", "KLDivLoss", "L1Loss",
    "LossBase", "MAELoss", "MSELoss", "NLLLoss", "RMSELoss", "SmoothL1Loss",
    "SoftmaxCrossEntropyWithLogits",
]  # fmt: skip


class LossBase(Cell):
    """Subclass it, and end `construct` with `self.get_loss(each_elements_loss)`."""

    _reduction = loss_ops.REDUCTION

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = self._parse("reduction", self._reduction, reduction)

    def get_loss(self, x: Tensor, weights: Operand = 1.0) -> Tensor:
        weighted: Tensor = x if isinstance(weights, float) and weights == 1 else x * weights
        if self.reduction != "none":
            weighted = weighted.mean() if self.reduction == "mean" else weighted.sum()
        return weighted

    def _parse(self, name: str, attribute: Attribute, value: Any) -> Any:
        return replace(attribute, name=name).parse(value, type(self).__name__)


class Loss(LossBase):
    """A built-in loss, which is one node of a run."""

    def construct(self, logits: Operand, labels: Operand) -> Tensor:
        with located("loss_fn", type(self).__name__):
            if isinstance(logits, tuple):
                raise InvalidTypeError(
                    f"expects one tensor of predictions, but got {len(logits)}. For a network with "
                    "several outputs, write a loss Cell that takes their tuple."
                )
            return self._of(as_tensor(logits), as_tensor(labels))

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError


class MSELoss(Loss):
    """The squared error."""

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        return ops.mse_loss(x, labels, self.reduction)


class RMSELoss(MSELoss):
    """The root of the mean squared error."""

    def __init__(self) -> None:
        super().__init__()

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        return ops.sqrt(super()._of(x, labels))


class L1Loss(Loss):
    """The absolute error."""

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        return ops.l1_loss(x, labels, self.reduction)


class MAELoss(L1Loss):
    """Another name for L1Loss."""


class HuberLoss(Loss):
    """Half the squared error up to `delta`, and a straight line beyond."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction)
        self.delta = self._parse("delta", loss_ops.DELTA, delta)

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        return ops.huber_loss(x, labels, self.reduction, self.delta)


class SmoothL1Loss(Loss):
    """The Huber loss, scaled so that its straight part has slope 1."""

    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.beta = self._parse("beta", loss_ops.BETA, beta)

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        return ops.smooth_l1_loss(x, labels, self.beta, self.reduction)


class BCELoss(Loss):
    """Binary cross-entropy of probabilities."""

    def __init__(self, weight: Operand | None = None, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = _optional(weight)

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        return ops.binary_cross_entropy(x, labels, self.weight, self.reduction)


class BCEWithLogitsLoss(Loss):
    """Binary cross-entropy of scores before the sigmoid. `pos_weight` weighs the positive ones."""

    def __init__(
        self,
        reduction: str = "mean",
        weight: Operand | None = None,
        pos_weight: Operand | None = None,
    ) -> None:
        super().__init__(reduction)
        self.weight, self.pos_weight = _optional(weight), _optional(pos_weight)

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        return ops.binary_cross_entropy_with_logits(
            x, labels, self.weight, self.pos_weight, self.reduction
        )


class KLDivLoss(Loss):
    """The divergence of log-probabilities from target probabilities."""

    _reduction = loss_ops.BATCH_REDUCTION

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        return ops.kl_div(x, labels, self.reduction)


class SoftmaxCrossEntropyWithLogits(Loss):
    """Cross-entropy of scores (N×C). Labels are classes if `sparse`, and else probabilities."""

    def __init__(self, sparse: bool = False, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.sparse = self._parse("sparse", Attribute(Flag(), ""), sparse)

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        are_floats = labels.value.dtype.kind == "f"
        if not self.sparse:
            advice = "Set sparse=True if the labels are classes."
            loss_ops.check_probabilities(x.value, labels.value, advice)
            labels = labels if are_floats else labels.float()
        elif are_floats:
            raise InvalidTypeError(
                f"expects labels that are integers, but got {labels.value.dtype}."
            )
        return ops.cross_entropy(x, labels, reduction=self.reduction)


class NLLLoss(Loss):
    """Minus the log-probability (N×C×…) of each label's class. `weight` has a figure a class."""

    def __init__(
        self, weight: Operand | None = None, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.weight = _optional(weight)
        self.ignore_index = self._parse("ignore_index", loss_ops.IGNORE_INDEX, ignore_index)

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        return ops.nll_loss(x, labels, self.weight, self.ignore_index, self.reduction)


class CrossEntropyLoss(NLLLoss):
    """Cross-entropy of scores (N×C×…). Labels are classes (N×…), or probabilities as floats.

    `axis` is that of the classes: -1 for a model of tokens, with N×T×V scores and N×T labels.
    """

    def __init__(
        self,
        weight: Operand | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        axis: int = 1,
    ) -> None:
        super().__init__(weight, ignore_index, reduction)
        self.label_smoothing = self._parse("label_smoothing", loss_ops.SMOOTHING, label_smoothing)
        self.axis = self._parse("axis", Attribute(Integer(), ""), axis)

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        if self.axis == 1 or (self.axis == -1 and x.ndim <= 2):
            return self._on_axis_1(x, labels)
        if not 0 < abs(self.axis) < x.ndim:
            raise ShapeError(
                f"has no classes on axis {self.axis} of scores of {format_shape(x.shape)}."
            )
        axis = self.axis % x.ndim
        places = (*x.shape[:axis], *x.shape[axis + 1 :])
        order = (*range(axis), *range(axis + 1, x.ndim), axis)
        are_classes = labels.value.dtype.kind != "f"
        if labels.shape != (wanted := places if are_classes else x.shape):
            raise ShapeError(
                f"expects labels of {format_shape(wanted)} for scores of {format_shape(x.shape)}, "
                f"but got {format_shape(labels.shape)}."
            )

        def as_rows(scores: Tensor) -> Tensor:
            last = scores if axis == x.ndim - 1 else ops.transpose(scores, order)
            rows: Tensor = last.reshape(-1, x.shape[axis])
            return rows

        loss = self._on_axis_1(as_rows(x), labels.reshape(-1) if are_classes else as_rows(labels))
        return loss.reshape(places) if self.reduction == "none" else loss

    def _on_axis_1(self, x: Tensor, labels: Tensor) -> Tensor:
        return ops.cross_entropy(
            x, labels, self.weight, self.ignore_index, self.reduction, self.label_smoothing
        )


def _optional(weight: Operand | None) -> Tensor | None:
    return None if weight is None else as_tensor(weight)
