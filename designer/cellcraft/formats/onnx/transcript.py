"""A design as a kernel Graph in which ONNX's own nodes are kept as they are, and not lowered."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Link
from cellcraft.design.editor import DesignEditor
from cellcraft.design.operators.constants import CONST
from cellcraft.design.probe import leaves
from cellcraft.formats.onnx.operators import PREFIX
from cellcraft.formats.onnx.opsets import came_after
from cellcraft.nn.cell import in_mode
from cellcraft.ops.operands import value_of
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.compiler.decomposition import decomposed
from cellcraft_kernel.errors import InvalidValueError, UnsupportedError
from cellcraft_kernel.graph import (
    Builder,
    Graph,
    Node,
    Operator,
    Origin,
    TensorDesc,
    Value,
    constant,
)


class Kept(Operator, abstract=True):
    """An ONNX node of the design. `given` tells which places among its inputs are filled."""

    info: NodeInfo
    given: tuple[bool, ...]


class Undescribed(Value):
    """What a node gives whose shapes are not known."""

    def __init__(self) -> None:
        super().__init__(TensorDesc(()))


def transcribe(
    design: DesignEditor, opset: int | None = None, lowered: Collection[str] = ()
) -> tuple[Graph, dict[Value, str]]:
    """The graph, and the names that its held tensors have. Unknown ONNX nodes are no obstacle.

    Nodes of operators that came after `opset`, or that are in `lowered`, are lowered like layers.
    """
    kept = {
        info.id
        for info in design.nodes
        if info.node.type.startswith(PREFIX)
        and info.block is design.document.root
        and info.node.type.removeprefix(PREFIX) not in lowered
        and not (opset and came_after(info.node.type.removeprefix(PREFIX), opset))
    }
    if not kept:
        design.require_runnable()
    for problem in design.problems:
        if problem.severity == "error" and not _can_be_written(design, problem.node_id, kept):
            raise InvalidValueError(problem.message)
    body = design.derived.assembly.body(design.root)
    names: dict[Value, str] = {p.value: name for name, p in design.parameters.items()}
    held: dict[Any, Value] = {}

    def operand(source: Link | tuple[str, Any]) -> Value:
        if isinstance(source, Link):
            return value_of(results[source.node][source.output])
        name, array = source[0], np.asarray(source[1])
        key = name, array.dtype, array.shape, array.tobytes() if array.size <= 1024 else id(array)
        names[held.setdefault(key, constant(array))] = name
        return held[key]

    results: dict[str, list[Any]] = {}
    with in_mode(False), Builder() as builder:
        for info in body.steps:
            if info.kind == "input":
                value = Value(desc) if (desc := info.outputs[0]) else Undescribed()
                builder.graph.inputs[info.node.name] = value
                results[info.node.id] = [Tensor.wrap(value)]
            elif info.id in kept:
                results[info.node.id] = _keep(builder, info, design.operands(info), operand)
            elif info.node.type == CONST:
                results[info.node.id] = [Tensor.wrap(operand(design.operands(info)[0]))]  # type: ignore[arg-type]
            elif info.kind == "output":
                builder.graph.outputs[info.node.name] = operand(next(info.node.links()))
            elif any(isinstance(operand(link), Undescribed) for link in info.node.links()):
                error = UnsupportedError("comes after a node whose shapes are not known.")
                error.origin = Origin(info.address, info.type)
                raise error
            else:
                results[info.node.id] = leaves(body.step(info, results, training=False))
    builder.graph.outputs = {name: builder.graph.outputs[name] for name in design.outputs}
    builder.graph.inputs = {n: builder.graph.inputs[n] for n in [p.name for p in design.root.ports]}
    return decomposed(builder.graph), names


def _can_be_written(design: DesignEditor, node_id: str, kept: set[str]) -> bool:
    """Whether a node can be written despite its fault: an ONNX node needs only its wires."""
    fault = design.derived.inference.faults.get(node_id)
    causes = ("input", "attribute", "operator") if node_id in kept else ("input",)
    return fault is not None and fault.cause in causes


def _keep(
    builder: Builder, info: NodeInfo, sources: list[Any], operand: Callable[[Any], Value]
) -> list[Tensor]:
    count = max(len(info.outputs), len(info.node.metadata.get("outputs", ())))
    descs = [*info.outputs, *[None] * count][:count]
    outputs = tuple(Value(desc) if desc else Undescribed() for desc in descs)
    inputs = tuple(operand(source) for source in sources if source is not None)
    given = tuple(source is not None for source in sources)
    builder.graph.nodes.append(Node(Kept(info, given), inputs, outputs))
    return list(map(Tensor.wrap, outputs))
