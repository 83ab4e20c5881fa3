"""Running a user's module so that it is afterwards as it was."""

import copy
import pickle
import random
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, UnsupportedError

_CONTAINERS = (dict, OrderedDict, list)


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
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if tensor.layout is not torch.strided:
            raise UnsupportedError(f"{owner}'s {name} is sparse. Make it dense, with to_dense().")
        if tensor.is_complex():
            raise UnsupportedError(f"{owner}'s {name} is complex, and a design has real numbers.")
    is_narrow = any(each.is_floating_point() and each.element_size() < 4 for each in tensors)
    if is_narrow or any(tensor.device.type != "cpu" for tensor in tensors):
        module = copy.deepcopy(module).cpu()
    return module.float() if is_narrow else module


def generator_states() -> bytes:
    """Where Python's and NumPy's random numbers stand, in a form that can be compared."""
    return pickle.dumps((random.getstate(), np.random.get_state()))


@contextmanager
def restored(tensors: Iterable[Any]) -> Iterator[None]:
    """Give tensors their values back afterwards.

    Values are compared, since PyTorch does not count a change that is made through `data`.
    """
    kept = [(tensor, tensor.data, tensor.detach().clone()) for tensor in tensors]
    try:
        yield
    finally:
        for tensor, memory, values in kept:
            if not _are_same(tensor, values):
                tensor.data = memory.copy_(values)


def _are_same(first: Any, second: Any) -> bool:
    first, second = first.detach().to_dense(), second.to_dense()
    return first.shape == second.shape and bool(
        torch.equal(first, second) or torch.isclose(first, second, 0, 0, equal_nan=True).all()
    )


@contextmanager
def borrowed(root: Any, training: bool) -> Iterator[None]:
    """Put a module in a mode. Its attributes, hooks and buffers, and every seed, come back."""
    attributes = [each for module in root.modules() for each in vars(module).values()]
    containers: list[Any] = [vars(module) for module in root.modules()]
    containers += [each for each in attributes if type(each) in _CONTAINERS]
    contents = [each.copy() for each in containers]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with (
            restored([*root.buffers(), *filter(torch.is_tensor, attributes)]),
            torch.random.fork_rng(devices=[]),
            torch.inference_mode(False),
            torch.enable_grad(),
            warnings.catch_warnings(action="ignore"),
        ):
            root.train(training)
            yield
    finally:
        for container, before in zip(containers, contents, strict=True):
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(before)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
