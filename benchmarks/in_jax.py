"""The workloads in JAX: a whole training step as one compiled function, with channels last."""

import functools
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from workloads import (
    ADAM_RATE,
    LEARNING_RATE,
    MOMENTUM,
    BatchNorm,
    Conv,
    Dense,
    EncoderLayer,
    Gpt,
    Layer,
    Lstm,
    MaxPool,
    Residual,
    Skip,
    Step,
    Up,
    Workload,
    make_batch,
)

VERSION = jax.__version__
LAYOUT = "NHWC", "HWIO", "NHWC"

jax.config.update("jax_compilation_cache_dir", str(Path(tempfile.gettempdir()) / "jax-benchmark"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


class Network:
    """One forward pass. It takes the weights in order, and draws those that are not there yet."""

    def __init__(self, weights: list[Array]) -> None:
        self.weights, self.taken = weights, 0

    def weight(self, *shape: int) -> Array:
        if self.taken == len(self.weights):
            drawn = np.random.default_rng(self.taken).standard_normal(shape, np.float32)
            self.weights.append(drawn / math.sqrt(math.prod(shape[:-1])))
        self.taken += 1
        return self.weights[self.taken - 1]

    def dense(self, x: Array, size: int) -> Array:
        return x @ self.weight(x.shape[-1], size) + self.weight(size)

    def norm(self, x: Array, axes: tuple[int, ...] = (-1,)) -> Array:
        return jax.nn.standardize(x, axes) * self.weight(x.shape[-1]) + self.weight(x.shape[-1])

    def attention(self, x: Array, heads: int, is_causal: bool) -> Array:
        parts = [self.dense(x, x.shape[2]).reshape(*x.shape[:2], heads, -1) for _ in "qkv"]
        mixed = jax.nn.dot_product_attention(*parts, is_causal=is_causal)
        return self.dense(mixed.reshape(x.shape), x.shape[2])

    def lstm(self, x: Array, hidden: int) -> Array:
        recurrent = self.weight(hidden, 4 * hidden)

        def advance(state: tuple[Array, Array], given: Array) -> tuple[tuple[Array, Array], None]:
            *gates, candidate = jnp.split(given + state[0] @ recurrent, 4, 1)
            admit, keep, emit = map(jax.nn.sigmoid, gates)
            cell = keep * state[1] + admit * jnp.tanh(candidate)
            return (emit * jnp.tanh(cell), cell), None

        start = (jnp.zeros((len(x), hidden)),) * 2
        return lax.scan(advance, start, self.dense(x, 4 * hidden).swapaxes(0, 1))[0][0]

    def gpt(self, tokens: Array, gpt: Gpt) -> Array:
        table = self.weight(gpt.vocabulary, gpt.width)
        x = jnp.take(table, tokens, 0) + self.weight(gpt.context, gpt.width)
        for _ in range(gpt.layers):
            x += self.attention(self.norm(x), gpt.heads, is_causal=True)
            x += self.dense(jax.nn.gelu(self.dense(self.norm(x), 4 * gpt.width)), gpt.width)
        return self.norm(x) @ table.T

    def layer(self, x: Array, layer: Layer) -> Array:
        match layer:
            case Conv(cin, cout, kernel, stride, pad, groups, bias):
                filters = self.weight(kernel, kernel, cin // groups, cout)
                y = lax.conv_general_dilated(
                    x, filters, (stride,) * 2, [(pad, pad)] * 2, None, None, LAYOUT, groups
                )
                return y + self.weight(cout) if bias else y
            case Dense(_, cout):
                return self.dense(x, cout)
            case BatchNorm():
                return self.norm(x, (0, 1, 2))
            case MaxPool(kernel, stride, pad):
                window, strides = (1, kernel, kernel, 1), (1, stride, stride, 1)
                pads = [(0, 0), (pad, pad), (pad, pad), (0, 0)]
                return lax.reduce_window(x, -jnp.inf, lax.max, window, strides, pads)
            case Residual(body, shortcut):
                return jax.nn.relu(self.chain(x, body) + self.chain(x, shortcut))
            case EncoderLayer(width, heads, hidden):
                y = self.norm(x + self.attention(x, heads, is_causal=False))
                return self.norm(y + self.dense(jax.nn.relu(self.dense(y, hidden)), width))
            case Lstm(_, hidden):
                return self.lstm(x, hidden)
            case Up(cin, cout):
                filters = self.weight(2, 2, cin, cout)
                return lax.conv_transpose(x, filters, (2, 2), "VALID", dimension_numbers=LAYOUT)
            case Skip(body):
                return jnp.concatenate((x, self.chain(x, body)), -1)
            case Gpt():
                return self.gpt(x, layer)
            case "relu" | "relu6":
                return getattr(jax.nn, layer)(x)
            case "flatten":
                return x.reshape(len(x), -1)
            case "spatial_mean" | "sequence_mean":
                return x.mean(tuple(range(1, x.ndim - 1)))

    def chain(self, x: Array, layers: Sequence[Layer]) -> Array:
        return functools.reduce(self.layer, layers, x)


def _momentum(gradient: Array, weight: Array, velocity: Array) -> tuple[Array, ...]:
    velocity = MOMENTUM * velocity + gradient
    return weight - LEARNING_RATE * velocity, velocity


def _adam(gradient: Array, weight: Array, mean: Array, square: Array) -> tuple[Array, ...]:
    mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
    return weight - ADAM_RATE * mean / (jnp.sqrt(square) + 1e-8), mean, square


def build(workload: Workload, train: bool, threads: int) -> list[Step]:
    """The process's affinity limits the threads."""
    inputs, labels = make_batch(workload, train)
    inputs = jnp.asarray(np.moveaxis(inputs, 1, -1) if inputs.ndim == 4 else inputs)
    rule, kept = (_adam, 2) if workload.gpt else (_momentum, 1)

    def loss_of(weights: list[Array], x: Array) -> Array:
        logs = jax.nn.log_softmax(Network(weights).chain(x, workload.layers))
        return -jnp.take_along_axis(logs, labels[..., None], -1).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state: list[tuple[Array, ...]], x: Array) -> tuple[list[tuple[Array, ...]], Array]:
        loss, gradients = jax.value_and_grad(loss_of)([each[0] for each in state], x)
        return [rule(slope, *each) for slope, each in zip(gradients, state, strict=True)], loss

    weights: list[Array] = []
    jax.eval_shape(functools.partial(loss_of, weights), inputs)
    state = jax.device_put([(w, *[np.zeros_like(w) for _ in range(kept)]) for w in weights])

    def step() -> float:
        state[:], loss = update(state, inputs)
        return float(loss)

    return [step]
