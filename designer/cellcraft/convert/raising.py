"""A design of operators as one of layers and functions, which is what code can be written for.

The design is lowered to the kernel's operators. A Cell then applies those again through `nn` and
`ops`, and is traced. Weights are copied, in the layouts that the layers have.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cellcraft import nn
from cellcraft.convert.decomposition import simplified
from cellcraft.convert.identifiers import GLOBALS, Namespace
from cellcraft.convert.patterns import FUNCTIONS, LAYERS, is_liftable
from cellcraft.design.analysis.cells import RESERVED
from cellcraft.design.editor import DesignEditor
from cellcraft.design.tracing.from_cell import trace
from cellcraft.nn.recording import record
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.graph import Graph, Node, Value, Weight, constant
from cellcraft_kernel.graph.dims import symbols_in
from cellcraft_kernel.operators.arithmetic import Binary
from cellcraft_kernel.operators.shape import Identity

MAX_WRITTEN_OUT = 16
"""Elements. A larger constant goes in the weights file."""


def as_cells(design: DesignEditor) -> tuple[DesignEditor, dict[str, str]]:
    """The other design, and for each of its layers the address of the node that it stands for."""
    graph = _folded(remove_dead_code(record(design.cell, design.inputs, training=False)))
    graph = _folded(simplified(graph, "Python code", is_liftable))
    cell, origins = _replaying(graph, design.name)
    raised = DesignEditor.from_state(trace(cell, list(design.inputs.values())))
    raised.meaning = design.meaning
    return raised, origins


def _folded(graph: Graph) -> Graph:
    """What depends on weights and constants alone becomes one, and each Identity goes."""
    names = {weight: name for name, weight in graph.weights.items()}
    values: dict[Value, Value] = {}
    nodes = []
    for node in graph.nodes:
        inputs = tuple(values.get(value, value) for value in node.inputs)
        is_fixed = all(v.has_array for v in inputs) and _is_concrete(node)
        if isinstance(node.operator, Identity) and inputs[0].shape == node.output.shape:
            values[node.output] = inputs[0]
        elif is_fixed and (node.operator.name != "Expand" or math.prod(node.output.sizes) < 2**16):
            weights = [value for value in inputs if isinstance(value, Weight)]
            results = node.operator.all_outputs(*[constant(value.array) for value in inputs])
            for old, new in zip(node.outputs, results, strict=True):
                values[old] = new
                if weights:
                    learns = new.dtype.kind == "f" and any(each.trainable for each in weights)
                    values[old] = weight = Weight(new.desc, new.array.copy, learns)
                    names[weight] = names.get(weights[0], "weight")
        else:
            nodes.append(replace(node, inputs=inputs))
    outputs = {name: values.get(value, value) for name, value in graph.outputs.items()}
    space = Namespace()
    weights_by_name = {space.claim(name): weight for weight, name in reversed(names.items())}
    return replace(graph, nodes=nodes, outputs=outputs, weights=weights_by_name, updates={})


def _is_concrete(node: Node) -> bool:
    operator = node.operator
    sizes = [size for value in node.outputs for size in value.shape]
    return all(type(n) is int for n in sizes) and not symbols_in(
        tuple(operator.attributes.values())
    )


def _replaying(graph: Graph, title: str) -> tuple[nn.Cell, dict[str, str]]:
    def construct(self: nn.Cell, *inputs: Tensor, **named: Tensor) -> Any:
        tensors = dict(zip(graph.inputs.values(), (*inputs, *named.values()), strict=True))

        def read(value: Value) -> Any:
            return tensors[value] if value in tensors else held[value]

        for node, apply, operands in steps:
            result = apply(*[read(x) if isinstance(x, Value) else x for x in operands])
            results = result if isinstance(result, tuple | list) else (result,)
            tensors.update(zip(node.outputs, results, strict=False))
        outputs = tuple(map(read, graph.outputs.values()))
        return outputs if len(outputs) > 1 else outputs[0]

    arguments = Namespace(GLOBALS)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = ["self", *map(arguments.claim, graph.inputs)]
    construct.__signature__ = inspect.Signature([inspect.Parameter(n, kind) for n in names])  # type: ignore[attr-defined]
    cell = type(Namespace(GLOBALS).claim(title), (nn.Cell,), {"construct": construct})()
    space = Namespace({*RESERVED, *names})
    stems: dict[Value, str] = {weight: name for name, weight in graph.weights.items()}
    held: dict[Value, Any] = {}
    steps: list[tuple[Node, Callable[..., Any], list[Any]]] = []
    origins: dict[str, str] = {}

    def hold(value: Any) -> None:
        if not isinstance(value, Value) or not value.has_array or value in held:
            return
        array, is_weight = np.array(value.array), isinstance(value, Weight)
        learns = isinstance(value, Weight) and value.trainable
        is_stored = is_weight or array.size > MAX_WRITTEN_OUT
        if is_stored and array.dtype.kind != "f":
            # The code then starts it as zeros, since no random initializer makes integers.
            held[value] = Parameter(np.zeros_like(array), requires_grad=False).set_data(array)
        else:
            held[value] = Parameter(array, requires_grad=learns) if is_stored else Tensor(array)
        setattr(cell, space.claim(stems.get(value, "constant")), held[value])

    for node in graph.nodes:
        name = node.operator.name
        if made := LAYERS[name](node.operator, node) if name in LAYERS else None:
            address = node.origin.address if node.origin else name
            setattr(cell, member := space.claim(address), made.layer)
            origins[member] = address
            steps.append((node, made.apply or made.layer, list(made.operands or node.inputs[:1])))
        else:
            steps.append((node, partial(FUNCTIONS[name], node.operator), _operands(node)))
        for operand in steps[-1][2]:
            hold(operand)
    for value in graph.outputs.values():
        hold(value)
    return cell, origins


def _operands(node: Node) -> list[Any]:
    """In arithmetic, a constant beside a tensor is written as a number."""
    if not isinstance(node.operator, Binary) or node.operator.name in ("PRelu", "And", "Or"):
        return list(node.inputs)

    def is_number(value: Value) -> bool:
        is_constant = value.has_array and not isinstance(value, Weight)
        return is_constant and not value.shape and bool(np.isfinite(value.array))

    def number(value: Value) -> Any:
        return float(str(value.array)) if value.dtype.kind == "f" else value.array.item()

    first, second = node.inputs
    if is_number(second):
        return [first, number(second)]
    is_infix = node.operator.name in ("Add", "Sub", "Mul")
    return [number(first), second] if is_number(first) and is_infix else [first, second]
