"""Small made-up datasets that train in a moment. The same seed gives the same samples."""

from collections.abc import Sequence

import numpy as np

from cellcraft_kernel.arguments import check_count, check_number
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.graph import Array

MOST_SAMPLES = 10**7


class _Draw:
    """Labels that take turns, and a place from 0 to 1 for each sample."""

    def __init__(self, samples: int, noise: float, seed: int, classes: int = 2) -> None:
        count = check_count("samples", samples, maximum=MOST_SAMPLES)
        self.random = np.random.default_rng(check_count("seed", seed, 0))
        self.labels = np.arange(count, dtype=np.int32) % classes
        self.along = self.random.random(count)
        self._noise = check_number("noise", noise)

    def noisy(self, values: Array) -> Array:
        return (values + self.random.normal(0, self._noise, values.shape)).astype(np.float32)

    def points(self, name: str, x: Array, y: Array, classes: Sequence[str]) -> Dataset:
        return _named(name, Dataset(self.noisy(np.stack([x, y], 1)), self.labels, classes))


def _named(name: str, dataset: Dataset) -> Dataset:
    dataset.name = name
    return dataset


def spirals(samples: int = 1000, noise: float = 0.05, seed: int = 0) -> Dataset:
    """Points on two arms that wind around each other."""
    draw = _Draw(samples, noise, seed)
    reach = np.sqrt(0.01 + 0.99 * draw.along)
    angle = 3.5 * np.pi * reach + np.pi * draw.labels
    x, y = 2 * reach * np.cos(angle), 2 * reach * np.sin(angle)
    return draw.points("Spirals", x, y, ("first arm", "second arm"))


def moons(samples: int = 1000, noise: float = 0.15, seed: int = 0) -> Dataset:
    """Points on two half circles that hook into each other."""
    draw = _Draw(samples, noise, seed)
    side, angle = 1 - 2 * draw.labels, np.pi * draw.along
    x, y = side * (np.cos(angle) - 0.5), side * (np.sin(angle) - 0.25)
    return draw.points("Moons", x, y, ("upper", "lower"))


def circles(samples: int = 1000, noise: float = 0.12, seed: int = 0) -> Dataset:
    """Points on one ring inside another."""
    draw = _Draw(samples, noise, seed)
    radius, angle = 0.7 + 0.9 * draw.labels, 2 * np.pi * draw.along
    x, y = radius * np.cos(angle), radius * np.sin(angle)
    return draw.points("Circles", x, y, ("inner", "outer"))


def xor(samples: int = 1000, noise: float = 0.05, seed: int = 0) -> Dataset:
    """Points in four squares, whose class says whether the signs of x and y differ."""
    draw = _Draw(samples, noise, seed)
    x, y = draw.random.uniform(0.1, 1.8, (2, len(draw.labels)))
    side = np.where(draw.along < 0.5, 1, -1)
    return draw.points("XOR", side * x, side * (1 - 2 * draw.labels) * y, ("same", "different"))


def wave(samples: int = 1000, noise: float = 0.1, seed: int = 0) -> Dataset:
    """Data for regression: `y = sin(3x) + x / 2`, for x from −2 to 2. Both are N×1."""
    draw = _Draw(samples, noise, seed)
    x = 4 * draw.along[:, None] - 2
    return _named("Wave", Dataset(x.astype(np.float32), draw.noisy(np.sin(3 * x) + x / 2)))


def sequences(samples: int = 1500, noise: float = 0.1, seed: int = 0) -> Dataset:
    """Signals of N×32×1, of any phase and pitch, whose class is their shape."""
    draw = _Draw(samples, noise, seed, classes=3)
    periods = draw.random.uniform(2, 4, (len(draw.labels), 1))
    phase = (draw.along[:, None] + periods * np.arange(32) / 32) % 1
    shapes = [np.sin(2 * np.pi * phase), np.where(phase < 0.5, 1.0, -1.0), 2 * phase - 1]
    signals = draw.noisy(np.choose(draw.labels[:, None], shapes)[..., None])
    return _named("Sequences", Dataset(signals, draw.labels, ("sine", "square", "sawtooth")))
