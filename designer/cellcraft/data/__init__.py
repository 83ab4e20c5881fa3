"""Data to train on."""

from cellcraft.data.fashion import fashion_mnist
from cellcraft_kernel.runtime.dataset import Dataset

__all__ = ["Dataset", "fashion_mnist"]
