"""Pipelines, as in `mindspore.dataset`. For arrays, `cellcraft.data.Dataset` is faster."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cellcraft.catalogue.absent import module_getattr
from cellcraft.dataset import config, text, transforms, vision
from cellcraft.dataset.pipeline import Stage as Dataset
from cellcraft.dataset.readers import (
    Cifar10Dataset,
    Cifar100Dataset,
    FashionMnistDataset,
    ImageFolderDataset,
    MnistDataset,
)
from cellcraft.dataset.samplers import (
    DistributedSampler,
    PKSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    SubsetSampler,
    WeightedRandomSampler,
)
from cellcraft.dataset.sources import GeneratorDataset, NumpySlicesDataset

__all__ = [
    "Cifar10Dataset", "Cifar100Dataset", "Dataset", "DistributedSampler", "FashionMnistDataset",
    "GeneratorDataset", "ImageFolderDataset", "MnistDataset", "NumpySlicesDataset", "PKSampler",
    "RandomSampler", "Sampler", "SequentialSampler", "SubsetRandomSampler", "SubsetSampler",
    "WeightedRandomSampler", "config", "text", "transforms", "vision", "zip",
]  # fmt: skip


def zip(datasets: Sequence[Dataset]) -> Dataset:
    """The columns of all these pipelines side by side, until the shortest ends."""
    return datasets[0].zip(datasets[1:])


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)
