"""Random numbers which, like Dropout's mask, are a function of the seed, the step and the node."""

import numpy as np

from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import INTERNAL, Array, Node, Operator, TensorDesc, Value
from cellcraft_kernel.operators.dropout import random_bits, stream_key


class Noise(Operator):
    """Takes x and the clock. Gives float32 numbers in x's shape, uniform between 0 and 1."""

    domain = INTERNAL
    stream: int

    def infer(self, x: TensorDesc, clock: TensorDesc) -> TensorDesc:
        if clock != TensorDesc((2,), np.int64):
            raise InvalidValueError(f"expects a clock, but got {clock}.")
        return TensorDesc(x.shape, np.float32)

    def compute(self, x: Array, clock: Array) -> Array:
        seed, step = clock.tolist()
        bits = random_bits(stream_key(seed, step, self.stream), x.size).reshape(x.shape)
        # float32 holds the middle of each of 2**23 steps exactly, so neither 0 nor 1 is drawn.
        return np.asarray(((bits >> 9) + 0.5) / 2**23)

    def gradient(self, node: Node, dy: Value) -> list[None]:
        return [None, None]
