"""Joins a large last product, its cross-entropy and their gradients into one node."""

from dataclasses import replace

from cellcraft_kernel.compiler.folding import is_constant
from cellcraft_kernel.graph import Graph, Node, Value
from cellcraft_kernel.operators.broadcasting import ReduceSum
from cellcraft_kernel.operators.head import HeadCrossEntropy
from cellcraft_kernel.operators.losses import SoftmaxCrossEntropyGradient, SoftmaxCrossEntropyLoss
from cellcraft_kernel.operators.matrix import Gemm
from cellcraft_kernel.operators.shape import Reshape

LARGE_VOCABULARY = 1024
"""The classes from which a batch's scores are worth not keeping."""


def fuse_heads(graph: Graph) -> Graph:
    """The graph with its heads fused. It must have no dead code, and folded constants."""
    for node in graph.nodes:
        if isinstance(node.operator, SoftmaxCrossEntropyLoss):
            graph = _fused(graph, node, node.operator) or graph
    return graph


def _fused(graph: Graph, loss: Node, operator: SoftmaxCrossEntropyLoss) -> Graph | None:
    scores, labels = loss.inputs
    if scores.desc.rank != 2 or scores.sizes[1] < LARGE_VOCABULARY or loss.output.shape:
        return None
    producers, users = graph.producers(), graph.users()
    inside: list[Node] = []

    def readers(value: Value) -> list[Node]:
        """The nodes that read a value through any reshapes, which join `inside`."""
        reshapes = [node for node in users.get(value, ()) if isinstance(node.operator, Reshape)]
        inside.extend(reshapes)
        others = [node for node in users.get(value, ()) if node not in reshapes]
        return others + [node for reshape in reshapes for node in readers(reshape.output)]

    head = producers.get(scores)
    while head and isinstance(head.operator, Reshape):
        head = producers.get(head.inputs[0])
    if not head or head.operator != Gemm(transB=True) or head.output.shape != scores.shape:
        return None
    (x, weight, *bias), rest = head.inputs, [n for n in readers(head.output) if n is not loss]
    slope = SoftmaxCrossEntropyGradient(**operator.attributes)
    if not (
        [(node.operator, node.inputs[:2]) for node in rest] == [(slope, loss.inputs)]
        and is_constant(seed := rest[0].inputs[2])
        and all(each.shape == weight.shape[:1] for each in bias)
    ):
        return None

    fused = HeadCrossEntropy(operator.ignore_index, operator.reduction, float(seed.array))
    inputs = x, labels, weight, *bias
    outputs = [loss.output, *map(Value, fused.infer(*[value.desc for value in inputs])[1:])]
    rules = [(Gemm(), (weight,)), (Gemm(transA=True), (x,)), (ReduceSum((0,)), ())]
    replaced: dict[Node, Node] = {}
    for node in readers(rest[0].output):
        if (node.operator, node.inputs[1:]) not in rules or node.inputs[0].shape != scores.shape:
            return None
        result = outputs[1 + rules.index((node.operator, node.inputs[1:]))]
        replaced[node] = replace(node, operator=Reshape(node.output.shape), inputs=(result,))
    inside += [head, *rest]
    results = {*graph.outputs.values(), *graph.updates.values()}
    if any(node.output in results for node in inside):
        return None
    replaced[loss] = Node(fused, inputs, tuple(outputs), head.origin)
    gone = set(inside)
    return replace(graph, nodes=[replaced.get(n, n) for n in graph.nodes if n not in gone])
