"""Functions that run before and after a Cell's call, and a Cell's own gradient."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from cellcraft.ops.custom_gradient import as_tuple, watched, with_gradient
from cellcraft.ops.membership import changes
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import InvalidTypeError, UnsupportedError

Hook = Callable[..., Any]


@dataclass
class HookHandle:
    """What registering a hook returns."""

    _hooks: list[Hook]
    _hook: Hook

    def remove(self) -> None:
        if self._hook in self._hooks:
            self._hooks.remove(self._hook)
            changes.count += 1


@dataclass
class Hooks:
    forward_pre: list[Hook] = field(default_factory=list)
    forward: list[Hook] = field(default_factory=list)
    backward_pre: list[Hook] = field(default_factory=list)
    backward: list[Hook] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def add(self, kind: str, hook: Hook) -> HookHandle:
        if not callable(hook):
            raise InvalidTypeError(f"A hook is a function, not {hook!r:.80}.")
        getattr(self, kind).append(hook)
        changes.count += 1
        return HookHandle(getattr(self, kind), hook)

    def around(
        self, cell: object, args: tuple[Any, ...], run: Callable[[tuple[Any, ...]], Any]
    ) -> Any:
        """Call `run` between the hooks. One that returns something replaces what it was shown."""
        for hook in self.forward_pre:
            args = as_tuple(_or(hook(cell, args), args))
        from_above: list[tuple[Tensor, ...]] = []

        def at_outputs(gradients: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            for hook in self.backward_pre:
                gradients = as_tuple(_or(hook(cell, gradients), gradients))
            from_above[:] = [gradients]
            return gradients

        def at_inputs(gradients: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            for hook in self.backward:
                gradients = as_tuple(_or(hook(cell, gradients, *from_above), gradients))
            return gradients

        result = run(_watching(args, at_inputs) if self.backward else args)
        for hook in self.forward:
            result = _or(hook(cell, args, result), result)
        if not (self.backward or self.backward_pre):
            return result
        results = _watching(as_tuple(result), at_outputs)
        return results if isinstance(result, tuple | list) else results[0]


def _or(returned: Any, shown: Any) -> Any:
    return shown if returned is None else returned


def _watching(items: tuple[Any, ...], hook: Hook) -> tuple[Any, ...]:
    seen = iter(watched([item for item in items if isinstance(item, Tensor)], hook))
    return tuple(next(seen) if isinstance(item, Tensor) else item for item in items)


def with_bprop(cell: Any, args: tuple[Any, ...], result: Any) -> Any:
    """The result of a call, whose gradient is `cell.bprop(*args, result, its gradient)`."""
    if cell.trainable_params():
        raise UnsupportedError(
            f"{type(cell).__name__} has a bprop and Parameters, which would get no gradients. Pass "
            "them to it as arguments."
        )
    several = isinstance(result, tuple | list)

    def rule(gradients: tuple[Tensor, ...]) -> list[Any]:
        shares = as_tuple(cell.bprop(*args, result, gradients if several else gradients[0]))
        return [
            x for x, argument in zip(shares, args, strict=False) if isinstance(argument, Tensor)
        ]

    results = with_gradient([x for x in args if isinstance(x, Tensor)], as_tuple(result), rule)
    return results if several else results[0]
