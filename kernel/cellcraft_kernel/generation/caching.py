"""Scoring the next token from the last one and a cache of the earlier keys and values."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cellcraft_kernel.compiler.decomposition import decomposed
from cellcraft_kernel.compiler.folding import fixed_values
from cellcraft_kernel.devices.plan import Plan
from cellcraft_kernel.generation.decoder import LENGTH, Decoder
from cellcraft_kernel.generation.steps import step_graph
from cellcraft_kernel.generation.time_axes import NoCacheError, timings
from cellcraft_kernel.graph import Array, Graph, Value, Weight, symbol
from cellcraft_kernel.operators.matrix import Gemm, MatMul
from cellcraft_kernel.operators.shape import Identity, Reshape, Transpose
from cellcraft_kernel.runtime.context import Context

FIRST_CAPACITY = 1024
"""Tokens. It doubles when a text outgrows it, since a mask's memory grows with its square."""
PROMPT_ROWS = 36
"""How many of a prompt's tokens are read at once: a multiple of the product kernels' tiles."""
REARRANGING = (Identity, Reshape, Transpose)


class Steps:
    """The two plans that serve every length up to `capacity`."""

    def __init__(self, decoder: Decoder, context: Context, capacity: int) -> None:
        if context.device.upper() == "GPU":
            raise NoCacheError("the GPU has no kernels for a cache")
        if decoder.batch != 1:
            raise NoCacheError(f"its input is fixed at {decoder.batch} texts")
        self.capacity, self.dtype, self._context = capacity, decoder.dtype, context
        self.prompt_rows = min(PROMPT_ROWS, capacity)
        graph = decoder.flexible or decoder.record(capacity)
        varying = graph.descendants(graph.inputs.values())
        self._graph = decomposed(graph, keeps=lambda node: node.output not in varying)
        self._timings = timings(self._graph, symbol(LENGTH) if decoder.flexible else capacity)
        self._token_step = self._step(1)
        self._matrices = _matrices(self._token_step)
        self._for_token: tuple[list[int], bool, Plan] | None = None

    def _step(self, rows: int) -> Graph:
        return step_graph(self._graph, self._timings, rows, self.capacity)

    @property
    def for_token(self) -> Plan:
        """The plan for one token. To fetch less, its weights are bfloat16 while that is exact."""
        matrices = self._matrices
        versions = [matrix.version for matrix in matrices if isinstance(matrix, Weight)]
        if self._for_token is None or self._for_token[0] != versions:
            are_narrow = all(map(_is_bfloat16, matrices))
            if self._for_token and self._for_token[1] == are_narrow:
                plan = self._for_token[2]
            else:
                plan = self._context.compile(self._token_step, are_narrow)
            self._for_token = versions, are_narrow, plan
        return self._for_token[2]

    @cached_property
    def for_prompt(self) -> Plan:
        return self._context.compile(self._step(self.prompt_rows))


def _matrices(graph: Graph) -> list[Value]:
    """What the products' fixed operands are, but for transposing and reshaping."""
    fixed, producers, found = fixed_values(graph), graph.producers(), []
    for node in graph.nodes:
        if isinstance(node.operator, Gemm | MatMul) and node.output not in fixed:
            for value in filter(fixed.__contains__, node.inputs[:2]):
                while value in producers and isinstance(producers[value].operator, REARRANGING):
                    value = producers[value].inputs[0]
                found.append(value)
    return found


def _is_bfloat16(matrix: Value) -> bool:
    """Whether it is stored as float32, and the lower half of every number is zero."""
    if not matrix.has_array or matrix.dtype != np.float32:
        return False
    return not np.bitwise_or.reduce(matrix.array.view(np.uint32), axis=None) & 0xFFFF


class Cache:
    """The keys and values of one text, as it grows."""

    def __init__(self, steps: Steps) -> None:
        from cellcraft_kernel.devices.cpu.placement import room_for  # loads LLVM

        self.steps, self._for_token = steps, steps.for_token
        _, _, *caches = self._for_token.graph.inputs.values()
        self._arrays = [room_for(cache.sizes, cache.dtype) for cache in caches]
        self._tokens: list[int] = []

    def next_scores(self, tokens: Sequence[int]) -> Array:
        """Only the tokens that were not there at the last call are read."""
        steps, last = self.steps, len(tokens) - 1
        known = len(self._tokens) if self._tokens == tokens[: len(self._tokens)] else 0
        known = min(known, last) if self._arrays else last
        while known < last:
            rows = steps.prompt_rows if last - known > 2 else 1
            start = min(known, steps.capacity - rows)
            padded = [*tokens[start : start + rows], *[0] * (start + rows - len(tokens))]
            self._run(steps.for_prompt if rows > 1 else self._for_token, padded, start)
            known = start + rows
        scores = self._run(self._for_token, tokens[last:], last)[-1]
        self._tokens = list(tokens)
        return scores.ravel()

    def _run(self, plan: Plan, tokens: Sequence[int], start: int) -> list[Array]:
        end = start + len(tokens)
        positions = np.arange(start, end, dtype=np.int32)
        outputs = plan.run([np.array([tokens], self.steps.dtype), positions, *self._arrays])
        for array, rows in zip(self._arrays, outputs, strict=False):
            array[:, start:end] = rows
        return outputs
