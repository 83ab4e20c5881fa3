"""Attention as one operator, so that a device need never hold all of its scores."""

import math
from collections.abc import Sequence
from typing import TypeVar

from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import (
    Composite,
    Dim,
    Node,
    TensorDesc,
    Value,
    constant,
    format_shape,
    product,
    random_source,
)
from cellcraft_kernel.operators.activations import Softmax, SoftmaxGrad
from cellcraft_kernel.operators.broadcasting import Expand, ReduceSum, broadcast_shapes
from cellcraft_kernel.operators.dropout import Dropout
from cellcraft_kernel.operators.indexing import Range
from cellcraft_kernel.operators.logic import Greater, LessOrEqual, Where, cast, keep_where
from cellcraft_kernel.operators.matrix import MatMul, transposed
from cellcraft_kernel.operators.operands import check_same_floats, check_shape
from cellcraft_kernel.operators.reductions import ReduceMax
from cellcraft_kernel.operators.shape import Reshape

Item = TypeVar("Item")


def attention(
    inputs: Sequence[Value], scale: float, is_causal: bool = False, ratio: float = 0.0
) -> Value:
    """Attend with queries, keys, values and perhaps a mask, dropping `ratio` of the weights."""
    if ratio == 0:
        return Attention(scale, is_causal)(*inputs)
    clock, stream = random_source()
    return Attention(scale, is_causal, ratio, stream)(*inputs, clock)


class Attending(Composite, abstract=True):
    """What attention and its gradient share.

    Queries are …×heads×T×D, keys …×groups×S×D and values …×groups×S×E. Each group serves an equal
    run of neighbouring heads. After those come a mask, if there is one, and with a `ratio` the
    clock. The mask broadcasts to …×heads×T×S. It is true where a query may see a key, or is added
    to the scores. A query that sees no key gives zeros.
    """

    scale: float
    is_causal: bool = False
    """Whether query t sees only keys 0 to t."""
    ratio: float = 0.0
    """The share of the weights that is dropped, as by `Dropout(ratio, stream)`."""
    stream: int = 0

    def mask_among(self, others: Sequence[Item]) -> Item | None:
        return others[0] if len(others) > bool(self.ratio) else None

    def output_desc(
        self, queries: TensorDesc, keys: TensorDesc, values: TensorDesc, *others: TensorDesc
    ) -> TensorDesc:
        check_same_floats(queries, keys, values)
        if not (
            2 <= queries.rank == keys.rank == values.rank
            and queries.shape[:-3] == keys.shape[:-3]
            and queries.shape[-1] == keys.shape[-1]
            and (queries.shape[:-2] == keys.shape[:-2] or _divides(keys, queries))
        ):
            raise ShapeError(
                "expects queries and keys with the same features, and the same number of query "
                f"heads for each head of keys, but got {format_shape(queries.shape)} and "
                f"{format_shape(keys.shape)}."
            )
        check_shape("the values", values, keys.shape[:-1] + values.shape[-1:])
        weights = TensorDesc((*queries.shape[:-1], keys.shape[-2]), queries.dtype)
        if len(others) - bool(self.ratio) not in (0, 1):
            raise InvalidValueError("takes at most one mask, and the clock if it drops weights.")
        if self.ratio:
            Dropout(self.ratio, self.stream).infer(weights, others[-1])
        if mask := self.mask_among(others):
            if mask.dtype not in (bool, queries.dtype):
                raise InvalidTypeError(f"expects a mask of booleans or floats, not {mask.dtype}.")
            if mask.rank < 2 or broadcast_shapes(weights.shape, mask.shape) != weights.shape:
                raise ShapeError(
                    f"cannot apply a mask of {format_shape(mask.shape)} to scores of "
                    f"{format_shape(weights.shape)}."
                )
        return TensorDesc(queries.shape[:-1] + values.shape[-1:], queries.dtype)

    def weights(
        self, queries: Value, keys: Value, others: Sequence[Value]
    ) -> tuple[Value, Value | None]:
        """The softmax of the scores and, given a mask, 1 for each query that sees a key, else 0."""
        scores = MatMul()(queries, transposed(_for_each_head(keys, queries))) * self.scale
        zero, hidden = (constant(number, scores.dtype) for number in (0, -math.inf))
        given = mask = self.mask_among(others)
        if mask and mask.dtype == bool:
            mask = Where()(mask, zero, hidden)
        if self.is_causal:
            *_, rows, columns = scores.shape
            is_past = LessOrEqual()(Range(0, columns)(), Reshape((rows, 1))(Range(0, rows)()))
            mask = Where()(is_past, mask or zero, hidden)
        if not (given and mask) or 0 in mask.shape:
            return Softmax()(scores + mask if mask else scores), None
        # The softmax of a row that is all −∞ would be NaN, so such a row is left unmasked.
        sees = Greater()(ReduceMax((mask.desc.rank - 1,))(mask), hidden)
        return Softmax()(scores + keep_where(sees, mask)), cast(sees, scores.dtype)

    def dropped(self, weights: Value, others: Sequence[Value]) -> Value:
        return Dropout(self.ratio, self.stream)(weights, others[-1]) if self.ratio else weights


