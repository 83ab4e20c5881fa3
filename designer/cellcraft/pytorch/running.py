"""Running a user's module so that it is afterwards as it was."""

import copy
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, UnsupportedError

_TABLES = (dict, OrderedDict)


def usable(module: Any) -> Any:
    """The module, or a copy of it on the CPU in float32 if it has narrower floats or lives
    elsewhere."""
    if not isinstance(module, torch.nn.Module):
        hint = " Call the class to make one." if isinstance(module, type) else ""
        raise InvalidTypeError(f"from_torch takes a torch.nn.Module, not {module!r:.80}.{hint}")
    module = getattr(module, "_orig_mod", module)  # What `torch.compile` wraps.
    owner, tensors = type(module).__name__, [*module.parameters(), *module.buffers()]
    if any(isinstance(each, torch.jit.ScriptModule) for each in module.modules()):
        raise UnsupportedError(
            f"{owner} is TorchScript, which no longer has its Python classes. Pass the module that "
            "it was made from, or export it to ONNX."
        )
    if any(torch.nn.parameter.is_lazy(tensor) for tensor in tensors):
        raise InvalidValueError(f"{owner} has lazy layers without sizes. Call it once first.")
    if any(tensor.is_meta for tensor in tensors):
        raise InvalidValueError(f"{owner} is on the meta device, and has no weights. Load them.")
    is_narrow = any(each.is_floating_point() and each.element_size() < 4 for each in tensors)
    if is_narrow or any(tensor.device.type != "cpu" for tensor in tensors):
        module = copy.deepcopy(module).cpu()
    return module.float() if is_narrow else module


@contextmanager
def borrowed(root: Any, training: bool) -> Iterator[None]:
    """Put a module in a mode. Its attributes, hooks and buffers, and PyTorch's seed, come back."""
    tables = [vars(module) for module in root.modules()]
    tables += [each for table in tables for each in table.values() if type(each) in _TABLES]
    contents = [dict(table) for table in tables]
    buffers = {buffer: buffer.detach().clone() for buffer in root.buffers()}
    try:
        with (
            torch.random.fork_rng(devices=[]),
            torch.inference_mode(False),
            torch.enable_grad(),
            warnings.catch_warnings(action="ignore"),
        ):
            root.train(training)
            yield
    finally:
        for table, before in zip(tables, contents, strict=True):
            table.clear()
            table.update(before)
        for buffer, values in buffers.items():
            if buffer.shape != values.shape or not torch.equal(buffer, values):
                buffer.data = values
