"""A design as one kernel Graph, in which what is not to be raised stays whole."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cellcraft.design.analysis.operator_nodes import sources_of
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.document.structure import CONTROL, Fixed, Link, Source
from cellcraft.design.editor import DesignEditor
from cellcraft.design.operators.constants import CONST
from cellcraft.design.operators.held import Elements, slot_name
from cellcraft.design.operators.known import assume, elements_of
from cellcraft.design.operators.registry import OperatorType, training
from cellcraft.design.probe import construct, leaves, lower_operator, probe
from cellcraft_kernel.errors import CellcraftError, TraceError, UnsupportedError
from cellcraft_kernel.graph import (
    Array,
    Builder,
    Graph,
    Node,
    Operator,
    Origin,
    TensorDesc,
    Value,
    Weight,
    constant,
)
from cellcraft_kernel.graph.dims import symbols_in

Ports = Mapping[str, Sequence[Value | Fixed]]


class Whole(Operator, abstract=True):
    """A node of the design that was not lowered. Its inputs fill the Links in `ports`, in order."""

    info: NodeInfo
    ports: Mapping[str, tuple[Source, ...]]
    weights: Mapping[str, Value]
    """A layer's, by slot."""

    def compute(self, *inputs: Array) -> Array:
        raise UnsupportedError("was not lowered, so its results are not known beforehand.")


class Dropping(Operator, abstract=True):
    """A dropout that only acts in training."""

    ratio: float

    def infer(self, x: TensorDesc) -> TensorDesc:
        return x


@dataclass
class Lowered:
    """In the graph, a tensor that can learn is a Weight, frozen or not. Others are constants."""

    graph: Graph
    names: dict[Value, str] = field(default_factory=dict)
    """What the design calls each stored tensor."""
    nodes: dict[Origin | None, NodeInfo] = field(default_factory=dict)


def lower(design: DesignEditor, whole: Collection[str]) -> Lowered:
    """Lower a design's operators, but for those with the ids in `whole`."""
    with Builder() as builder:
        lowering = _Lowering(design, whole, builder)
        starts = {name: [builder.input(name, desc)] for name, desc in design.inputs.items()}
        outputs = lowering.call(design.root, starts)
    ends = dict(zip(design.outputs, outputs, strict=True))
    return Lowered(replace(builder.graph, outputs=ends, updates={}), lowering.names, lowering.nodes)