class Attention(Attending):
    """`softmax(queries @ keys.T * scale + mask) @ values`."""

    differentiated_inputs = 3

    def infer(self, *inputs: TensorDesc) -> TensorDesc:
        return self.output_desc(*inputs)

    def decompose(self, queries: Value, keys: Value, values: Value, *others: Value) -> Value:
        weights, sees = self.weights(queries, keys, others)
        y = MatMul()(self.dropped(weights, others), _for_each_head(values, queries))
        return y * sees if sees else y

    def gradient(self, node: Node, dy: Value) -> list[Value | None]:
        slopes = AttentionGradient(**self.attributes).all_outputs(dy, node.output, *node.inputs)
        return [*slopes, *[None] * len(node.inputs[3:])]

    def multiply_adds(self, node: Node) -> Dim:
        queries, _, values = (value.shape for value in node.inputs[:3])
        return product(queries[:-1]) * values[-2] * (queries[-1] + values[-1])


class AttentionGradient(Attending):
    """From dy, y and Attention's inputs, the gradients of the queries, keys and values."""

    def infer(self, dy: TensorDesc, y: TensorDesc, *inputs: TensorDesc) -> tuple[TensorDesc, ...]:
        expected = self.output_desc(*inputs)
        check_same_floats(expected, dy, y)
        check_shape("the gradient", dy, expected.shape)
        check_shape("the output", y, expected.shape)
        return inputs[:3]

    def decompose(
        self, dy: Value, _: Value, queries: Value, keys: Value, values: Value, *others: Value
    ) -> tuple[Value, ...]:
        weights, sees = self.weights(queries, keys, others)
        dy = dy * sees if sees else dy
        dweights = self.dropped(MatMul()(dy, transposed(_for_each_head(values, queries))), others)
        dscores = SoftmaxGrad()(dweights, weights) * self.scale
        return (
            MatMul()(dscores, _for_each_head(keys, queries)),
            _for_each_group(MatMul()(transposed(dscores), queries), keys),
            _for_each_group(MatMul()(transposed(self.dropped(weights, others)), dy), values),
        )

    def multiply_adds(self, node: Node) -> Dim:
        queries, _, values = (value.shape for value in node.outputs)
        return 2 * product(queries[:-1]) * values[-2] * (queries[-1] + values[-1])


def _divides(keys: TensorDesc, queries: TensorDesc) -> bool:
    groups, heads = keys.shape[-3], queries.shape[-3]
    return isinstance(groups, int) and isinstance(heads, int) and groups > 0 and not heads % groups


def _for_each_head(x: Value, queries: Value) -> Value:
    """Keys or values, repeated until each head of the queries has its own."""
    if x.shape[:-2] == queries.shape[:-2]:
        return x
    (*stack, groups, steps, features), heads = x.shape, queries.shape[-3]
    single = Reshape((*stack, groups, 1, steps, features))(x)
    repeated = Expand((*stack, groups, heads // groups, steps, features))(single)
    return Reshape((*stack, heads, steps, features))(repeated)


def _for_each_group(gradient: Value, x: Value) -> Value:
    """The gradient of `_for_each_head`."""
    if gradient.shape == x.shape:
        return gradient
    (*stack, groups, steps, features), heads = x.shape, gradient.shape[-3]
    grouped = Reshape((*stack, groups, heads // groups, steps, features))(gradient)
    return ReduceSum((len(stack) + 1,), keepdims=False)(grouped)
