"""Choosing the layer or function for each part of a graph, and calling it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from cellcraft.catalogue import NodeType
from cellcraft.convert.raising import attention, layers, norms
from cellcraft.convert.raising.activations import activation
from cellcraft.convert.raising.functions import as_function
from cellcraft.convert.raising.lowering import Lowered, Whole
from cellcraft.convert.raising.matching import Made, Matcher
from cellcraft.convert.raising.tensors import StoredTensors
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Fixed
from cellcraft.design.probe import construct_blank, leaves, port_arguments
from cellcraft.design.tracing.programs.listening import Listener
from cellcraft.design.tracing.programs.program import Call, Operation, Program, Return
from cellcraft.design.tracing.programs.replay import LARGEST_CONSTANT
from cellcraft.nn import members
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.graph import Graph, Node, Value, constant

RULES = [*norms.RULES, *attention.RULES, *layers.RULES]
"""At each node, from the outputs backward, the first of these that fits is taken."""


class Choice(NamedTuple):
    made: Made | None
    """None for a node that stays whole."""
    nodes: tuple[Node, ...]
    """Those that it stands for, the last to run first."""
    main: Node | None = None
    """The one that it is named after, such as the product in a Dense layer."""


@dataclass(eq=False)
class Step:
    """A call, and where among the modules it belongs."""

    call: Call
    origins: list[NodeInfo]
    scope: tuple[str, ...] | None = None
    name: str = ""
    """What a layer is to be called there, if the file has a name for it."""
    is_settled: bool = False
    """Whether its place gives its weights their names in the file."""

    @property
    def node_type(self) -> NodeType | None:
        """That of the layer or the function that it calls."""
        target = self.call.target
        return target if isinstance(target, NodeType) else getattr(target, "node_type", None)

    @property
    def type(self) -> str:
        return self.node_type.name if self.node_type else "".join(i.type for i in self.origins)


@dataclass
class Selection:
    stored: StoredTensors
    choices: list[Choice] = field(default_factory=list)
    unmatched: list[Node] = field(default_factory=list)


def select(graph: Graph, stored: StoredTensors) -> Selection:
    matcher, selection = Matcher(graph, stored), Selection(stored)
    needed = set(graph.outputs.values())
    for node in reversed(graph.nodes):
        if all(value not in needed or _is_kept(stored, node, value) for value in node.outputs):
            continue
        choice = _choose(matcher, node)
        if choice:
            selection.choices.append(choice)
        else:
            selection.unmatched.append(node)
        operands = choice.made.operands if choice and choice.made else node.inputs
        needed.update(each for each in operands if isinstance(each, Value))
    selection.choices.reverse()
    return selection


def _is_kept(stored: StoredTensors, node: Node, value: Value) -> bool:
    """Whether a value that a function reads is kept as a constant or a Parameter of its own.

    A weight with a key from a `state_dict` keeps its shape, and is rearranged as the network runs.
    """
    if not stored.holds(value):
        return False
    size = stored.array(value).size
    if not (sources := stored.sources(value)):
        return node.operator.name not in ("Expand", "Range") or size <= LARGEST_CONSTANT
    return [each.array.size for each in sources] == [size] and "." not in stored.name(value)


def _choose(matcher: Matcher, node: Node) -> Choice | None:
    if isinstance(node.operator, Whole):
        return Choice(None, (node,))
    if found := matcher.first(RULES, node) or activation(matcher, node):
        made, match = found
        return Choice(made, match.nodes, match.get("main"))
    function = as_function(node, matcher.stored)
    return function and Choice(function, (node,))


def make_calls(
    lowered: Lowered, graph: Graph, selection: Selection, program: Program
) -> list[Step]:
    """Give a program the graph's inputs, and return the calls that lead to its outputs."""
    stored, listener = selection.stored, Listener(program.root)
    tensors = {value: Tensor.wrap(value) for value in graph.inputs.values()}
    program.inputs = list(tensors.values())
    stored.names |= {v: name for name, v in graph.inputs.items() if v.dtype.kind != "f"}

    def read(operand: Any) -> Any:
        if not isinstance(operand, Value):
            return operand
        if operand in tensors:
            return tensors[operand]
        if stored.sources(operand):
            tensors[operand] = stored.parameter(operand)
        else:
            tensors[operand] = Tensor.wrap(constant(stored.array(operand)))
            stored.names[tensors[operand].value] = stored.name(operand)
        return tensors[operand]

    steps = []
    for made, nodes, main in selection.choices:
        last, count = nodes[0], len(listener.calls)
        operands = list(map(read, made.operands if made else last.inputs))
        if made:
            with listener.listening():
                results = leaves(made.apply(*operands))
        else:
            results = [Tensor.wrap(value) for value in last.outputs]
            listener.add(*_as_it_is(last.operator, iter(operands), stored, program), results)
        tensors.update(zip(last.outputs, results, strict=False))
        moving = [node for node in nodes if not stored.holds(node.output)] or nodes
        origins = [lowered.nodes[node.origin] for node in ([main] if main else moving)]
        steps += [Step(call, origins) for call in listener.calls[count:]]
    for name, value in graph.outputs.items():
        returned = listener.add(Return(name), {"x": read(value)}, [Tensor.wrap(Value(value.desc))])
        steps.append(Step(returned, [], ()))
    return steps


def _as_it_is(
    whole: Any, operands: Iterator[Tensor], stored: StoredTensors, program: Program
) -> tuple[Any, Mapping[str, Any]]:
    """The target and the arguments of the call for a node that stays whole."""
    info: NodeInfo = whole.info
    if info.is_operator:
        attributes = {name: info.attributes[name] for name in info.node.attributes}
        program.operations.append(replace(info.node, attributes=attributes, inputs=whole.ports))
        return Operation(len(program.operations) - 1), {"tensors": tuple(operands)}
    given = {
        port: [each.value if isinstance(each, Fixed) else next(operands) for each in sources]
        for port, sources in whole.ports.items()
    }
    arguments = port_arguments(info.node_type, given)
    if info.kind == "function":
        return info.node_type, arguments | (info.resolved or {})
    layer = construct_blank(info.node_type, info.resolved or {})
    holders = dict(members.walk(layer))
    for slot, value in whole.weights.items():
        path, _, name = slot.rpartition(".")
        setattr(holders[path], name, stored.parameter(value))
    return layer, arguments
