"""Choosing the next token from its scores."""

import numpy as np

from cellcraft_kernel.arguments import check_count, check_number
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array, next_key


class Sampler:
    """Draws from softmax(scores / temperature), among the `top_k` best.

    Temperature 0 takes the best. Without a seed, it follows the global one.
    """

    def __init__(self, temperature: float, top_k: int | None, seed: int | None) -> None:
        self.temperature = check_number("temperature", temperature)
        self.top_k = None if top_k is None else check_count("top_k", top_k)
        self._seed = None if seed is None else check_count("seed", seed, 0)
        self._random: np.random.Generator | None = None

    def __call__(self, scores: Array) -> int:
        best = int(scores.argmax())  # A NaN wins.
        if not np.isfinite(scores[best]):
            raise InvalidValueError(
                f"The network scores the next token as {scores[best]}, so its training has "
                "diverged. Reset its weights, and train at a lower learning rate."
            )
        if self.temperature == 0:
            return best
        tokens = np.arange(len(scores))
        if self.top_k is not None and self.top_k < len(scores):
            tokens = np.sort(np.argpartition(scores, -self.top_k)[-self.top_k :])
        with np.errstate(over="ignore"):
            gaps = (scores[tokens] - scores[best]).astype(np.float64) / self.temperature
        totals = np.exp(gaps).cumsum()
        if self._random is None:
            self._random = np.random.default_rng(next_key() if self._seed is None else self._seed)
        return int(tokens[totals.searchsorted(self._random.random() * totals[-1], "right")])
