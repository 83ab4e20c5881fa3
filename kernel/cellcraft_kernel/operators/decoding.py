"""Attention's two products for a few new tokens, with the earlier tokens read from a cache.

Both take heads×rows×… of their own, then the new tokens' keys or values as groups×rows×features,
then the cache as groups×capacity×features, and lastly the rows' positions, which are consecutive.
Each group serves an equal run of neighbouring heads. A row reads nothing past its own position, so
the time that a step takes grows with the text and not with the cache's capacity.
"""

import numpy as np

from cellcraft_kernel.errors import InvalidIndexError, InvalidTypeError, ShapeError
from cellcraft_kernel.graph import INTERNAL, Array, Dim, Node, Operator, TensorDesc, product
from cellcraft_kernel.operators.operands import check_same_floats, check_shape


class CachedProduct(Operator, abstract=True):
    domain = INTERNAL

    def widths(self, capacity: int, features: int) -> tuple[int, int]:
        """The last size of the first input, and of the output."""
        raise NotImplementedError

    def infer(
        self, own: TensorDesc, new: TensorDesc, cache: TensorDesc, positions: TensorDesc
    ) -> TensorDesc:
        check_same_floats(own, new, cache)
        if positions.dtype != np.int32:
            raise InvalidTypeError(f"expects positions of int32, not {positions.dtype}.")
        if own.rank != 3 or cache.rank != 3 or 0 in cache.shape or own.sizes[0] % cache.sizes[0]:
            raise ShapeError(f"cannot divide the heads of {own} among the groups of {cache}.")
        (heads, rows, _), (groups, capacity, features) = own.sizes, cache.sizes
        given, made = self.widths(capacity, features)
        check_shape("the first input", own, (heads, rows, given))
        check_shape("the new rows", new, (groups, rows, features))
        check_shape("the positions", positions, (rows,))
        return TensorDesc((heads, rows, made), own.dtype)

    def known(self, heads: int, new: Array, cache: Array, positions: Array) -> tuple[Array, Array]:
        """For each head the cached rows and then the new, and which of them each row may see."""
        start, rows = int(positions[0]), len(positions)
        if not 0 <= start <= cache.shape[1] - rows:
            raise InvalidIndexError(f"has no room for {rows} rows from {start} on.")
        joined = np.concatenate([cache[:, :start], new], 1)
        return joined.repeat(heads // len(cache), 0), np.tri(rows, start + rows, start, bool)

    def multiply_adds(self, node: Node) -> Dim:
        return product(node.inputs[0].shape[:2]) * product(node.inputs[2].shape[1:]) // 2


class CachedScores(CachedProduct, abstract=True):
    """Queries times keys: a score for each place of the cache, and 0 for those still to come."""

    def widths(self, capacity: int, features: int) -> tuple[int, int]:
        return features, capacity

    def compute(self, queries: Array, new: Array, cache: Array, positions: Array) -> Array:
        keys, is_past = self.known(len(queries), new, cache, positions)
        scores = np.zeros((*queries.shape[:2], cache.shape[1]), queries.dtype)
        scores[..., : keys.shape[1]] = np.where(is_past, queries @ keys.swapaxes(1, 2), 0)
        return scores


class CachedMix(CachedProduct, abstract=True):
    """Weights times values."""

    def widths(self, capacity: int, features: int) -> tuple[int, int]:
        return capacity, features

    def compute(self, weights: Array, new: Array, cache: Array, positions: Array) -> Array:
        values, is_past = self.known(len(weights), new, cache, positions)
        return np.asarray(np.where(is_past, weights[..., : values.shape[1]], 0) @ values)
