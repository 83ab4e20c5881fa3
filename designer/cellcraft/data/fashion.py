"""The sample of Fashion-MNIST that comes with Cellcraft. Its notice is in fashion_mnist.LICENSE."""

from functools import cache
from importlib import resources

import numpy as np

from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding, FitPicture
from cellcraft_kernel.graph import Array

CLASSES = (
    "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
    "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
)  # fmt: skip


def fashion_mnist() -> tuple[Dataset, Dataset]:
    """10,000 training and 2,000 test pictures of clothes, by Zalando Research.

    Inputs are N×1×28×28 float32 from 0 to 1, and labels are int32.
    """
    stored = _stored()

    def part(name: str) -> Dataset:
        images = stored[f"{name}_images"][:, None] / np.float32(255)
        dataset = Dataset(images, stored[f"{name}_labels"].astype(np.int32))
        dataset.name, dataset.encoding = (
            "Fashion-MNIST",
            Encoding((FitPicture(1, 28, 28),), CLASSES),
        )
        return dataset

    return part("train"), part("test")


@cache
def _stored() -> dict[str, Array]:
    with (resources.files("cellcraft.data") / "fashion_mnist.npz").open("rb") as file:
        return dict(np.load(file))
