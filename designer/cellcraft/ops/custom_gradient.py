"""Gradients that the user's own Python gives or changes, in eager calls."""

from collections.abc import Callable, Sequence
from typing import Any

from cellcraft.ops.function import require_eager
from cellcraft.ops.operands import like
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import INTERNAL, Array, Node, Operator, TensorDesc, Value, format_shape

Rule = Callable[[tuple[Tensor, ...]], Any]


# It holds a Python function, so it is never stored, and is left out of the table of operators.
class Detour(Operator, abstract=True):
    """Takes some sources and then results. It gives the results, and sends their gradients through
    `rule` to the sources."""

    domain = INTERNAL
    rule: Rule
    sources: int

    def infer(self, *inputs: TensorDesc) -> tuple[TensorDesc, ...]:
        return inputs[self.sources :]

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        return inputs[self.sources :]

    def gradient(self, node: Node, *upstream: Value) -> list[Value | None]:
        given = self.rule(tuple(map(Tensor.wrap, upstream)))
        shares, sources = as_tuple(given), node.inputs[: self.sources]
        if [share.shape for share in shares] != [source.shape for source in sources]:
            found, wanted = (
                ", ".join(format_shape(x.shape) for x in xs) for xs in (shares, sources)
            )
            raise ShapeError(f"A bprop or a hook must give gradients of {wanted}, not of {found}.")
        return [
            *(
                like(x, source) if source.dtype.kind == "f" else None
                for x, source in zip(shares, sources, strict=True)
            ),
            *[None] * len(upstream),
        ]


def as_tuple(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def with_gradient(
    sources: Sequence[Tensor], results: Sequence[Tensor], rule: Rule
) -> tuple[Tensor, ...]:
    """The results, with `rule` in the place of the way that they were computed from the sources."""
    require_eager("A gradient of your own")
    values = [tensor.value for tensor in (*sources, *results)]
    return tuple(map(Tensor.wrap, Detour(rule, len(sources)).all_outputs(*values)))


def watched(tensors: Sequence[Tensor], hook: Rule) -> tuple[Tensor, ...]:
    """The same tensors. `hook` sees their gradients, and may return others."""

    def rule(gradients: tuple[Tensor, ...]) -> Any:
        changed = hook(gradients)
        return gradients if changed is None else changed

    return with_gradient(tensors, tensors, rule)


class HookBackward:
    """Passes a tensor on. `hook_fn` gets its gradient in a tuple, and may return another."""

    def __init__(self, hook_fn: Rule) -> None:
        self.hook_fn = hook_fn

    def __call__(self, input: Tensor) -> Tensor:
        return watched([input], self.hook_fn)[0]
