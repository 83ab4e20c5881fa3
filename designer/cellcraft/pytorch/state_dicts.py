"""Reading a file that `torch.save` wrote, without running anything in it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from cellcraft.codegen import generate
from cellcraft.design.editor import DesignEditor
from cellcraft_kernel.errors import FileError
from cellcraft_kernel.graph import Array

_WRAPPERS = ("state_dict", "model_state_dict", "model")
"""The keys under which training scripts keep the weights beside an optimizer's state."""


def read_state_dict(path: Path) -> dict[str, Any]:
    try:
        found = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror or error}.") from None
    except Exception:  # Unpickling fails in any number of ways.
        raise FileError(
            f"{path.name} is damaged, or holds objects whose code would have to run, such as a "
            "whole module. Save it with torch.save(module.state_dict(), …)."
        ) from None
    if isinstance(found, Mapping):
        found = next((found[k] for k in _WRAPPERS if isinstance(found.get(k), Mapping)), found)
    if not (isinstance(found, Mapping) and found and all(map(torch.is_tensor, found.values()))):
        raise FileError(f"{path.name} is not a state_dict, which has tensors by name.")
    return {str(name): tensor for name, tensor in found.items()}


def weights_for(design: DesignEditor, path: Path) -> dict[str, Array]:
    """A state_dict's tensors, under the design's names and in its shapes where it has them."""
    names, own = generate(design, "torch", training=False).name_map(), design.parameters
    arrays = {}
    for key, tensor in read_state_dict(path).items():
        is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
        array, name = (tensor.float() if is_narrow else tensor).numpy(), names.get(key, key)
        is_signal_filter = name in own and own[name].ndim == 4 and array.ndim == 3
        arrays[name] = array[:, :, None] if is_signal_filter else array
    return arrays
