"""Make the package's sample of Fashion-MNIST from Debian's copy.

apt-get install dataset-fashion-mnist
python scripts/make_fashion_sample.py
"""

import gzip
from pathlib import Path

import numpy as np

SOURCE = Path("/usr/share/datasets/fashion-mnist")
TARGET = Path(__file__).resolve().parents[1] / "designer/cellcraft/data/fashion_mnist.npz"


def read_idx(name: str) -> np.ndarray:
    """An IDX file of bytes: its fourth byte is the rank, and the sizes follow, big-endian."""
    content = gzip.decompress((SOURCE / name).read_bytes())
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


if __name__ == "__main__":
    np.savez_compressed(
        TARGET,
        train_images=read_idx("train-images-idx3-ubyte.gz")[:10_000],
        train_labels=read_idx("train-labels-idx1-ubyte.gz")[:10_000],
        test_images=read_idx("t10k-images-idx3-ubyte.gz")[:2_000],
        test_labels=read_idx("t10k-labels-idx1-ubyte.gz")[:2_000],
    )
