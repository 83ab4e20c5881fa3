"""A design on disk: `net.design.json`, and its weights beside it in `net.design.safetensors`.

Each file is written atomically, and either opens with any version of the other: weights are matched
to nodes by id and shape, and a node that finds none starts afresh.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import threading
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from cellcraft.design.document import json_format
from cellcraft.design.document.structure import Document
from cellcraft.design.weights.pool import WeightPool, parameter_of
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.errors import FileError
from cellcraft_kernel.files import read_bytes, write_atomically

if TYPE_CHECKING:
    from cellcraft.design.view import DesignView


class FileChangedError(FileError):
    """The file is not what this process last read or wrote."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path.name} was changed by someone else, so it was not overwritten. Reload it, "
            "overwrite it, or save under another name."
        )


class DesignFile:
    """One design file, which is not overwritten once somebody else has changed it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self.weights_path = self.path.parent / f"{self.path.stem}.safetensors"
        self._known: bytes | None = None
        self._known_weights: bytes | None = None
        """The digest of the weights file, as this process last read or wrote it."""
        self._saved_weights: object = None
        self._snapshots, self._saved_snapshot = itertools.count(), 0
        self._structure_lock, self._weights_lock = threading.Lock(), threading.Lock()

    def read(self, weights: str | os.PathLike[str] | None = None) -> tuple[Document, WeightPool]:
        with self._structure_lock:
            content = read_bytes(self.path)
            document, named = json_format.from_text(content, self.path.name)
            if weights is None and named is not None:
                weights = self._beside(named)
            pool = WeightPool() if weights is None else read_weights(Path(weights))
            self._known, self._saved_weights = content, None
            self._known_weights = self._weights_on_disk()
        return document, pool

    def _beside(self, name: str) -> Path | None:
        folder = self.path.parent.resolve()
        if "\0" in name or not (folder / name).resolve().is_relative_to(folder):
            raise FileError(f"{self.path.name} names weights outside its own folder: {name!r:.80}.")
        # A pair that was copied or renamed together still names its old weights file.
        for candidate in (self.weights_path, folder / name):
            if os.path.isfile(candidate):  # noqa: PTH113  (never raises, whatever the name)
                return candidate
        warnings.warn(
            f"{self.path.name} names the weights file {name}, which is missing, so its layers "
            "start untrained.",
            stacklevel=4,
        )
        return None

    def changed_elsewhere(self) -> bool:
        return self.path.exists() and read_bytes(self.path) != self._known

    def _weights_on_disk(self) -> bytes | None:
        return _digest(read_bytes(self.weights_path)) if self.weights_path.is_file() else None

    def _check(self, overwrite: bool) -> None:
        if not overwrite and self.changed_elsewhere():
            raise FileChangedError(self.path)

    def save_structure(self, design: DesignView, overwrite: bool = False) -> None:
        with self._structure_lock:
            self._check(overwrite)
            content = json_format.to_text(design.document, self.weights_path.name).encode()
            if overwrite or content != self._known or not self.path.exists():
                write_atomically(self.path, content)
            self._known = content

    def save_weights(self, design: DesignView, overwrite: bool = False) -> None:
        """Write the weights, unless they are as they were at the last call."""
        # The design's lock is taken before the file's, as it is when an edit saves.
        with design.lock:
            held, order = design.held_weights(), next(self._snapshots)
        with self._weights_lock:
            with self._structure_lock:
                self._check(overwrite)
            if order < self._saved_snapshot:
                return
            self._saved_snapshot = order
            state = [(key, name, p.value, p.value.version) for key, (name, p) in held.items()]
            if overwrite or state != self._saved_weights or not self.weights_path.exists():
                known = self._known_weights
                if known and not overwrite and self._weights_on_disk() not in (known, None):
                    raise FileChangedError(self.weights_path)
                content = _weights_bytes(held)
                write_atomically(self.weights_path, content)
                self._known_weights = _digest(content)
            self._saved_weights = state

    def save(self, design: DesignView, overwrite: bool = False) -> None:
        self.save_weights(design, overwrite)
        self.save_structure(design, overwrite)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _weights_bytes(held: dict[str, tuple[str, Parameter]]) -> bytes:
    """Tensors have their printed names, and the metadata says which nodes they belong to."""
    names: dict[int, str] = {}
    arrays = {}
    for key, (name, parameter) in held.items():
        if id(parameter) not in names:
            names[id(parameter)] = key if name in arrays or name == "__metadata__" else name
            arrays[names[id(parameter)]] = np.array(parameter.value.peek(), order="C", copy=None)
    owners = {key: names[id(parameter)] for key, (_, parameter) in held.items()}
    return safetensors.numpy.save(arrays, {"owners": json.dumps(owners, sort_keys=True)})


def read_weights(path: Path) -> WeightPool:
    pool = WeightPool()
    try:
        with safetensors.safe_open(path, "numpy") as file:
            for key, name in json.loads((file.metadata() or {})["owners"]).items():
                instance_id, _, slot = key.partition(":")
                pool.adopt(instance_id, slot, parameter_of(file.get_tensor(name)))
    except (
        safetensors.SafetensorError,
        OSError,
        KeyError,
        ValueError,
        TypeError,
        AttributeError,
    ) as error:
        raise FileError(
            f"{path.name} is damaged, or is not a design's weights file ({error}). Move it away to "
            "open the design untrained."
        ) from None
    return pool
