"""Cellcraft and MindSpore, which share their names and differ in their imports."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import MISSING
from typing import ClassVar

import numpy as np

from cellcraft import nn
from cellcraft.catalogue import NodeType
from cellcraft.codegen import learners
from cellcraft.codegen.mindspore_definitions import DEFINITIONS
from cellcraft.codegen.syntax import Expr, Verbatim, call, literal, text_of, with_keyword
from cellcraft.codegen.target import (
    Locate,
    Target,
    Values,
    elements_of,
    operator_call,
    positional_first,
)
from cellcraft.codegen.training import Training
from cellcraft.common import initializer
from cellcraft.design.analysis.code_names import CELL_ATTRIBUTES
from cellcraft.design.document.instances import NodeInfo
from cellcraft.formats.safetensors import write_safetensors
from cellcraft.ops.initializers import Between
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Array

_NOT_IN_MINDSPORE = (
    *(nn.LearnedPositions, nn.SinusoidalPositions, nn.RotaryPositions),
    *(nn.SelfAttention, nn.CausalSelfAttention, nn.GatedMLP),
)


def _imports(package: str, alias: str) -> tuple[str, ...]:
    return (
        f"import {package} as {alias}",
        *(f"from {package} import {name}" for name in ("Parameter", "Tensor", "nn", "ops")),
        *(f"from {package}.common.initializer import {name}" for name in initializer.__all__),
    )


class CellcraftTarget(Target):
    base_class, method = "nn.Cell", "construct"
    reserved = CELL_ATTRIBUTES
    containers: ClassVar = {"sequential": "nn.SequentialCell", "list": "nn.CellList"}
    weights_suffix, alias, imports = "safetensors", "cc", _imports("cellcraft", "cc")
    save = 'cc.save_checkpoint(network, "trained.ckpt")'
    always_written: ClassVar[tuple[str, ...]] = ("weight_init",)
    """Cellcraft's default is not that of MindSpore 2, so code that moves between them needs it."""

    def dtype(self, name: str) -> Verbatim:
        return Verbatim(f"{self.alias}.{'bool_' if name == 'bool' else name}")

    def attribute(self, values: Values, name: str) -> Expr:
        default = values.info.node_type.attributes[name].default
        unused = name == "bias_init" and not values["has_bias"]
        if isinstance(start := values[name], Between):
            raise UnsupportedError(
                f"{values.info} starts as {start}, which code has no name for. Choose another "
                f"{name}."
            )
        return values(name, MISSING if name in self.always_written and not unused else default)

    def callee(self, values: Values) -> str:
        """The class or function that code calls for a node."""
        python_name = values.info.node_type.python_name
        own = python_name.rpartition(".")[2]
        return own if own in self.definitions else python_name

    def has_layer(self, node_type: NodeType) -> bool:
        return vars(nn).get(node_type.name) is node_type.target

    def layer(self, values: Values) -> Expr:
        node_type, arguments = values.info.node_type, []
        for name, attribute in node_type.attributes.items():
            by_position = attribute.default is MISSING
            value = self.attribute(values, name)
            arguments.append(value if by_position else with_keyword(name, value))
        return call(self.callee(values), *arguments)

    def tensor_member(self, name: str, values: Values) -> Expr:
        dtype = with_keyword("dtype", values("dtype", "float32"))
        if values.info.kind == "constant":
            made = call("Tensor", values("value", value=elements_of(values)), values("dtype"))
        else:
            start = call("initializer", values("init"), values("shape"), dtype)
            if 0 in values["shape"]:  # MindSpore's initializer refuses such a shape.
                start = call("ops.zeros", values("shape"), dtype)
            made = call("Parameter", start, requires_grad=values("requires_grad", True))
        return f"self.{name} = ", made

    def call_layer(self, values: Values, layer: str, ports: Mapping[str, Expr]) -> Expr:
        return call(layer, *positional_first(values.info, ports))

    def call_function(self, values: Values, ports: Mapping[str, Expr]) -> Expr:
        node_type = values.info.node_type
        arguments: list[Expr] = []
        if node_type.operator:
            return operator_call(values, ports)
        for name, parameter in inspect.signature(node_type.target).parameters.items():
            if name in ports or name in node_type.attributes:
                value = ports[name] if name in ports else self.attribute(values, name)
                is_first = name == "start" and not arguments  # arange's is by position only.
                is_required = parameter.default is parameter.empty
                if is_first:
                    value = values(name)
                arguments.append(value if is_required or is_first else with_keyword(name, value))
        return call(self.callee(values), *arguments)

    def finish(self, root: NodeInfo, members: list[NodeInfo], locate: Locate) -> Iterator[str]:
        names = [info.node.name for info in root.children if info.kind == "output"]
        whole = next((info for info in members[:1] if not info.node.name), None)
        if names not in (["output"], [f"output_{index}" for index in range(len(names))]):
            yield f"{locate(whole) if whole else 'self'}.output_names = {text_of(literal(names))}"

    def freeze(self, member: str) -> Iterator[str]:
        yield f"for parameter in {member}.get_parameters():"
        yield "    parameter.requires_grad = False"

    def hold_statistics(self, member: str, info: NodeInfo) -> Iterator[str]:
        member += ".bn2d" * ("bn2d.moving_mean" in info.slots)
        if "use_batch_statistics" not in info.node_type.attributes:
            yield f"{member}.momentum = 0.0"
        elif info.attributes.get("use_batch_statistics"):
            yield f"{member}.momentum = 1.0"
        else:
            yield f"{member}.use_batch_statistics = False"

    def write_weights(
        self, arrays: Mapping[str, Array], shared: Mapping[str, str], metadata: Mapping[str, str]
    ) -> bytes:
        return write_safetensors(arrays, metadata)

    def loader(self, constructor: str, weights_file: str) -> str:
        return f'''\
def load(path=None):
    """The network with its saved weights, in eval mode."""
    net = {constructor}()
    path = path or Path(globals().get("__file__", "")).parent / {weights_file}
    weights = {self.alias}.load_checkpoint(str(path))
    for name, parameter in net.parameters_and_names():
        if name in weights:
            parameter.set_data(weights[name])
        else:
            print("Not in the saved weights, so starting afresh:", name)
    return net'''

    def runner(self, pick: str) -> str:
        return f"def run(net, *arrays):\n    return net(*map(Tensor, arrays)){pick}.asnumpy()"

    def learner(self, training: Training) -> str:
        return learners.in_cellcraft(training)


