"""Scoring the next token from the last one and a cache of the earlier keys and values."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cellcraft_kernel.compiler.decomposition import decomposed
from cellcraft_kernel.devices.plan import Plan
from cellcraft_kernel.generation.decoder import LENGTH, Decoder, depending_on
from cellcraft_kernel.generation.steps import step_graph
from cellcraft_kernel.generation.time_axes import NoCacheError, timings
from cellcraft_kernel.graph import Array, Graph, symbol
from cellcraft_kernel.runtime.context import Context

FIRST_CAPACITY = 1024
"""Tokens. It doubles when a text outgrows it, since a mask's memory grows with its square."""
PROMPT_ROWS = 36
"""How many of a prompt's tokens are read at once: a multiple of the product kernels' tiles."""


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
        varying = depending_on(graph, *graph.inputs.values())
        self._graph = decomposed(graph, keeps=lambda node: node.output not in varying)
        self._timings = timings(self._graph, symbol(LENGTH) if decoder.flexible else capacity)
        self.for_token = context.compile(self._step(1))

    def _step(self, rows: int) -> Graph:
        return step_graph(self._graph, self._timings, rows, self.capacity)

    @cached_property
    def for_prompt(self) -> Plan:
        return self._context.compile(self._step(self.prompt_rows))


class Cache:
    """The keys and values of one text, as it grows."""

    def __init__(self, steps: Steps) -> None:
        from cellcraft_kernel.devices.cpu.placement import room_for  # loads LLVM

        self.steps = steps
        _, _, *caches = steps.for_token.graph.inputs.values()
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
            self._run(steps.for_prompt if rows > 1 else steps.for_token, padded, start)
            known = start + rows
        scores = self._run(steps.for_token, tokens[last:], last)[-1]
        self._tokens = list(tokens)
        return scores.ravel()

    def _run(self, plan: Plan, tokens: Sequence[int], start: int) -> list[Array]:
        end = start + len(tokens)
        positions = np.arange(start, end, dtype=np.int32)
        outputs = plan.run([np.array([tokens], self.steps.dtype), positions, *self._arrays])
        for array, rows in zip(self._arrays, outputs, strict=False):
            array[:, start:end] = rows
        return outputs
