"""MindSpore's names for the arguments of `fit`, and for what a callback is told."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, Self, TypeVar

from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.training import run_context

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def also_named(
    **aliases: str,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Let a method that has MindSpore's argument names take the shorter ones too."""

    def decorate(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(method)
        def renaming(*args: Any, **kwargs: Any) -> Result:
            return method(*args, **{aliases.get(name, name): v for name, v in kwargs.items()})

        return renaming

    return decorate


class RunContext(run_context.RunContext):
    """What a callback is told, under the names that MindSpore's callbacks use too."""

    def original_args(self) -> Self:
        return self

    def get_stop_requested(self) -> bool:
        return self.stop_requested

    cur_epoch_num = property(lambda run: run.epoch)
    cur_step_num = property(lambda run: run.step)
    epoch_num = property(lambda run: run.last_epoch)
    batch_num = property(lambda run: run.steps_per_epoch)
    net_outputs = property(lambda run: None if run.loss is None else Tensor(run.loss))
    metrics = eval_results = property(lambda run: run.results)
    network = train_network = property(lambda run: getattr(run.model.session.network, "cell", None))
