"""A design on disk: `net.design.json`, and its weights beside it in `net.design.safetensors`."""

from cellcraft.design.storage.design_file import DesignFile, FileChangedError, MissingWeightsWarning
from cellcraft.design.storage.snapshot import Snapshot
from cellcraft.design.storage.weights_file import is_weights_file, read_weights

__all__ = [
    "DesignFile",
    "FileChangedError",
    "MissingWeightsWarning",
    "Snapshot",
    "is_weights_file",
    "read_weights",
]
