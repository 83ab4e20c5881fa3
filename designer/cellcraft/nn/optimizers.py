"""Optimizers, with MindSpore's names and defaults. Their rules are the kernel's optimizer steps."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from cellcraft.nn.cell import Cell
from cellcraft.ops.function import require_eager
from cellcraft.ops.parameter import Parameter, ParameterTuple
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.arguments import as_array, check_flags, check_number, check_positive, look_up
from cellcraft_kernel.errors import (
    InvalidTypeError,
    InvalidValueError,
    ShapeError,
    UnsupportedError,
)
from cellcraft_kernel.graph import Builder, constant, format_shape
from cellcraft_kernel.operators import optimizer_steps as rules
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.training.schedules import ConstantLR, ListedLR, Rate, Schedule
from cellcraft_kernel.training.updater import ParameterGroup, Updater

__all__ = [
    "SGD", "Adagrad", "Adam", "AdamW", "AdamWeightDecay", "Momentum", "Optimizer", "RMSProp",
]  # fmt: skip

Params = Iterable[Parameter] | Iterable[Mapping[str, Any]]
GROUP_KEYS = dict.fromkeys(("params", "lr", "weight_decay", "grad_centralization", "order_params"))


class Optimizer:
    """Give it to a Model, or call it with a gradient for each of its `parameters`.

    `params` is a list of Parameters, or of groups such as `{"params": …, "lr": 0.1}`. A rate is a
    number, a list with one for each step, or a function of the step. Every optimizer also takes
    `clip_value`, a bound on each element of a gradient, and `clip_norm`, one on all of them as a
    single vector.
    """

    def __init__(
        self,
        rule: rules.OptimizerStep,
        params: Params,
        learning_rate: Any,
        weight_decay: float,
        loss_scale: float = 1.0,
        *,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(rule, rules.OptimizerStep):
            raise UnsupportedError(
                "Optimizer cannot be given a rule of your own. Take gradients with "
                "value_and_grad, and change each Parameter with set_data."
            )
        if isinstance(params, Cell | Tensor) or not isinstance(params, Iterable):
            raise InvalidTypeError(
                "An optimizer takes a list of Parameters, such as net.trainable_params(), not "
                f"{type(params).__name__}."
            )
        given: list[Any] = list(params)
        grouped = bool(given) and all(isinstance(each, Mapping) for each in given)
        rate, decay = as_rate(learning_rate), check_number("weight_decay", weight_decay)
        groups: list[ParameterGroup] = []
        members: list[Parameter] = []
        order = None
        for options in given if grouped else [{"params": given}]:
            for key in options:
                look_up(GROUP_KEYS, key, "key of a parameter group")
            order = ParameterTuple(options["order_params"]) if "order_params" in options else order
            parameters = ParameterTuple(options.get("params", ()))
            members += parameters
            own_rate = as_rate(options["lr"]) if "lr" in options else rate
            own_decay = check_number("weight_decay", options.get("weight_decay", decay))
            # MindSpore spares the normalisation layers by name, but not in an explicit group.
            spared = {p for p in parameters if not grouped and own_decay and _is_of_a_norm(p)}
            for amount, sparing in ((own_decay, False), (0.0, True)):
                if weights := [p.value for p in parameters if (p in spared) == sparing]:
                    own_rule = dataclasses.replace(rule, weight_decay=amount)
                    centralize = bool(options.get("grad_centralization"))
                    groups.append(ParameterGroup(own_rule, own_rate, weights, centralize))
        _check_members(members, order)
        self.parameters = order or ParameterTuple(members)
        self.loss_scale = check_positive("loss_scale", loss_scale)
        self._updater = Updater(
            groups,
            loss_scale=self.loss_scale,
            clip_norm=None if clip_norm is None else check_positive("clip_norm", clip_norm),
            clip_value=None if clip_value is None else check_positive("clip_value", clip_value),
            **settings,
        )

    def __call__(self, gradients: Sequence[Operand]) -> None:
        require_eager("Calling an optimizer")
        count = len(gradients) if isinstance(gradients, tuple | list) else None
        if count != len(self.parameters):
            raise InvalidValueError(
                f"The optimizer needs a tuple of {len(self.parameters)} gradients, one for each of "
                f"its parameters, but got {type(gradients).__name__ if count is None else count}."
            )
        values = {}
        for parameter, gradient in zip(self.parameters, map(as_tensor, gradients), strict=True):
            if gradient.shape != parameter.shape:
                raise ShapeError(
                    f"{parameter.name} is {format_shape(parameter.shape)}, but its gradient is "
                    f"{format_shape(gradient.shape)}."
                )
            if parameter.value not in self._updater.state:
                raise InvalidValueError(f"{parameter.name} was replaced. Make a new optimizer.")
            if parameter.requires_grad:
                values[parameter.value] = cast(gradient.value, parameter.value.dtype)
        with Builder(execute=True):  # Keeps the update off any tape that is running.
            self._updater.apply(values, [constant(a) for a in self._updater.figure_arrays()])
        self._updater.updates += 1

    @property
    def global_step(self) -> int:
        """How many updates it has made."""
        return self._updater.updates

    @property
    def learning_rate(self) -> float:
        """The first group's rate for the next update. Setting it ends any schedule."""
        return self._updater.learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self._updater.learning_rate = rate

    @property
    def target(self) -> str:
        """Where MindSpore would keep the state of a sparse update. Here that is the host."""
        return "CPU"

    def update_parameters_name(self, prefix: str = "") -> None:
        """Lets MindSpore's renaming stand. The state has no names here that could clash."""

    def get_lr(self) -> Tensor:
        return Tensor(self.learning_rate)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}<{len(self.parameters)} parameters, lr={self.learning_rate:g}>"
        )


