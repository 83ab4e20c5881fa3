"""From vectors of many dimensions to points in a plane."""

import numpy as np

from cellcraft_kernel.graph import Array

PERPLEXITY = 30
"""About how many neighbours each point has, in t-SNE."""
STEPS, EARLY_STEPS, EXAGGERATION = 350, 100, 12


def principal_components(vectors: Array) -> tuple[Array, float]:
    """The vectors along their two directions of most variance, and the share of it in those."""
    centred = vectors - vectors.mean(0)
    variances, directions = np.linalg.eigh(centred @ centred.T)
    variances = variances.clip(0)
    points = (directions * np.sqrt(variances))[:, ::-1][:, :2]
    points = np.pad(points, ((0, 0), (0, 2 - points.shape[1])))
    # A direction's sign is arbitrary. This choice keeps a map from flipping as the network learns.
    points *= np.where(np.linspace(1, -1, len(points)) @ points < 0, -1, 1)
    return points, float(variances[-2:].sum() / variances.sum()) if variances.any() else 1.0


def _squared_distances(points: Array) -> Array:
    lengths = np.square(points).sum(1)
    return np.asarray((lengths[:, None] + lengths - 2 * points @ points.T).clip(0))


def _affinities(vectors: Array) -> Array:
    """For each pair, the chance of their being neighbours, under Gaussians of equal entropy."""
    count, distances = len(vectors), _squared_distances(vectors - vectors.mean(0))
    others = ~np.eye(count, dtype=bool)
    distances = (distances - distances.min(1, keepdims=True, where=others, initial=np.inf)) * others
    distances /= distances.mean() or 1
    entropy = np.log(min(PERPLEXITY, (count - 1) / 3 + 1))
    low, high = np.full((count, 1), -20.0), np.full((count, 1), 20.0)
    for _ in range(24):  # A bisection for the logarithm of each Gaussian's sharpness.
        middle = (low + high) / 2
        chances = np.exp(-distances * np.exp(middle)) * others
        chances /= chances.sum(1, keepdims=True)
        is_broad = -(chances * np.log(chances + 1e-30)).sum(1, keepdims=True) > entropy
        low, high = np.where(is_broad, middle, low), np.where(is_broad, high, middle)
    return np.asarray((chances + chances.T) / (2 * count), np.float32)


def t_sne(vectors: Array) -> Array:
    """Points whose near neighbours are the vectors', by van der Maaten and Hinton's method."""
    points = principal_components(vectors)[0]
    if len(points) < 4:
        return points
    wanted, rate = _affinities(vectors), max(len(points) / EXAGGERATION, 10)
    points = (points * 1e-4 / (points[:, 0].std() or 1)).astype(np.float32)
    velocity = np.zeros_like(points)
    for step in range(STEPS):
        exaggeration, momentum = (EXAGGERATION, 0.5) if step < EARLY_STEPS else (1, 0.8)
        nearness = 1 / (1 + _squared_distances(points))
        np.fill_diagonal(nearness, 0)
        pull = (exaggeration * wanted - nearness / nearness.sum()) * nearness
        gradient = 4 * (pull.sum(1, keepdims=True) * points - pull @ points)
        velocity = momentum * velocity - rate * gradient
        points += velocity
    return points
