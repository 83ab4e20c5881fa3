"""Starting values for an imported model's weights, which came without an initializer.

What a weight is for shows in the kernel operator that reads it, whichever format it came from.
"""

import math
from collections.abc import Callable

from cellcraft.ops.initializers import Normal, Start, Uniform
from cellcraft_kernel.graph import Graph, Node, Value, Weight

_REARRANGING = (
    "Identity", "Transpose", "Reshape", "Cast", "Slice", "Split", "Expand", "Concat", "AssumeShape",
    "StopGradient",
)  # fmt: skip


def _by_fan_in(outputs: Callable[[Node], object]) -> Callable[[Node, Value], Start]:
    def start(node: Node, weight: Value) -> Start:
        count = outputs(node)
        size = math.prod(side for side in weight.shape if isinstance(side, int))
        return Uniform(math.sqrt(3 * (count if isinstance(count, int) else 1) / max(size, 1)))

    return start


def _constant(start: Start) -> Callable[[Node, Value], Start]:
    return lambda node, weight: start


def _for_vectors(start: Start) -> Callable[[Node, Value], Start | None]:
    """A number or a table at an elementwise operator, such as a mask, is part of the formula."""
    return lambda node, weight: start if sum(side != 1 for side in weight.shape) == 1 else None


def _recurrent(node: Node, weight: Value) -> Start:
    hidden = node.output.shape[-1]
    return Uniform(1 / math.sqrt(hidden if isinstance(hidden, int) else 1))


_FILTERS = _by_fan_in(lambda node: node.output.shape[1])
_COLUMNS = _by_fan_in(lambda node: (1, *node.output.shape)[-1])
_ZEROS, _ONES = _constant("zeros"), _constant("ones")
_ROLES: dict[str, tuple[Callable[[Node, Value], Start | None] | None, ...]] = {
    "Conv": (None, _FILTERS, _ZEROS),
    "ConvTranspose": (None, _FILTERS, _ZEROS),
    "Gemm": (_COLUMNS, _COLUMNS, _ZEROS),
    "MatMul": (_COLUMNS, _COLUMNS),
    "BatchNormalization": (None, _ONES, _ZEROS, _ZEROS, _ONES),
    "LayerNormalization": (None, _ONES, _ZEROS),
    "LSTM": (None, *[_recurrent] * 3),
    "GRU": (None, *[_recurrent] * 3),
    "PRelu": (None, _constant(0.25)),
    "Gather": (lambda node, weight: Normal(0.02) if weight.desc.rank == 2 else None,),
    "Add": (_for_vectors("zeros"),) * 2,
    "Mul": (_for_vectors("ones"),) * 2,
}
"""For each input of an operator, how a weight there starts. A product keeps the variance."""


def starts(graph: Graph) -> dict[Weight, Start]:
    """How each weight of floats starts afresh, where its first reader in the table tells."""
    sources: dict[Value, list[Weight]] = {}
    found: dict[Weight, Start] = {}

    def weights_in(value: Value) -> list[Weight]:
        return [value] if isinstance(value, Weight) else sources.get(value, [])

    for node in graph.nodes:
        name = node.operator.name
        if name in _REARRANGING or (name == "Gather" and node.inputs[1].has_array):
            carried = [weight for value in node.inputs for weight in weights_in(value)]
            sources |= dict.fromkeys(node.outputs, carried)
            continue
        for value, role in zip(node.inputs, _ROLES.get(name, ()), strict=False):
            for weight in weights_in(value) if role else ():
                if role and weight.dtype.kind == "f" and (start := role(node, value)) is not None:
                    found.setdefault(weight, start)
    return found
