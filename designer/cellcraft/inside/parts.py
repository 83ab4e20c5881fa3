"""A node or a block of the user's, as the operators and tensors that it has in a graph."""

from dataclasses import dataclass
from functools import cached_property

from cellcraft.catalogue import suggestion
from cellcraft.inside import anatomy
from cellcraft.inside.passes import design_of
from cellcraft.model import Model
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Dim, Graph, Node, Value


@dataclass(eq=False)
class Part:
    graph: Graph
    name: str
    nodes: list[Node]
    outputs: list[Value]
    """The floats that it gives to the rest of the graph. There is at least one."""

    @cached_property
    def inputs(self) -> list[Value]:
        """What it takes that the network's inputs decide, in the order in which it reads them."""
        flowing = self.graph.descendants(self.graph.inputs.values())
        flowing -= {value for node in self.nodes for value in node.outputs}
        read = dict.fromkeys(value for node in self.nodes for value in node.inputs)
        return [value for value in read if value in flowing]

    @property
    def batch(self) -> Dim:
        return next((value.shape[0] for value in self.graph.inputs.values() if value.shape), 1)

    @cached_property
    def heads(self) -> list[tuple[anatomy.Site, int]]:
        """Each attention head inside it, with its number in its own attention."""
        inner = set(self.nodes)
        sites = [site for site in anatomy.attentions(self.graph) if site.node in inner]
        counts = [site.heads(self.batch) for site in sites]
        pairs = zip(sites, counts, strict=True)
        return [(site, head) for site, n in pairs if isinstance(n, int) for head in range(n)]

    @cached_property
    def channel_axis(self) -> int:
        return anatomy.channel_axis(self.outputs[0], self.graph.producers())

    @property
    def channels(self) -> int:
        shape = self.outputs[0].shape
        return count if shape and isinstance(count := shape[self.channel_axis], int) else 0


def part_of(model: Model, graph: Graph, node: str) -> Part:
    """The part of a model's graph that has this address. A block has all its calls."""
    if not isinstance(node, str):
        raise InvalidTypeError(
            f'A node is named by its address, such as "conv1", not {node!r:.60}.'
        )
    design = design_of(model)
    info = design.node(node) if design else None
    name, known = info.address if info else node, set(map(anatomy.address_of, graph.nodes))
    if info:
        inner = {each.address for each in (info.reuses or info).walk()[1:]}
        addresses = {each for each in known if each == name or each.partition("#")[0] in inner}
    else:
        addresses = {each for each in known if each == name or each.startswith(f"{name}.")}
    nodes = [each for each in graph.nodes if anatomy.address_of(each) in addresses]
    flowing = graph.descendants(graph.inputs.values())
    given = anatomy.given_by(graph, nodes)
    # A block may also compute a mask or a table for those after it, which is not its result.
    given = [value for value in given if value in flowing] or given
    if not nodes:
        network, name = model.session.network, name.removesuffix("#input")
        inputs = zip(network.input_names(len(graph.inputs)), graph.inputs.values(), strict=True)
        given = [value for own, value in (*inputs, *network.weights().items()) if own == name][:1]
        if not (given or info):
            raise InvalidValueError(
                f"The network has no node {node!r:.80}.{suggestion(node, known)}"
            )
    if not (outputs := [value for value in given if value.dtype.kind == "f"]):
        reason = "gives only whole numbers" if given else "computes nothing that the output needs"
        raise InvalidValueError(f"{name} {reason}. Choose another node.")
    return Part(graph, name, nodes, outputs)