class _Lowering:
    def __init__(self, design: DesignEditor, whole: Collection[str], builder: Builder) -> None:
        self.names: dict[Value, str] = {}
        self.nodes: dict[Origin | None, NodeInfo] = {}
        self._whole, self._builder, self._held = whole, builder, design.held_weights()
        self._stored: dict[Value, Value] = {}

    def call(self, info: NodeInfo, ports: Ports) -> list[Value]:
        owner = info.reuses or info
        if owner.kind == "parameter" or "parameter" in info.attributes:
            return [self._weight(owner, info.attributes.get("parameter", ""))]
        if owner.kind == "constant":
            return [construct(owner.node_type, owner.resolved or {}).value]
        if owner.kind == "block":
            return self._run_block(owner, ports)
        if owner.kind in ("output", "list", "sequential"):
            values = [each for each in ports["x"] if isinstance(each, Value)]
            for child in owner.children if owner.kind == "sequential" else ():
                values = self.call(
                    child, {p.name: [v] for p, v in zip(child.ports, values, strict=False)}
                )
            return values
        self._builder.origin = Origin(owner.address, owner.type)
        self.nodes[self._builder.origin] = owner
        return self._operate(owner, ports) if owner.is_operator else self._keep(owner, ports)

    def _run_block(self, instance: NodeInfo, given: Ports) -> list[Value]:
        inner = instance.members
        ends = [info.node.id for info in instance.children if info.kind == "output"]
        block, results = inner[ends[0]].block, dict[str, Sequence[Any]]()
        needed = block.upstream(*ends)
        for node in (node for node in block.body() if node.id in needed):
            info = inner[node.id]
            sources = sources_of(info) if info.is_operator else node.inputs
            ports = {
                port: [results[s.node][s.output] if isinstance(s, Link) else s for s in each]
                for port, each in sources.items()
                if port != CONTROL
            }
            results[node.id] = given[node.name] if info.kind == "input" else self.call(info, ports)
        return [results[id][0] for id in ends]

    def _weight(self, info: NodeInfo, slot: str) -> Value:
        name, parameter = self._held[f"{info.id}:{slot}"]
        if (original := parameter.value) not in self._stored:
            copy = constant(array := original.array)
            if info.slots[slot].trainable:
                copy = Weight(original.desc, lambda: array, parameter.requires_grad)
            self._stored[original], self.names[copy] = copy, name
        return self._stored[original]

    def _operate(self, info: NodeInfo, ports: Ports) -> list[Value]:
        def operand(source: Value | Fixed, slot: str) -> Value | Fixed:
            return self._weight(info, slot) if slot in info.slots else source

        ports = {
            port: [operand(source, slot_name(port, at)) for at, source in enumerate(sources)]
            for port, sources in ports.items()
        }
        if info.id in self._whole and info.type != CONST:
            return self._keep(info, _with_known_values(info, ports))
        assert isinstance(info.node_type, OperatorType) and info.resolved is not None
        operands = {
            port: [each.value if isinstance(each, Fixed) else each for each in sources]
            for port, sources in ports.items()
        }
        try:
            results = list(lower_operator(info.node_type, info.resolved, operands))
        except TraceError:  # What it does depends on the data.
            return self._keep(info, _with_known_values(info, ports))
        except CellcraftError as error:
            error.origin = self._builder.origin
            raise
        if "Dropout" in info.type and (ratio := _ratio_in_training(info, operands)):
            results[0] = Dropping(ratio)(results[0])
        return list(map(_settled, results))

    def _keep(self, info: NodeInfo, ports: Ports) -> list[Value]:
        descs, weights = info.outputs, {}
        if not info.is_operator:
            given = {
                port: tuple(each.desc if isinstance(each, Value) else each for each in sources)
                for port, sources in ports.items()
            }
            descs = tuple(leaves(probe(info.node_type, info.resolved or {}, given).result))
            weights = {slot: self._weight(info, slot) for slot in info.slots}
        wiring = {
            port: tuple(each if isinstance(each, Fixed) else Link("") for each in sources)
            for port, sources in ports.items()
        }
        inputs = tuple(
            each for sources in ports.values() for each in sources if isinstance(each, Value)
        )
        outputs = tuple(Value(desc or TensorDesc(())) for desc in descs)
        if info.is_operator:  # Others still read the sizes that it works out.
            outputs = tuple(
                assume(signal.known) if signal and is_symbolic(signal) and signal.known else value
                for signal, value in zip(info.signals, outputs, strict=True)
            )
        node = Node(Whole(info, wiring, weights), inputs, outputs, self._builder.origin)
        self._builder.graph.nodes.append(node)
        return list(outputs)


def is_symbolic(signal: object) -> bool:
    """Whether a tensor's values are known, and among them is a size that is chosen at run time."""
    return isinstance(signal, Signal) and bool(signal.known and symbols_in(signal.known.items))


def _settled(value: Value) -> Value:
    """A constant in place of whole numbers that are known, such as one size of a shape."""
    known = None if value.has_array else elements_of(value)
    return (
        constant(known.array)
        if known and known.array.dtype != object and known.dtype[0] == "i"
        else value
    )


def _with_known_values(info: NodeInfo, ports: Ports) -> Ports:
    """The ports of an operator that stays, with what inference has worked out written at them."""

    def written(source: Value | Fixed, signal: object) -> Value | Fixed:
        known = signal.known if isinstance(signal, Signal) else None
        return Fixed(Elements.of(known.array)) if known and not is_symbolic(signal) else source

    return {port: list(map(written, each, info.inputs[port])) for port, each in ports.items()}


def _ratio_in_training(info: NodeInfo, operands: Mapping[str, Sequence[Any]]) -> float:
    """The share that an operator drops in training, if it drops nothing otherwise."""
    assert isinstance(info.node_type, OperatorType) and info.resolved and info.probe
    token = training.set(True)
    try:
        with Builder() as builder:
            lower_operator(info.node_type, info.resolved, operands)
    finally:
        training.reset(token)
    ratios = [
        n.operator.attributes["ratio"] for n in builder.graph.nodes if n.operator.name == "Dropout"
    ]
    return float(f"{ratios[0]:.6g}") if ratios and "Dropout" not in info.probe.operators else 0.0