class SGD(Optimizer):
    def __init__(
        self,
        params: Params,
        learning_rate: Any = 0.1,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        loss_scale: float = 1.0,
        *,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        momentum, dampening = (
            check_number("momentum", momentum),
            check_number("dampening", dampening),
        )
        if nesterov and (dampening or not momentum):
            raise InvalidValueError("SGD's nesterov needs a momentum above 0, and no dampening.")
        rule = rules.MomentumStep(0, momentum, bool(nesterov)) if momentum else rules.DescentStep()
        super().__init__(
            rule, params, learning_rate, weight_decay, loss_scale,
            clip_norm=clip_norm, clip_value=clip_value, dampening=dampening if momentum else 0.0,
        )  # fmt: skip


class Momentum(Optimizer):
    def __init__(
        self,
        params: Params,
        learning_rate: Any,
        momentum: float,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
        *,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        rule = rules.MomentumStep(0, check_number("momentum", momentum), bool(use_nesterov))
        super().__init__(
            rule, params, learning_rate, weight_decay, loss_scale,
            clip_norm=clip_norm, clip_value=clip_value,
        )  # fmt: skip


class Adam(Optimizer):
    """Scales each step by running means of the gradient and of its square.

    `use_locking` has nothing to add: an update always happens whole.
    """

    def __init__(
        self,
        params: Params,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
        use_amsgrad: bool = False,
        *,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        check_flags(use_locking=use_locking, use_nesterov=use_nesterov, use_amsgrad=use_amsgrad)
        if use_amsgrad and use_nesterov:
            raise UnsupportedError("Adam takes use_amsgrad or use_nesterov, but not both.")
        moments = _moments(beta1, beta2, eps)
        rule = (
            rules.AmsgradStep(0, *moments)
            if use_amsgrad
            else rules.AdamStep(0, *moments, bool(use_nesterov))
        )
        super().__init__(
            rule, params, learning_rate, weight_decay, loss_scale,
            clip_norm=clip_norm, clip_value=clip_value,
        )  # fmt: skip


class AdamWeightDecay(Optimizer):
    """Adam with decoupled decay and, as in MindSpore, no bias correction."""

    def __init__(
        self,
        params: Params,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        *,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        rule = rules.AdamWeightDecayStep(0, *_moments(beta1, beta2, eps))
        super().__init__(
            rule, params, learning_rate, weight_decay, clip_norm=clip_norm, clip_value=clip_value
        )


class AdamW(Optimizer):
    """Adam with decoupled decay and, as in PyTorch, bias correction."""

    def __init__(
        self,
        params: Params,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        rule = rules.AdamWStep(0, *_moments(beta1, beta2, eps))
        super().__init__(
            rule, params, learning_rate, weight_decay, clip_norm=clip_norm, clip_value=clip_value
        )


class RMSProp(Optimizer):
    """The mean square starts at 1, and epsilon is inside the root."""

    def __init__(
        self,
        params: Params,
        learning_rate: Any = 0.1,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
        *,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        check_flags(use_locking=use_locking, centered=centered)
        rule = (rules.CenteredRMSPropStep if centered else rules.RMSPropStep)(
            decay=check_number("decay", decay, below=1),
            momentum=check_number("momentum", momentum),
            epsilon=check_positive("epsilon", epsilon),
        )
        super().__init__(
            rule, params, learning_rate, weight_decay, loss_scale,
            clip_norm=clip_norm, clip_value=clip_value, start_values={"mean_square": 1.0},
        )  # fmt: skip


class Adagrad(Optimizer):
    def __init__(
        self,
        params: Params,
        accum: float = 0.1,
        learning_rate: Any = 0.001,
        update_slots: bool = True,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
        *,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        super().__init__(
            rules.AdagradStep(0, bool(update_slots)), params, learning_rate, weight_decay,
            loss_scale, clip_norm=clip_norm, clip_value=clip_value,
            start_values={"accum": check_number("accum", accum)},
        )  # fmt: skip


def as_rate(rate: Any) -> Rate:
    if isinstance(rate, Schedule):
        return rate
    if isinstance(rate, Cell):
        return lambda step: _call_schedule(rate, Tensor(step, np.int32))
    if callable(rate):
        return lambda step: _call_schedule(rate, step)
    if isinstance(rate, Real | str) or not isinstance(rate, Iterable):
        return ConstantLR(check_number("learning_rate", rate))
    rates = as_array(rate if hasattr(rate, "shape") else list(rate), "learning_rate").tolist()
    return ListedLR(tuple(rates)) if isinstance(rates, list) else ConstantLR(rates)


def _call_schedule(schedule: Any, step: int | Tensor) -> float:
    with Builder(execute=True):
        rate = schedule(step)
    return check_number("A schedule's rate", rate.item() if hasattr(rate, "item") else rate)


def _is_of_a_norm(parameter: Parameter) -> bool:
    return "gamma" in parameter.name or "beta" in parameter.name


def _check_members(members: list[Parameter], order: ParameterTuple | None) -> None:
    if not members:
        raise InvalidValueError("An optimizer needs at least one Parameter, but got none.")
    seen = set()
    for parameter in members:
        if parameter.value in seen:
            raise InvalidValueError(f"The optimizer was given {parameter.name} twice.")
        seen.add(parameter.value)
    if order is not None and sorted(map(id, order)) != sorted(map(id, members)):
        raise InvalidValueError("order_params must list each parameter of the groups once.")


def _moments(beta1: float, beta2: float, eps: float) -> tuple[float, float, float]:
    betas = check_number("beta1", beta1, below=1), check_number("beta2", beta2, below=1)
    return *betas, check_positive("eps", eps)


def updater_of(optimizer: object) -> Updater:
    if not isinstance(optimizer, Optimizer):
        raise InvalidTypeError(
            f"Expected an optimizer such as nn.Adam(net.trainable_params()), not {optimizer!r:.60}."
        )
    return optimizer._updater  # noqa: SLF001  (a Cell leaves plain names to its members)
