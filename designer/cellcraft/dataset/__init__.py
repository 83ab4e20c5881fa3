"""Pipelines, as in `mindspore.dataset`. For arrays, `cellcraft.data.Dataset` is faster."""

from cellcraft.dataset import transforms, vision
from cellcraft.dataset.pipeline import GeneratorDataset, NumpySlicesDataset

__all__ = ["GeneratorDataset", "NumpySlicesDataset", "transforms", "vision"]
