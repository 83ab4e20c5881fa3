"""Which of a source's rows an epoch reads, and in what order."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.errors import InvalidIndexError, InvalidValueError, UnsupportedError
from cellcraft_kernel.graph import Array


class Population(NamedTuple):
    """What a sampler chooses from."""

    size: int
    labels: Array | None = None


class Sampler:
    """Subclass it, and write `__iter__`, which gives row numbers below `self.dataset_size`."""

    num_samples: int | None = None
    dataset_size = 0

    def __init__(self, num_samples: int | None = None) -> None:
        self.num_samples = check_count("num_samples", num_samples) if num_samples else None

    def __iter__(self) -> Iterator[int]:
        raise UnsupportedError(f"{type(self).__name__} gives row numbers only inside a dataset.")

    def _choose(self, among: Population, random: np.random.Generator) -> Any:
        self.dataset_size = among.size
        return list(self)

    def rows(self, among: Population, random: np.random.Generator) -> Array:
        """The row numbers of one epoch."""
        numbers = np.asarray(self._choose(among, random), np.int64)[: self.num_samples]
        if (outside := numbers[(numbers < 0) | (numbers >= among.size)]).size:
            raise InvalidIndexError(f"The sampler asks for row {outside[0]} of {among.size:,}.")
        return numbers


class SequentialSampler(Sampler):
    def __init__(self, start_index: int | None = None, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.start_index = check_count("start_index", start_index or 0, 0)

    def _choose(self, among: Population, random: np.random.Generator) -> Any:
        return np.arange(self.start_index, among.size)


class RandomSampler(Sampler):
    def __init__(self, replacement: bool = False, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.replacement = replacement

    def _choose(self, among: Population, random: np.random.Generator) -> Any:
        if self.replacement:
            return random.integers(among.size, size=among.size)
        return random.permutation(among.size)


class SubsetSampler(Sampler):
    """These rows, in this order."""

    def __init__(self, indices: Sequence[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.indices = indices

    def _choose(self, among: Population, random: np.random.Generator) -> Any:
        return list(self.indices)


class SubsetRandomSampler(SubsetSampler):
    """These rows, shuffled."""

    def _choose(self, among: Population, random: np.random.Generator) -> Any:
        return random.permutation(list(self.indices))


class WeightedRandomSampler(Sampler):
    """Draws rows by their weights. Those past the last weight are never drawn."""

    def __init__(
        self, weights: Sequence[float], num_samples: int | None = None, replacement: bool = True
    ) -> None:
        super().__init__(num_samples)
        self.weights, self.replacement = np.asarray(weights, float), replacement
        if not (self.weights.min(initial=0) >= 0 and 0 < self.weights.sum() < np.inf):
            raise InvalidValueError("A sampler's weights must be from 0, with at least one above.")

    def _choose(self, among: Population, random: np.random.Generator) -> Any:
        most = among.size if self.replacement else np.count_nonzero(self.weights)
        chances = self.weights / self.weights.sum()
        return random.choice(
            len(chances), min(self.num_samples or most, most), self.replacement, chances
        )


class PKSampler(Sampler):
    """`num_val` rows of each class. A class that has fewer gives some again."""

    def __init__(
        self,
        num_val: int,
        num_class: None = None,
        shuffle: bool = False,
        class_column: str = "label",
        num_samples: int | None = None,
    ) -> None:
        super().__init__(num_samples)
        if num_class is not None or class_column != "label":
            raise UnsupportedError("PKSampler takes every class of the column 'label'.")
        self.num_val, self.shuffle = check_count("num_val", num_val), shuffle

    def _choose(self, among: Population, random: np.random.Generator) -> Any:
        if among.labels is None:
            raise InvalidValueError("PKSampler needs a dataset that knows its labels beforehand.")
        arrange: Any = random.permutation if self.shuffle else np.asarray
        classes = (
            np.flatnonzero(among.labels == label) for label in arrange(np.unique(among.labels))
        )
        return np.concatenate([np.resize(arrange(rows), self.num_val) for rows in classes])


class DistributedSampler(Sampler):
    """Every `num_shards`th row. The first rows come again, so that all shards are as long."""

    def __init__(
        self, num_shards: int, shard_id: int, shuffle: bool = True, num_samples: int | None = None
    ) -> None:
        super().__init__(num_samples)
        self.num_shards, self.shuffle = check_count("num_shards", num_shards), shuffle
        self.shard_id = check_count("shard_id", shard_id, 0, num_shards - 1)

    def _choose(self, among: Population, random: np.random.Generator) -> Any:
        # Shards in other processes have other seeds, so only the order within one is drawn.
        length = -(-among.size // self.num_shards)
        own = (np.arange(length) * self.num_shards + self.shard_id) % max(among.size, 1)
        return random.permutation(own) if self.shuffle else own


def chosen_sampler(
    sampler: Any,
    num_samples: int | None,
    shuffle: bool | None,
    num_shards: int | None,
    shard_id: int | None,
) -> Sampler:
    """The sampler that a source's arguments come to. With none of them, it shuffles."""
    if sampler is not None:
        if any(each is not None for each in (num_samples, shuffle, num_shards, shard_id)):
            raise InvalidValueError(
                "A sampler decides alone. Leave out num_samples, shuffle and the shards."
            )
        return sampler if isinstance(sampler, Sampler) else SubsetSampler(sampler)
    if (num_shards is None) != (shard_id is None):
        raise InvalidValueError("num_shards and shard_id go together.")
    if num_shards is not None and shard_id is not None:
        return DistributedSampler(num_shards, shard_id, shuffle is not False, num_samples)
    return (
        SequentialSampler(0, num_samples) if shuffle is False else RandomSampler(False, num_samples)
    )
