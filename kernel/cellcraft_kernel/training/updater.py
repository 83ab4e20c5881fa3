"""An optimizer as the kernel sees it: a rule and state for each weight, and rates for each step.

`apply` is written against the builder, so an eager call and a compiled step are the same code.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from cellcraft_kernel.graph import Array, Value, Weight, assign, constant
from cellcraft_kernel.operators.activations import Clip
from cellcraft_kernel.operators.broadcasting import ReduceSum
from cellcraft_kernel.operators.elementary import Max, Sqrt
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.optimizer_steps import OptimizerStep
from cellcraft_kernel.operators.reductions import ReduceMean
from cellcraft_kernel.training.schedules import ConstantLR, Rate


@dataclass(eq=False)
class ParameterGroup:
    """Weights that share a rule and a rate."""

    rule: OptimizerStep
    rate: Rate
    weights: list[Weight]
    centralize: bool = False
    """Whether each filter's gradient has its mean taken off."""


@dataclass(eq=False)
class Updater:
    groups: list[ParameterGroup]
    start_values: dict[str, float] = field(default_factory=dict)
    """For the rule's state tensors that do not start at 0."""
    loss_scale: float = 1.0
    dampening: float = 0.0
    """The share of each gradient after the first that is kept out of the momentum."""
    clip_norm: float | None = None
    clip_value: float | None = None
    updates: int = 0
    """How many updates have been made."""
    state: dict[Weight, dict[str, Weight]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for group in self.groups:
            for weight in group.weights:
                if weight not in self.state:
                    self._start(weight, group.rule)

    def _start(self, weight: Weight, rule: OptimizerStep) -> None:
        self.state[weight] = {n: filled(weight, self.start_values.get(n, 0)) for n in rule.state}

    def replace(self, old: Weight, new: Weight) -> None:
        """Train `new` in place of `old`, from fresh state."""
        for group in self.groups:
            if old in group.weights:
                group.weights[group.weights.index(old)] = new
                del self.state[old]
                self._start(new, group.rule)

    @property
    def learning_rate(self) -> float:
        """The first group's rate for the next update."""
        return self.groups[0].rate(self.updates)

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        """End all schedules. The other groups keep their present ratio to the first."""
        rate, first = ConstantLR(rate).learning_rate, self.learning_rate
        for group in self.groups:
            ratio = group.rate(self.updates) / first if first else 1.0
            group.rate = ConstantLR(rate * ratio)

    def figures(self, update: int, rate: float | None = None) -> list[float]:
        """What changes from update to update: each group's figures, then the dampening."""
        figures: list[float] = []
        for group in self.groups:
            figures += group.rule.figures(group.rate(update) if rate is None else rate, update)
        if self.dampening:
            figures.append(1 - self.dampening if update else 1.0)
        return figures

    def figure_arrays(self, rate: float | None = None) -> list[Array]:
        return [np.array(figure, np.float32) for figure in self.figures(self.updates, rate)]

    def apply(self, gradients: Mapping[Weight, Value], figures: Sequence[Value]) -> None:
        """Assign new values to the weights that have a gradient here, and to their state."""
        gradients = self._conditioned(dict(gradients))
        changes: list[tuple[Weight, Value]] = []
        left = iter(figures)
        for group in self.groups:
            own = [next(left) for _ in group.rule.figures(0.0, 0)]
            for weight in filter(gradients.__contains__, group.weights):
                gradient, rule = gradients[weight], group.rule
                if group.centralize and weight.desc.rank > 1:
                    gradient = gradient - ReduceMean(tuple(range(1, weight.desc.rank)))(gradient)
                if self.dampening:
                    gradient = gradient + rule.weight_decay * weight
                    gradient = gradient * cast(figures[-1], weight.dtype)
                    rule = type(rule)(**{**rule.attributes, "weight_decay": 0.0})
                state = self.state[weight].values()
                scalars = [cast(figure, weight.dtype) for figure in own]
                new = rule.all_outputs(weight, gradient, *scalars, *state)
                changes += zip((weight, *state), new, strict=True)
        for weight, value in changes:
            assign(weight, value)

    def _conditioned(self, gradients: dict[Weight, Value]) -> dict[Weight, Value]:
        if self.loss_scale != 1:
            gradients = {w: g / self.loss_scale for w, g in gradients.items()}
        if self.clip_value is not None:
            clip = Clip(-self.clip_value, self.clip_value)
            gradients = {w: clip(g) for w, g in gradients.items()}
        if self.clip_norm is not None:
            limit, squares = constant(self.clip_norm, np.float32), constant(0, np.float32)
            for gradient in gradients.values():
                wide = cast(gradient, "float32")
                squares += ReduceSum(tuple(range(wide.desc.rank)), keepdims=False)(wide * wide)
            factor = limit / Max()(Sqrt()(squares), limit)
            gradients = {w: g * cast(factor, g.dtype) for w, g in gradients.items()}
        return gradients


def filled(like: Value, fill: float) -> Weight:
    desc = like.desc
    return Weight(desc, lambda: np.full(desc.sizes, fill, desc.dtype), trainable=False)
