"""A kernel Graph as a `.ms` file, with the design's own layouts at its inputs and outputs."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cellcraft.convert.decomposition import simplified
from cellcraft.formats.lite.program import COMPUTED, Program
from cellcraft.formats.lite.spellings import SPELLINGS, is_spelled
from cellcraft.formats.lite.tables import ACTIVATIONS, SIZES, Entry, fields_of, to_bytes
from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.compiler.folding import fold_batch_norms
from cellcraft_kernel.errors import CellcraftError, LimitError
from cellcraft_kernel.graph import Builder, Graph, Node, Value
from cellcraft_kernel.graph.dims import symbols_in
from cellcraft_kernel.operators.shape import Identity

MAX_BYTES = 2**31 - 2**24
VERSION = "MindSpore Lite 2.0.0"
"""The release whose operators are written. Later ones run its files."""
FUSED = (ACTIVATIONS["Relu"], ACTIVATIONS["Relu6"])
"""The activations that a convolution, a product or a sum applies by itself."""


def writable(graph: Graph) -> Graph:
    """The graph in operators that Lite has, or an error that names the obstacle."""
    if sum(math.prod(w.sizes) * w.dtype.itemsize for w in graph.used_weights()) > MAX_BYTES:
        raise LimitError("The weights are too large for a .ms file, which holds 2 GB.")
    stored: set[Value] = set()

    def accepts(node: Node) -> bool:
        if _is_stored(node, stored):
            stored.update(node.outputs)
            return True
        return isinstance(node.operator, Identity) or is_spelled(node)

    return simplified(fold_batch_norms(replace(graph, updates={})), "MindSpore Lite", accepts)


def _is_stored(node: Node, stored: set[Value]) -> bool:
    """Whether a node's results follow from weights and constants, so that the file holds them."""
    is_fixed = not symbols_in(tuple(node.operator.attributes.values()))
    return is_fixed and all(value.has_array or value in stored for value in node.inputs)


def _settled(graph: Graph) -> Graph:
    """The graph without identities, and with the results of stored nodes in their place."""
    known: dict[Value, Value] = {}
    nodes = []
    for node in graph.nodes:
        node = replace(node, inputs=tuple(known.get(value, value) for value in node.inputs))
        if isinstance(node.operator, Identity):
            known[node.output] = node.inputs[0]
        elif _is_stored(node, set()):
            with Builder(execute=True):
                results = node.operator.all_outputs(*node.inputs)
            known.update(zip(node.outputs, results, strict=True))
        else:
            nodes.append(node)
    outputs = {name: known.get(value, value) for name, value in graph.outputs.items()}
    return remove_dead_code(replace(graph, nodes=nodes, outputs=outputs))


def to_lite(graph: Graph, name: str, notes: Mapping[str, str]) -> bytes:
    graph = _settled(writable(graph))
    program = Program(graph)
    for node in graph.nodes:
        program.scope = node.origin.address if node.origin else ""
        try:
            write = SPELLINGS[node.operator.name].write
            program.bind(node.output, write(program, node.operator, node.output.desc, *node.inputs))
        except CellcraftError as error:
            error.origin = node.origin
            raise
    outputs = _name_outputs(program, graph)
    nodes = _with_activations_fused(program.nodes, outputs)
    shapes = {
        key: [size if isinstance(size, int) else str(size) for size in value.shape]
        for key, value in graph.inputs.items()
    }
    ends = {"name": name, "inputs": range(len(graph.inputs)), "outputs": outputs}
    whole = {**ends, "nodes": range(len(nodes)), "tensors": range(len(program.tensors))}
    model = {
        **ends,
        "version": VERSION,
        "nodes": [Entry("Node", node) for node in nodes],
        "tensors": [Entry("Tensor", tensor) for tensor in program.tensors],
        "graphs": [Entry("Graph", whole)],
        "notes": json.dumps({**notes, SIZES: shapes}),
    }
    size = sum(len(tensor.get("data", ())) + 400 for tensor in program.tensors)
    return to_bytes(Entry("Model", model), size)


def _name_outputs(program: Program, graph: Graph) -> list[int]:
    """Lite's outputs are tensors that nodes make, one for each name."""
    outputs: list[int] = []
    for name, value in graph.outputs.items():
        result = program.plain(value)
        if result.number in outputs or program.tensors[result.number]["kind"] != COMPUTED:
            result = program.reshaped(result, value.shape)
        program.tensors[result.number]["name"] = name
        outputs.append(result.number)
    return outputs


def _with_activations_fused(nodes: list[dict[str, Any]], outputs: list[int]) -> list[Any]:
    reads = Counter([*outputs, *(number for node in nodes for number in node["inputs"])])
    makers: dict[int, dict[str, Any]] = {}
    kept = []
    for node in nodes:
        table, options = node["primitive"].values["options"]
        source = node["inputs"][0]
        if (
            table == "Activation"
            and options["kind"] in FUSED
            and source in makers
            and reads[source] == 1
        ):
            makers[source]["primitive"].values["options"].values["activation"] = options["kind"]
            makers[source]["outputs"] = node["outputs"]
            continue
        if "activation" in fields_of(table):
            makers[node["outputs"][0]] = node
        kept.append(node)
    return kept
