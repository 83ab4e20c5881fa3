"""Finding activations in any spelling: by trying the arithmetic on numbers, and not by its form."""

from collections.abc import Iterator

import numpy as np

from cellcraft import nn
from cellcraft.convert.raising.matching import Made, Match, Matcher
from cellcraft.convert.raising.tidying import is_elementwise
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.graph import OPERATORS, Array, Node, Value, constant

LONGEST = 12
"""The number of operators that one activation may be spelled with."""
POINTS = np.array([-1, 0, -1e3, -1e30, -20, 20, 1e3, 1e30, *np.linspace(-8.1, 8.1, 54)])
EXACT = slice(1, 3)
"""At these points no difference is too small to count: an added epsilon keeps a root from zero."""
TOLERANCE = 2e-5
"""The two kinds of GELU differ by 5e-4."""


def activation(matcher: Matcher, node: Node) -> tuple[Made, Match] | None:
    """The layer for the longest arithmetic on one tensor that ends in a node, if there is one."""
    for x, nodes in reversed(list(_stretches(matcher, node))):
        if x.desc != node.output.desc or x.dtype.kind != "f" or not matcher.is_closed(nodes):
            continue
        curve = _tried(matcher, x, nodes)
        for layer in _candidates(curve):
            theirs = layer(Tensor.wrap(constant(POINTS))).asnumpy()
            is_near = np.allclose(curve, theirs, TOLERANCE, TOLERANCE)
            if is_near and np.allclose(curve[EXACT], theirs[EXACT], TOLERANCE, 0):
                return Made(layer, [x]), Match({}, nodes, matcher)
    return None


def _stretches(matcher: Matcher, last: Node) -> Iterator[tuple[Value, tuple[Node, ...]]]:
    """Each tensor from which a node's output follows element by element, and the nodes between."""
    nodes: list[Node] = []
    unexplained = {last.output}
    while len(nodes) < LONGEST:
        makers = [matcher.makers[value] for value in unexplained if value in matcher.makers]
        node = max(makers, key=matcher.ranks.__getitem__, default=None)
        if node is None or not is_elementwise(node) or node.operator.name not in OPERATORS:
            return
        nodes.append(node)
        unexplained -= {node.output}
        unexplained |= {value for value in node.inputs if matcher.stored.number(value) is None}
        if len(unexplained) == 1:
            yield next(iter(unexplained)), tuple(nodes)


def _tried(matcher: Matcher, x: Value, nodes: tuple[Node, ...]) -> Array:
    """What the nodes make of POINTS, in float64."""
    arrays = {x: POINTS}
    with np.errstate(all="ignore"):
        for node in reversed(nodes):
            numbers = (np.asarray(matcher.stored.number(value)) for value in node.inputs)
            operands = map(arrays.get, node.inputs, numbers)
            arrays[node.output] = np.asarray(node.operator.compute(*operands))
    return arrays[nodes[0].output]


def _candidates(curve: Array) -> Iterator[nn.Cell]:
    kinds = (nn.ReLU, nn.ReLU6, nn.Sigmoid, nn.Tanh, nn.SiLU, nn.HSwish, nn.HSigmoid, nn.ELU)
    yield from (kind() for kind in kinds)
    yield from (nn.GELU(approximate) for approximate in (False, True))
    if 0 < (slope := float(f"{-float(curve.flat[0]):.6g}")) < 0.99:
        yield nn.LeakyReLU(slope)