class MindSporeTarget(CellcraftTarget):
    weights_suffix, alias, imports = "ckpt", "ms", _imports("mindspore", "ms")
    save = 'ms.save_checkpoint(network, "trained.ckpt")'
    always_written = ("weight_init", "bias_init")
    definitions = DEFINITIONS

    def has_layer(self, node_type: NodeType) -> bool:
        return super().has_layer(node_type) and node_type.target not in _NOT_IN_MINDSPORE

    def callee(self, values: Values) -> str:
        is_padded = values.info.type == "Embedding" and not values["padding_learns"]
        return "PaddedEmbedding" if is_padded else super().callee(values)

    def attribute(self, values: Values, name: str) -> Expr:
        if name == "recompute_scale_factor" and values["scale_factor"] is not None:
            return "True"  # Without it, MindSpore refuses a scale_factor for images.
        if name == "dtype" and values.info.type == "Full" and (desc := values.info.outputs[0]):
            return values(name, value=desc.dtype.name)  # Its own default is int64.
        if name == "alpha" and values.info.type in ("ELU", "Elu") and values[name] != 1:
            raise UnsupportedError(f"{values.info} cannot go to MindSpore, whose alpha must be 1.")
        if name == "output_padding" and values.info.node_type.is_layer and np.any(values[name]):
            raise UnsupportedError(
                f"{values.info} cannot go to MindSpore, which fills an output_padding with zeros. "
                'Use pad_mode "same", or a kernel that gives the size without it.'
            )
        return super().attribute(values, name)

    def finish(self, root: NodeInfo, members: list[NodeInfo], locate: Locate) -> Iterator[str]:
        return iter(())

    def write_weights(
        self, arrays: Mapping[str, Array], shared: Mapping[str, str], metadata: Mapping[str, str]
    ) -> bytes:
        from cellcraft.formats.checkpoint import write_ckpt

        return write_ckpt(arrays, metadata=metadata)

    def learner(self, training: Training) -> str:
        return learners.in_mindspore(training)
