"""Follows the axis of time through a graph, from its tokens to its scores.

Every value that depends on the tokens has one axis with an entry for each of them. Most operators
treat those entries apart, and so can run on the new tokens alone. Only attention's two products
may read across them. Scores have a second axis as long as the text, that of the keys, but to the
operators between the products it is an axis like any other.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from cellcraft_kernel.graph import Dim, Graph, Node, Operator, Value, product
from cellcraft_kernel.operators.activations import AlongAxis
from cellcraft_kernel.operators.arithmetic import Binary, FloatUnary, Unary
from cellcraft_kernel.operators.assumptions import Require
from cellcraft_kernel.operators.broadcasting import Expand, Reduction
from cellcraft_kernel.operators.indexing import Gather, Pad, Slice
from cellcraft_kernel.operators.logic import Cast, Predicate, Where
from cellcraft_kernel.operators.matrix import Gemm, MatMul
from cellcraft_kernel.operators.normalization import BatchNormalization, LayerNormalization
from cellcraft_kernel.operators.reductions import CumSum, TopK
from cellcraft_kernel.operators.shape import Concat, Identity, Reshape, Split, Transpose

Axes = list[int | None]
"""For each input of a node, its axis of time, or None if it has none."""


class Role(Enum):
    APART = auto()
    """It treats each token by itself."""
    SCORES = auto()
    """Queries times keys."""
    MIX = auto()
    """Weights times values."""
    LAST = auto()
    """It picks the last token, after which there is no axis of time."""


class Timing(NamedTuple):
    output: int | None
    inputs: Axes
    """These include tables, such as a mask, of which each token has its own row."""
    role: Role = Role.APART


class NoCacheError(Exception):
    """The message says why a network must read its whole text again for each token."""


def timings(graph: Graph, length: Dim) -> dict[Node, Timing]:
    """How each node that depends on the graph's one input, of 1×`length` tokens, treats time."""
    axes: dict[Value, int | None] = dict.fromkeys(graph.inputs.values(), 1)
    found = {}
    for node in graph.nodes:
        if axes.keys().isdisjoint(node.inputs):
            continue
        given = [axes.get(value) for value in node.inputs]
        untimed = [value in axes and axes[value] is None for value in node.inputs]
        timing = Timing(None, given) if given.count(None) == len(given) else None
        if not any(untimed) and (rule := _rule(type(node.operator))):
            timing = rule(node, given, length)
        if timing is None or any(
            known not in (None, wanted) for known, wanted in zip(given, timing.inputs, strict=True)
        ):
            raise NoCacheError(
                f"{node.origin or node.operator.name} joins the text's positions in a way other "
                "than causal attention"
            )
        found[node] = timing
        axes.update(dict.fromkeys(node.outputs, timing.output))
    return found


Rule = Callable[[Node, Axes, Dim], Timing | None]
RULES: dict[type[Operator], Rule] = {}


def _rule(kind: type[Operator]) -> Rule | None:
    return next((RULES[base] for base in kind.__mro__ if base in RULES), None)


