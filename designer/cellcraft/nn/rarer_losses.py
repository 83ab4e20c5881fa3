"""Losses for segmentation, for unbalanced classes, and for learning distances."""

from cellcraft import ops
from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Flag, Number
from cellcraft.nn.losses import Loss, LossBase
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import format_shape

_AMOUNT = Attribute(Number(0), "")


class DiceLoss(Loss):
    """One less the overlap of predicted masks with true ones, over the whole batch."""

    def __init__(self, smooth: float = 1e-5) -> None:
        super().__init__()
        self.smooth = self._parse("smooth", _AMOUNT, smooth)

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        if x.shape != labels.shape:
            raise ShapeError(
                f"expects masks of the predictions' shape, {format_shape(x.shape)}, but got "
                f"{format_shape(labels.shape)}."
            )
        masks = labels.astype(x.dtype)
        areas = ops.sum(x * x + masks * masks) + self.smooth
        return ops.sub(1, 2 * ops.sum(x * masks) / areas)


class FocalLoss(Loss):
    """Cross-entropy of scores (N×C×…) in which well-classified samples count for less.

    Labels are classes, N×1×… or N×…, or else probabilities of N×C×….
    """

    def __init__(
        self, weight: Operand | None = None, gamma: float = 2.0, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.weight = None if weight is None else as_tensor(weight)
        self.gamma = self._parse("gamma", _AMOUNT, gamma)

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        labels = labels.expand_dims(1) if labels.ndim == x.ndim - 1 else labels
        if x.ndim < 2 or labels.shape not in (x.shape, (x.shape[0], 1, *x.shape[2:])):
            raise ShapeError(
                f"cannot compare scores of {format_shape(x.shape)} with labels of "
                f"{format_shape(labels.shape)}."
            )
        logarithms = ops.log_softmax(x.expand_dims(-1).flatten(2), 1)
        losses = -((1 - logarithms.exp()) ** self.gamma) * logarithms
        if self.weight is not None:
            losses = losses * self.weight.reshape(-1, 1)
        targets = labels.expand_dims(-1).flatten(2)
        if labels.shape[1] == 1:
            return self.get_loss(losses.gather_elements(1, targets.int()).mean((1, 2)))
        return self.get_loss((losses * targets).mean(2))


class SoftMarginLoss(Loss):
    """The logistic loss, for labels of −1 and 1."""

    def _of(self, x: Tensor, labels: Tensor) -> Tensor:
        return self.get_loss(ops.softplus(-x * labels))


class MarginRankingLoss(LossBase):
    """Asks that the first score exceed the second by a margin, or the reverse for a label of −1."""

    def __init__(self, margin: float = 0.0, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.margin = self._parse("margin", Attribute(Number(), ""), margin)

    def construct(self, input1: Operand, input2: Operand, target: Operand) -> Tensor:
        return self.get_loss(ops.relu(self.margin - ops.sub(input1, input2) * target))


class CosineEmbeddingLoss(MarginRankingLoss):
    """Draws vectors with the label 1 together, and pushes those with −1 apart."""

    def construct(self, input1: Operand, input2: Operand, target: Operand) -> Tensor:
        cosines = ops.cosine_similarity(input1, input2, -1)
        apart = ops.relu(cosines - self.margin)
        return self.get_loss(ops.where(as_tensor(target) == 1, 1 - cosines, apart))


class TripletMarginLoss(LossBase):
    """Asks that each anchor be nearer to its positive than to its negative, by a margin."""

    def __init__(
        self,
        p: int = 2,
        swap: bool = False,
        eps: float = 1e-6,
        reduction: str = "mean",
        margin: float = 1.0,
    ) -> None:
        super().__init__(reduction)
        self.p, self.eps, self.margin = p, self._parse("eps", _AMOUNT, eps), margin
        self.swap = self._parse("swap", Attribute(Flag(), ""), swap)

    def construct(
        self, x: Operand, positive: Operand, negative: Operand, margin: Operand | None = None
    ) -> Tensor:
        def distance(a: Operand, b: Operand) -> Tensor:
            return ops.norm(ops.sub(a, b) + self.eps, self.p, 1)

        far = distance(x, negative)
        far = ops.minimum(far, distance(positive, negative)) if self.swap else far
        gap = self.margin if margin is None else margin
        return self.get_loss(ops.relu(distance(x, positive) - far + gap))
