"""Dropout, whose mask is a function of the seed, the step, the node and the element.

Nothing is carried from one draw to the next. So a run that is resumed, or shared among threads,
drops the same elements, and the backward pass makes the mask again in place of storing it.
"""

import numpy as np

from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import INTERNAL, Array, Node, Operator, TensorDesc, Value, random_source
from cellcraft_kernel.operators.operands import check_same_floats


def dropout(x: Value, ratio: float) -> Value:
    """Zero each element with probability `ratio`, and scale the others to keep the mean."""
    if ratio == 0:
        return x
    clock, stream = random_source()
    return Dropout(ratio, stream)(x, clock)


class Dropout(Operator):
    """Takes x and the clock. An element stays if its `random_bits` are at least `threshold`."""

    domain = INTERNAL
    ratio: float
    stream: int

    @property
    def threshold(self) -> int:
        return min(int(self.ratio * 2**32), 2**32 - 1)

    @property
    def scale(self) -> float:
        return 1 / (1 - self.ratio) if self.ratio < 1 else 0.0

    def infer(self, x: TensorDesc, clock: TensorDesc) -> TensorDesc:
        check_same_floats(x)
        if not 0 <= self.ratio <= 1 or clock != TensorDesc((2,), np.int64):
            raise InvalidValueError(
                f"expects a probability from 0 to 1 and a clock, but got {self.ratio} and {clock}."
            )
        return x

    def compute(self, x: Array, clock: Array) -> Array:
        seed, step = clock.tolist()
        bits = random_bits(stream_key(seed, step, self.stream), x.size).reshape(x.shape)
        return np.asarray(x * (bits >= self.threshold) * self.scale)

    def gradient(self, node: Node, dy: Value) -> list[Value | None]:
        return [self(dy, node.inputs[1]), None]


def stream_key(seed: int, step: int, stream: int) -> int:
    """64 bits for one node in one step: SplitMix64's mixing, once for each number."""
    key = 0
    for number in (seed, step, stream):
        key = (key + number + 0x9E3779B97F4A7C15) % 2**64
        key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
        key ^= key >> 31
    return key


def random_bits(key: int, count: int) -> Array:
    """32 bits for each element in row order: MurmurHash3's mixing, once for each half of the key.

    It stays within 32 bits so that a kernel can make a whole vector of them at a time.
    """
    bits = np.arange(count, dtype=np.uint32)
    for half in (key % 2**32, key >> 32):
        bits += np.uint32(half)
        bits ^= bits >> 16
        bits *= np.uint32(0x85EBCA6B)
        bits ^= bits >> 13
        bits *= np.uint32(0xC2B2AE35)
        bits ^= bits >> 16
    return bits