def _for(*kinds: type[Operator]) -> Callable[[Rule], Rule]:
    def declare(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return declare


def _aligned(value: Value, from_end: int) -> int | None:
    """The axis that broadcasting puts so far from the end, unless the value repeats along it."""
    axis = value.desc.rank - from_end
    return axis if axis >= 0 and value.shape[axis] != 1 else None


def _from_end(node: Node, axes: Axes) -> int:
    pairs = zip(node.inputs, axes, strict=True)
    return next(value.desc.rank - axis for value, axis in pairs if axis is not None)


def _first_only(node: Node, axes: Axes, output: int | None) -> Timing | None:
    """The Timing of an operator whose further inputs are the same for every token."""
    if output is None or axes[0] is None:
        return None
    return Timing(output, [axes[0], *[None] * len(axes[1:])])


def _along(node: Node, axis: int) -> int:
    return axis % node.inputs[0].desc.rank


@_for(Unary, FloatUnary, Binary, Cast, Predicate, Where, Identity, Expand)
def _broadcasting(node: Node, axes: Axes, length: Dim) -> Timing:
    from_end = _from_end(node, axes)
    return Timing(node.output.desc.rank - from_end, [_aligned(v, from_end) for v in node.inputs])


@_for(AlongAxis, Split, TopK, CumSum, Concat)
def _along_an_axis(node: Node, axes: Axes, length: Dim) -> Timing | None:
    axis = node.output.desc.rank - _from_end(node, axes)
    is_across = _along(node, node.operator.attributes["axis"]) == axis
    return None if is_across else Timing(axis, [axis] * len(axes))


@_for(Require)
def _requirement(node: Node, axes: Axes, length: Dim) -> Timing | None:
    return None if axes[0] is None else Timing(axes[0], axes)


@_for(LayerNormalization)
def _layer_norm(node: Node, axes: Axes, length: Dim) -> Timing | None:
    before = range(_along(node, node.operator.attributes["axis"]))
    return _first_only(node, axes, axes[0] if axes[0] in before else None)


@_for(BatchNormalization)
def _batch_norm(node: Node, axes: Axes, length: Dim) -> Timing | None:
    return _first_only(node, axes, None if axes[0] == 1 else axes[0])


@_for(Pad)
def _pad(node: Node, axes: Axes, length: Dim) -> Timing | None:
    operator: Any = node.operator
    return None if any(operator.pairs[axes[0]]) else Timing(axes[0], axes)


@_for(Reduction)
def _reduction(node: Node, axes: Axes, length: Dim) -> Timing | None:
    operator: Any = node.operator
    if (axis := axes[0]) is None or axis in operator.axes:
        return None
    return Timing(axis - sum(each < axis for each in operator.axes) * (not operator.keepdims), axes)


@_for(Transpose)
def _transpose(node: Node, axes: Axes, length: Dim) -> Timing:
    return Timing(node.operator.attributes["perm"].index(axes[0]), axes)


@_for(Reshape)
def _reshape(node: Node, axes: Axes, length: Dim) -> Timing | None:
    before, shape = product(node.inputs[0].shape[: axes[0]]), node.output.shape
    same = (a for a, size in enumerate(shape) if size == length and product(shape[:a]) == before)
    return _first_only(node, axes, next(same, None))


@_for(Slice)
def _slice(node: Node, axes: Axes, length: Dim) -> Timing | None:
    operator: Any = node.operator
    assert axes[0] is not None
    part, size = operator.slices(node.output.desc.rank)[axes[0]], node.output.shape[axes[0]]
    if size == length and part.step in (None, 1):
        return Timing(axes[0], axes)
    is_last = size == 1 and part.start in (-1, length - 1)
    return Timing(None, axes, Role.LAST) if is_last else None


@_for(Gather)
def _gather(node: Node, axes: Axes, length: Dim) -> Timing | None:
    along, indices = _along(node, node.operator.attributes["axis"]), node.inputs[1]
    if axes[0] is None:
        return None if axes[1] is None else Timing(along + axes[1], axes)
    if axes[0] != along:
        return _first_only(node, axes, axes[0] + (axes[0] > along) * (indices.desc.rank - 1))
    is_last = indices.has_array and np.ravel(indices.array).tolist() in ([-1], [length - 1])
    return Timing(None, axes, Role.LAST) if is_last else None


@_for(Gemm)
def _gemm(node: Node, axes: Axes, length: Dim) -> Timing:
    rows = int(node.operator.attributes["transA"])
    return Timing(0, [rows, None, *[_aligned(addend, 2) for addend in node.inputs[2:]]])


@_for(MatMul)
def _matmul(node: Node, axes: Axes, length: Dim) -> Timing | None:
    (a, b), rank = node.inputs, node.output.desc.rank
    rows, terms = a.desc.rank - 2, b.desc.rank - 2
    if min(rows, terms) < 0:
        return None
    if axes[1] == terms:
        return Timing(rank - 2, [rows, terms], Role.MIX) if a.shape[rows] == length else None
    if axes == [rows, terms + 1]:
        return Timing(rank - 2, axes, Role.SCORES)
    if axes[1] == terms + 1:
        return Timing(rank - 1, [None, terms + 1])
    if (from_end := _from_end(node, axes)) == 2:
        return Timing(rank - 2, [rows, None])
    return _broadcasting(node, axes, length) if from_end > 2 else None
