"""From a GraphDef to a graph: which constants go inside their readers, and what the outputs are."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from cellcraft.design.importing import GraphImport, ModelSource
from cellcraft.formats.tensorflow.branches import producer, settle_branches
from cellcraft.formats.tensorflow.operators import REASONS, RULES, translate
from cellcraft.formats.tensorflow.schema import NUMPY_NAMES, GraphDef, NodeDef
from cellcraft_kernel.errors import FileError, InvalidValueError

MAX_OUTPUTS = 10_000
LAST_WITHOUT_SCALAR_SHAPES = 21
"""Up to this version of the format, a Placeholder's empty shape means an unknown one."""
_ARITHMETIC = ("Add", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum")
_GIVING_NOTHING = ("NoOp", "Assert")
_VARIABLE_READ = re.compile(r"/(read|ReadVariableOp(_\d+)?)$")
"""The name of what reads a Const that was a variable before the graph was frozen."""


def read(source: ModelSource) -> GraphImport:
    if source.key is not None or source.weights is not None:
        raise InvalidValueError(
            "A frozen GraphDef has its weights, and takes no others and no key."
        )
    definition = GraphDef(source.content, source.name)
    for name, count in Counter(node.name for node in definition.nodes).most_common(1):
        if count > 1:
            raise FileError(f"{source.name} has {count} nodes named {name!r:.80}.")
    nodes = _without_complex_numbers(settle_branches({n.name: n for n in definition.nodes}))
    graph = GraphImport(Path(source.name).stem, source.name)
    constants = _constants(nodes)
    read = [tensor for node in nodes.values() if node.op != "NoOp" for tensor in node.inputs]
    counts = Counter(dict.fromkeys(nodes, 1))
    for tensor in read:
        if re.fullmatch(r"[0-9]{1,4}", index := tensor.rpartition(":")[2]):
            counts[producer(tensor)] = max(counts[producer(tensor)], int(index) + 1)
    operands = {
        constants.get(producer(tensor))
        for node in nodes.values()
        for tensor in (node.inputs if node.op in _ARITHMETIC else ())
    }
    variables = {owner for name, owner in constants.items() if _VARIABLE_READ.search(name)}
    used = {producer(tensor) for tensor in read}
    for name, node in nodes.items():
        if constants.get(name) == name:
            _add_constant(graph, node, name in operands, is_variable=name in variables)
        elif name in constants:
            graph.alias(name, constants[name])
        elif _is_input(node):
            shape = node.attributes.get("shape")
            is_stated = shape or definition.producer > LAST_WITHOUT_SCALAR_SHAPES
            shape = shape if is_stated and isinstance(shape, tuple) else None
            graph.input(name, shape, str(node.attributes["dtype"]), f"{name}:0")
        elif node.op != "NoOp":
            parts = node.attributes.get("num_split", node.attributes.get("num"))
            parts = len(node.inputs) if node.op == "IdentityN" else parts
            parts = parts if isinstance(parts, int) and 0 < parts <= MAX_OUTPUTS else 1
            outputs = [f"{name}:{index}" for index in range(max(counts[name], parts))]
            _add_operator(graph, node, outputs, nodes)
            is_result = name not in used and node.inputs and node.op not in _GIVING_NOTHING
            for tensor in outputs if is_result and node.op not in REASONS else ():
                graph.output(tensor)
        if name in constants:
            graph.alias(f"{name}:0", constants[name])
    return graph


def _without_complex_numbers(nodes: dict[str, NodeDef]) -> dict[str, NodeDef]:
    """`abs(rfft(x))`, the heart of a spectrogram, becomes one operator on real numbers."""
    joined, transforms = dict(nodes), set()
    for node in nodes.values():
        source = nodes.get(producer(node.inputs[0])) if len(node.inputs) == 1 else None
        if node.op == "ComplexAbs" and source and source.op == "RFFT":
            joined[node.name] = node._replace(op="RfftMagnitude", inputs=source.inputs)
            transforms.add(source.name)
    transforms -= {producer(tensor) for node in joined.values() for tensor in node.inputs}
    return {name: node for name, node in joined.items() if name not in transforms}


def _is_input(node: NodeDef) -> bool:
    dtype = node.attributes.get("dtype")
    return node.op == "Placeholder" and isinstance(dtype, str) and dtype in NUMPY_NAMES.values()


def _constants(nodes: dict[str, NodeDef]) -> dict[str, str]:
    """For each Const, and each Identity that only reads one, the Const's name."""
    readers: dict[str, list[str]] = {}
    for node in nodes.values():
        if node.op in ("Identity", "ReadVariableOp") and len(node.inputs) == 1:
            readers.setdefault(node.inputs[0], []).append(node.name)
    pending = [
        (node.name, node.name)
        for node in nodes.values()
        if node.op == "Const" and isinstance(node.attributes.get("value"), np.ndarray)
    ]
    for name, owner in pending:
        pending += [(reader, owner) for reader in readers.get(f"{name}:0", ())]
    return dict(pending)


def _add_constant(graph: GraphImport, node: NodeDef, is_operand: bool, is_variable: bool) -> None:
    """What is added to a tensor is a weight if it is a vector, and else data, which is a node."""
    array = node.attributes["value"]
    is_statistic = re.search(r"moving_(mean|variance)", node.name)
    is_data = is_operand and sum(size > 1 for size in array.shape) > 1
    may_learn = None if array.ndim else False
    graph.constant(node.name, array, not is_statistic and (is_variable or may_learn), is_data)


def _add_operator(
    graph: GraphImport, node: NodeDef, outputs: list[str], nodes: dict[str, NodeDef]
) -> None:
    type_name, inputs, attributes = translate(node)
    if type_name == "ge.BatchNorm" and attributes.get("is_training", True):
        inputs = inputs[:3]
    reason = REASONS.get("Enter" if node.op.startswith("TensorArray") else node.op, "")
    # A control edge from what cannot run, such as an Assert, would keep the network from running.
    after = [f"{name}:0" for name in node.after if name in nodes and nodes[name].op in RULES]
    graph.node(
        type_name, node.name, inputs, outputs, attributes,
        reason=reason, after=after, loops_back=node.op == "NextIteration",
    )  # fmt: skip
