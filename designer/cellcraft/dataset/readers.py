"""Pipelines that begin with files: MNIST's format, CIFAR's, and folders of pictures."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cellcraft.data.arrays import labels_beside, read_cifar, read_idx
from cellcraft.data.folders import find_pictures
from cellcraft.dataset.pipeline import Stage, check_workers
from cellcraft.dataset.samplers import Population, chosen_sampler
from cellcraft.dataset.sources import indexed
from cellcraft.dataset.vision import Decode
from cellcraft_kernel.arguments import look_up
from cellcraft_kernel.errors import FileError
from cellcraft_kernel.graph import Array

Folder = str | os.PathLike[str]


def _folder(dataset_dir: Folder) -> Path:
    if not (folder := Path(dataset_dir).expanduser()).is_dir():
        raise FileError(f"There is no folder {os.fspath(dataset_dir)!r:.200} in {Path.cwd()}.")
    return folder


class PackedDataset(Stage):
    """Pictures of H×W×C bytes and their labels. `usage` is "train", "test", or by default "all"."""

    patterns: ClassVar[Mapping[str, str]]
    """What the files of the training part and the test part are called."""
    columns: ClassVar[tuple[str, ...]] = ("image", "label")

    def __init__(
        self,
        dataset_dir: Folder,
        usage: str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        check_workers(num_parallel_workers)
        folder = _folder(dataset_dir)
        choices = {name: [pattern] for name, pattern in self.patterns.items()}
        wanted = look_up(choices | {"all": list(self.patterns.values())}, usage or "all", "usage")
        found = sorted(path for pattern in wanted for path in folder.glob(pattern))
        # An unpacked file often lies beside its archive.
        paths = [
            path for path in found if not (path.suffix == ".gz" and path.with_suffix("") in found)
        ]
        if not paths:
            raise FileError(f"{folder} has no file called {' or '.join(wanted)}.")
        images, *labels = map(np.concatenate, zip(*map(self.read, paths), strict=True))
        labels = [column.astype(np.uint32) for column in labels]

        def item_at(row: int) -> tuple[Array, ...]:
            return images[row], *(column[row] for column in labels)

        order = chosen_sampler(sampler, num_samples, shuffle, num_shards, shard_id)
        super().__init__(indexed(item_at, Population(len(images), labels[-1]), self.columns, order))

    def read(self, path: Path) -> Sequence[Array]:
        """One file's pictures, and each column of their labels."""
        raise NotImplementedError


class MnistDataset(PackedDataset):
    """Handwritten digits, from a folder of IDX files, which may be gzipped."""

    patterns: ClassVar = {"train": "train-images?idx3-ubyte*", "test": "t10k-images?idx3-ubyte*"}

    def read(self, path: Path) -> Sequence[Array]:
        if (partner := labels_beside(path)) is None:
            raise FileError(f"{path.name} has no file of labels beside it.")
        images, labels = read_idx(path), read_idx(partner)
        if images.ndim != 3 or labels.shape != images.shape[:1]:
            raise FileError(
                f"{partner.name} does not have one label for each picture of {path.name}."
            )
        return images[..., None], labels


class FashionMnistDataset(MnistDataset):
    """Pictures of garments, in MNIST's format."""


class Cifar10Dataset(PackedDataset):
    """Small photos in ten classes, from the binary version's files."""

    patterns: ClassVar = {"train": "data_batch_*.bin", "test": "test_batch*.bin"}

    def read(self, path: Path) -> Sequence[Array]:
        return read_cifar(path, len(self.columns) - 1)


class Cifar100Dataset(Cifar10Dataset):
    """Small photos in a hundred classes of twenty kinds, from the binary version's files."""

    patterns: ClassVar = {"train": "train*.bin", "test": "test*.bin"}
    columns = ("image", "coarse_label", "fine_label")


class ImageFolderDataset(Stage):
    """A subfolder of pictures for each class. The classes are numbered in alphabetical order.

    Unless `decode`, an image is its file's bytes. `class_indexing` chooses and numbers subfolders.
    """

    def __init__(
        self,
        dataset_dir: Folder,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        extensions: Sequence[str] | None = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        *,
        decrypt: Callable[[str], bytes] | None = None,
    ) -> None:
        check_workers(num_parallel_workers)
        pictures, _ = find_pictures(folder := _folder(dataset_dir))
        classes = dict(class_indexing or {name: i for i, name in enumerate(sorted(pictures))})
        files = [
            (path, classes[name])
            for name in sorted(classes)
            for path in sorted(look_up(pictures, name, "subfolder of pictures"))
            if not extensions or path.suffix in extensions
        ]
        if not files:
            kinds = f" that end with {' or '.join(extensions)}" if extensions else ""
            raise FileError(f"{folder} has no subfolder with pictures{kinds}.")

        def item_at(row: int) -> tuple[Any, ...]:
            path, label = files[row]
            content = decrypt(str(path)) if decrypt else path.read_bytes()
            image = (
                Decode()(content if decrypt else path)
                if decode
                else np.frombuffer(content, np.uint8)
            )
            return image, np.int32(label)

        among = Population(len(files), np.array([label for _, label in files]))
        order = chosen_sampler(sampler, num_samples, shuffle, num_shards, shard_id)
        super().__init__(indexed(item_at, among, ("image", "label"), order, classes))
