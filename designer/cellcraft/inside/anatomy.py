"""Finding the parts of a network in its kernel graph, whatever it was drawn or written with."""

from collections.abc import Collection
from typing import NamedTuple

from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.graph import Dim, Graph, Node, Value, Weight, product
from cellcraft_kernel.operators.attention import Attention

CHANNELS_FIRST = frozenset(
    ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "BatchNormalization", "BatchNormTraining")
)
CHANNELS_LAST = frozenset(("MatMul", "Gemm", "Gather", "LayerNormalization", "Attention"))
MOST_STEPS_TO_VALUES = 4
"""Between a softmax and the product with the values there may be dropout, casts and a mask."""


def address_of(node: Node) -> str:
    return node.origin.address if node.origin else ""


class Site(NamedTuple):
    """One attention: the fused operator, or a softmax whose result weighs the values."""

    node: Node
    result: Value
    """What the heads give, with all but the last two axes for the samples and the heads."""

    def heads(self, batch: Dim) -> Dim:
        shape = self.result.shape
        return product(shape[1:-2]) if len(shape) > 3 else product(shape[:-2]) // batch or 1


def attentions(graph: Graph) -> list[Site]:
    users, flowing = graph.users(), graph.descendants(graph.inputs.values())
    sites = []
    for node in graph.nodes:
        if isinstance(node.operator, Attention):
            sites.append(Site(node, node.output))
        elif node.operator.name == "Softmax" and node.output.desc.rank > 2:
            sites += [Site(node, each) for each in _weighed(node.output, users, flowing)[:1]]
    return sites


def _weighed(weights: Value, users: dict[Value, list[Node]], flowing: set[Value]) -> list[Value]:
    """The products of these weights with values that the input decides."""
    carried, size = [weights], product(weights.shape)
    for _ in range(MOST_STEPS_TO_VALUES):
        following = [node for value in carried for node in users.get(value, ())]
        products = [node for node in following if node.operator.name == "MatMul"]
        if products:
            return [node.output for node in products if flowing.issuperset(node.inputs)]
        carried = [node.output for node in following if product(node.output.shape) == size]
    return []


def channel_axis(value: Value, producers: dict[Value, Node]) -> int:
    """The axis of a tensor's channels: 1 after a convolution, and the last after a Dense."""
    usual = 1 if value.desc.rank > 3 else value.desc.rank - 1
    becomes = {axis: axis for axis in range(value.desc.rank)}
    """For the axes of the tensor at hand, those of the first tensor that they become."""
    while node := producers.get(value):
        name, rank = node.operator.name, value.desc.rank
        if name in CHANNELS_FIRST | CHANNELS_LAST:
            return becomes.get(1 if name in CHANNELS_FIRST else rank - 1, usual)
        sources = [each for each in node.inputs if name == "Reshape" or each.desc.rank == rank]
        if not sources:
            break
        source = next((each for each in sources if each in producers), sources[0])
        if name == "Transpose":
            becomes = {node.operator.attributes["perm"][axis]: to for axis, to in becomes.items()}
        elif name == "Reshape":
            before, after = _extents(source), _extents(value)
            becomes = {
                before.index(after[a]): to for a, to in becomes.items() if after[a] in before
            }
        value = source
    return usual


def _extents(value: Value) -> list[tuple[Dim, Dim]]:
    """Each axis as a reshape would keep it: its size, and the product of those before it."""
    return [(size, product(value.shape[:axis])) for axis, size in enumerate(value.shape)]


def given_by(graph: Graph, nodes: Collection[Node]) -> list[Value]:
    """The values that some nodes make for the rest of the graph."""
    inner = set(nodes)
    read = {value for node in graph.nodes if node not in inner for value in node.inputs}
    read.update(graph.outputs.values())
    return [value for node in nodes for value in node.outputs if value in read]


def narrows(graph: Graph, end: Value) -> list[Value]:
    """In order, the tensors through which passes all that the weights make of the input.

    In a Transformer they are the residual stream between its branches.
    """
    graph = remove_dead_code(Graph(graph.inputs, graph.nodes, {"": end}, clock=graph.clock))
    weights = (v for node in graph.nodes for v in node.inputs if isinstance(v, Weight))
    learned = graph.descendants(weight for weight in weights if weight.dtype.kind == "f")
    signal = learned & graph.descendants(graph.inputs.values())
    last_reader = {value: node for node in graph.nodes for value in node.inputs}
    found, alive = [], set[Value]()
    for node in graph.nodes:
        alive -= {value for value in node.inputs if last_reader[value] is node}
        made = [v for v in node.outputs if v in signal and (v in last_reader or v is end)]
        alive.update(made)
        found += made if len(alive) == 1 else []
    return found
