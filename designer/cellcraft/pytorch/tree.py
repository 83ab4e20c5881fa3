"""A PyTorch module's children, parameters and buffers as a program's members."""

from collections.abc import Collection
from functools import reduce
from typing import Any, Literal

import torch

from cellcraft.codegen.torch_layers import torch_slot
from cellcraft.design.tracing.programs.program import Module
from cellcraft.nn import members
from cellcraft.nn.cell import Cell
from cellcraft.ops.parameter import Parameter
from cellcraft.pytorch.layers import layer_like
from cellcraft_kernel.graph import Value

BATCH_COUNT = "num_batches_tracked"
"""The buffer of a BatchNorm that has no bearing on what it computes."""


class Tree:
    """Standard modules become layers, but for those of the `opened` classes, whose calls count."""

    def __init__(self, root: Any, opened: Collection[type]) -> None:
        self._opened = opened
        self.members: dict[Any, Module | Cell] = {}
        """By PyTorch's module. What is inside a layer is left out."""
        self.parameters: dict[Any, Parameter] = {}
        """By PyTorch's parameter or saved buffer."""
        self.holders: dict[Any, Any] = {}
        """The module of each of those that a layer holds in another shape."""
        self.buffers: dict[Value, bool] = {}
        member = self._member(root)
        self.root = member if isinstance(member, Module) else Module("Net", members={"": member})

    def _member(self, module: Any) -> Module | Cell:
        if module not in self.members:
            layer = None if type(module) in self._opened else self._layer(module)
            self.members[module] = self._module(module) if layer is None else layer
        return self.members[module]

    def _module(self, module: Any) -> Module:
        made = Module(type(module).__name__)
        saved = (
            module.state_dict(keep_vars=True) if any(True for _ in module.buffers(False)) else {}
        )
        for name, tensor in module.named_parameters(recurse=False, remove_duplicate=False):
            made.members[name] = self._parameter(tensor, tensor.shape)
        for name, tensor in module.named_buffers(recurse=False, remove_duplicate=False):
            if name in saved:
                made.members[name] = buffer = self._parameter(tensor, tensor.shape)
                self.buffers[buffer.value] = True
        # `named_children` would list a child that stands in two places only once.
        for name, child in vars(module)["_modules"].items():
            if child is not None:
                made.members[name] = self._member(child)
        made.kind = _kind(module, made)
        return made

    def _layer(self, module: Any) -> Cell | None:
        floats = (p.dtype for p in module.parameters() if p.is_floating_point())
        layer = layer_like(module, dtype_name(next(floats, torch.float32)))
        if layer is None:
            return None
        theirs = {k: v for k, v in module.state_dict(keep_vars=True).items() if k != BATCH_COUNT}
        ours = {torch_slot(slot): (slot, each) for slot, each in members.named_parameters(layer)}
        if ours.keys() != theirs.keys() or any(
            each.size != theirs[key].numel() for key, (_, each) in ours.items()
        ):
            return None
        for key, (slot, blank) in ours.items():
            *path, name = slot.split(".")
            holder = reduce(lambda cell, child: members.children(cell)[child], path, layer)
            setattr(holder, name, self._parameter(theirs[key], blank.shape))
            if blank.shape != theirs[key].shape:
                self.holders[theirs[key]] = module
        return layer

    def _parameter(self, tensor: Any, shape: tuple[int, ...]) -> Parameter:
        if tensor not in self.parameters:
            values = tensor.detach().numpy().reshape(shape)
            self.parameters[tensor] = Parameter(values, None, tensor.requires_grad)
        return self.parameters[tensor]


def _kind(module: Any, made: Module) -> Literal["block", "sequential", "list"]:
    if type(module) is torch.nn.Sequential and len(made.children) == len(made.members):
        return "sequential"
    is_list = isinstance(module, torch.nn.ModuleList) and made.is_numbered
    return "list" if is_list and type(module).forward is torch.nn.Module.forward else "block"


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")
