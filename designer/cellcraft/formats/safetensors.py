"""Named tensors in the safetensors format."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from cellcraft_kernel.errors import FileError
from cellcraft_kernel.graph import Array


class NamedTensors(dict[str, Any]):
    """A weights file's tensors by name, with the file's metadata."""

    def __init__(self, tensors: Any = (), metadata: Mapping[str, str] | None = None) -> None:
        super().__init__(tensors)
        self.metadata = dict(metadata or {})


def write_safetensors(
    arrays: Mapping[str, Array], metadata: Mapping[str, str] | None = None
) -> bytes:
    import safetensors.numpy

    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return safetensors.numpy.save(contiguous, dict(metadata) if metadata else None)


def read_safetensors(content: bytes, name: str = "The file") -> NamedTensors:
    """The format keeps no order, so the tensors come by name, with `2` before `10`."""
    import safetensors.numpy

    try:
        arrays = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, ValueError) as error:
        raise FileError(f"{name} is not a whole safetensors file: {error}.") from error
    except KeyError as error:
        raise FileError(f"{name} holds {error} tensors. Convert them to float32.") from error
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    ordered = {key: arrays[key] for key in sorted(arrays, key=_with_numbers_aligned)}
    return NamedTensors(ordered, header.get("__metadata__"))


def _with_numbers_aligned(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
