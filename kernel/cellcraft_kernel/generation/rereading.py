"""Scoring the next token by running the whole network on the whole text. Any decoder can."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cellcraft_kernel.errors import ShapeError, TraceError
from cellcraft_kernel.generation.decoder import Decoder, scores_name
from cellcraft_kernel.graph import Array, format_shape
from cellcraft_kernel.operators.activations import Softmax
from cellcraft_kernel.runtime.context import Context
from cellcraft_kernel.runtime.recipe import PREDICT
from cellcraft_kernel.runtime.session import Session

PROBE_LENGTH = 8


class Rereading:
    def __init__(self, decoder: Decoder, context: Context) -> None:
        self.decoder = decoder
        self._session = Session(decoder.network, context)
        self._probe_length = (
            decoder.context if decoder.is_fixed else min(PROBE_LENGTH, decoder.context)
        )

    def scores(self, tokens: Sequence[int]) -> Array:
        """A row of scores for each of the tokens, or only one for the last."""
        step, arrays = self._session.prepare(PREDICT, self.decoder.arrays(tokens))
        outputs = dict(zip(step.output_names, step.plan.run(arrays), strict=True))
        return rows_of(outputs[scores_name(list(outputs))], self.decoder.batch, len(tokens))

    def forget_plans(self) -> None:
        """Drop the plans, which keep packed weights that a cache's steps may not need."""
        self._session.forget_steps()

    @cached_property
    def _probed(self) -> Array:
        return self.scores([0] * self._probe_length)

    @property
    def vocabulary(self) -> int:
        return int(self._probed.shape[1])

    @cached_property
    def gives_chances(self) -> bool:
        """Whether the network ends in a softmax."""
        try:
            graph = self.decoder.flexible or self.decoder.record(self._probe_length)
        except TraceError:
            return False
        return bool(graph.nodes) and isinstance(graph.nodes[-1].operator, Softmax)

    def probe(self) -> list[int]:
        """Some tokens, the same each time, that the network can take."""
        return [place % self.vocabulary for place in range(1, self._probe_length + 1)]

    @cached_property
    def sees_future(self) -> bool:
        """Whether the scores at some position change with the tokens that come after it."""
        tokens = self.probe()
        half = len(tokens) // 2
        if len(self._probed) == 1:
            return False
        other = tokens[:half] + [(token + 1) % self.vocabulary for token in tokens[half:]]
        before, after = self.scores(tokens), self.scores(other)
        with np.errstate(invalid="ignore"):
            change = np.abs(after - before)
        return bool(change[:half].max() > 1e-4 * change[half:].max())

    def next_scores(self, tokens: Sequence[int]) -> Array:
        """The text is padded where later tokens cannot matter, so that few lengths need plans."""
        decoder, length = self.decoder, len(tokens)
        if len(self._probed) == 1:
            padding = [0] * (decoder.context - length) * decoder.is_fixed
            return np.asarray(self.scores([*padding, *tokens])[0])
        if decoder.is_fixed:
            padded = decoder.context
        elif self.sees_future:
            padded = length
        else:
            padded = min(max(PROBE_LENGTH, 1 << (length - 1).bit_length()), decoder.context)
        return np.asarray(self.scores([*tokens, *[0] * (padded - length)])[length - 1])


def rows_of(scores: Array, batch: int, length: int) -> Array:
    """The first text's scores, from N×T×V, N×V×T, (N·T)×V or N×V."""
    if scores.ndim == 3 and scores.shape[0] == batch:
        if scores.shape[1] in (length, 1):
            return np.asarray(scores[0])
        if scores.shape[2] == length:
            return np.asarray(scores[0].T)
    if scores.ndim == 2 and len(scores) in (batch, batch * length):
        return scores[: len(scores) // batch]
    raise ShapeError(
        f"To generate, a network gives a score for each word of its vocabulary, as N×T×V, but for "
        f"{batch}×{length} tokens this one gives {format_shape(scores.shape)}."
    )
