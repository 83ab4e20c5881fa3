"""A loss between numbers, for labels that are classes."""

from typing import Any

from cellcraft.nn.cell import Cell
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.graph import located
from cellcraft_kernel.operators.losses import IGNORED, LabelMask


class OneHot(Cell):
    """Gives `loss_fn`, such as MSELoss, 1 for the right class and 0 for the others."""

    def __init__(self, loss_fn: Cell) -> None:
        super().__init__()
        self.loss_fn = loss_fn

    def construct(self, scores: Tensor, labels: Tensor) -> Any:
        with located("loss_fn", type(self.loss_fn).__name__):
            targets = LabelMask(IGNORED)(scores.value, labels.value)
            return self.loss_fn(scores, Tensor.wrap(targets))
