"""A design's weights as safetensors.

Tensors have their printed names. The metadata says which nodes they belong to, and what they were
trained for.
"""

import json
from pathlib import Path
from typing import NamedTuple

import safetensors.numpy

from cellcraft.design.storage.snapshot import Snapshot
from cellcraft.design.weights.meaning import Meaning
from cellcraft.design.weights.pool import WeightPool, parameter_of
from cellcraft_kernel.errors import FileError
from cellcraft_kernel.graph import Array, Weight

_DAMAGE = (safetensors.SafetensorError, OSError, KeyError, ValueError, TypeError, AttributeError)


class Contents(NamedTuple):
    """What a weights file holds, told by the Weights that it was written from or read into."""

    meaning: Meaning
    owners: dict[str, str]
    tensors: set[tuple[str, Weight, int]]
    """Each with its name and its version."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Contents":
        tensors = {(name, w, snapshot.versions[name]) for name, w in snapshot.weights.items()}
        return cls(snapshot.meaning, snapshot.owners, tensors)

    def covers(self, snapshot: Snapshot) -> bool:
        wanted = Contents.of(snapshot)
        return wanted._replace(tensors=self.tensors) == self and wanted.tensors <= self.tensors


def to_bytes(snapshot: Snapshot, arrays: dict[str, Array]) -> bytes:
    """The same weights always give the same bytes, so a file that is saved again is no change."""
    owners = json.dumps(snapshot.owners, sort_keys=True)
    content = safetensors.numpy.save(
        arrays, {"owners": owners, "meaning": snapshot.meaning.to_text()}
    )
    # safetensors writes the metadata's keys in a random order.
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    header["__metadata__"] = dict(sorted(header["__metadata__"].items()))
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    return b"".join([content[:8], text.ljust(end - 8), memoryview(content)[end:]])


def load(path: Path) -> tuple[WeightPool, Contents]:
    pool, tensors = WeightPool(), set()
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            owners = json.loads(metadata["owners"])
            for key, name in owners.items():
                instance_id, _, slot = key.partition(":")
                parameter = parameter_of(file.get_tensor(name))
                pool.adopt(instance_id, slot, parameter)
                tensors.add((name, parameter.value, parameter.value.version))
    except _DAMAGE as error:
        raise FileError(
            f"{path.name} is damaged, or is not a design's weights file ({error}). Move it away to "
            "open the design untrained."
        ) from None
    pool.meaning = Meaning.from_text(metadata.get("meaning"), path.name)
    return pool, Contents(pool.meaning, owners, tensors)


def read_weights(path: Path) -> WeightPool:
    return load(path)[0]


def is_weights_file(path: Path) -> bool:
    """Whether it has weights by node, as a design's own file does. A checkpoint has only names."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return "owners" in (file.metadata() or {})
    except _DAMAGE:
        return False
