"""Data to train on."""

from cellcraft.data.corpus import text
from cellcraft.data.fashion import fashion_mnist
from cellcraft.data.forecasting import series
from cellcraft.data.loading import load
from cellcraft.data.offline import opinions, python_manual, visitors
from cellcraft.data.toys import circles, moons, sequences, spirals, wave, xor
from cellcraft_kernel.data.dataset import Dataset

__all__ = [
    "Dataset", "circles", "fashion_mnist", "load", "moons", "opinions", "python_manual",
    "sequences", "series", "spirals", "text", "visitors", "wave", "xor",
]  # fmt: skip

TOYS = (
    "spirals", "moons", "circles", "xor", "wave", "sequences", "python_manual", "opinions",
    "visitors",
)  # fmt: skip
"""The functions that give one Dataset, with no argument and no download."""
