"""Running one instance of a block, a node at a time. Under a recording Builder that lowers it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cellcraft.design.analysis.inference import Inference
from cellcraft.design.analysis.operator_nodes import sources_of
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.document.structure import OUTPUT, Block, Fixed, Mode, Source
from cellcraft.design.operators import registry
from cellcraft.design.operators.held import slot_name
from cellcraft.design.probe import leaves, lower_operator, port_arguments
from cellcraft.nn.cell import Cell
from cellcraft.ops.operands import value_of
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.graph import located, substitute

Results = Mapping[str, list[Any]]
"""The outputs of the nodes that have run, by their ids in the block."""


@dataclass(frozen=True, eq=False)
class Body:
    inference: Inference
    block: Block
    targets: Mapping[str, Any]
    """By id, for the inputs and then the nodes that the outputs need, each after its sources: the
    Cell that it calls, the member that it gives, or an operator's weights."""

    @property
    def steps(self) -> list[NodeInfo]:
        return [self.inference.by_id[id] for id in self.targets]

    def run(self, inputs: Mapping[str, Any], training: bool) -> tuple[Any, ...]:
        """The block's outputs, from its inputs by name."""
        results: dict[str, list[Any]] = {}
        for info in self.steps:
            is_input = info.kind == "input"
            results[info.node.id] = leaves(
                inputs[info.node.name] if is_input else self.step(info, results, training)
            )
        return tuple(results[node.id][0] for node in self.block.of_type(OUTPUT))

    def step(self, info: NodeInfo, results: Results, training: bool) -> Any:
        """Run one node that is not an input."""
        if info.is_operator:
            return self._operate(info, results, training)
        sizes = {
            name: results[link.node][link.output].shape[axis] // divisor
            for name, (link, axis, divisor) in info.sizes.items()
        }

        def read(source: Source) -> Any:
            if isinstance(source, Fixed):
                return substitute(source.value, sizes)
            return results[source.node][source.output]

        inputs = {port: list(map(read, sources)) for port, sources in info.node.inputs.items()}
        arguments = port_arguments(info.node_type, inputs)
        if info.kind in ("output", "list"):
            return arguments["x"]
        if info.kind == "function":
            training = training and not reads_frozen_statistics(info)
            for name, value in (info.resolved or {}).items():
                arguments[name] = training if isinstance(value, Mode) else substitute(value, sizes)
            with located(info.address, info.type):
                return info.node_type.target(**arguments)
        target, kind = self.targets[info.id], (info.reuses or info).kind
        if not isinstance(target, Cell):
            return target
        if kind == "block":
            return target(*(arguments[port.name] for port in info.ports))
        return target(arguments["x"]) if kind == "sequential" else target(**arguments)

    def _operate(self, info: NodeInfo, results: Results, training: bool) -> list[Tensor]:
        weights = self.targets[info.id]

        def read(source: Source, slot: str) -> Any:
            if isinstance(source, Fixed):
                return weights[slot].value if slot in weights else source.value
            return value_of(results[source.node][source.output])

        inputs = {
            port: [read(source, slot_name(port, at)) for at, source in enumerate(sources)]
            for port, sources in sources_of(info).items()
        }
        assert isinstance(info.node_type, registry.OperatorType) and info.resolved is not None
        token = registry.training.set(training and not info.frozen)
        try:
            with located(info.address, info.type):
                return list(map(Tensor.wrap, lower_operator(info.node_type, info.resolved, inputs)))
        finally:
            registry.training.reset(token)


def reads_frozen_statistics(info: NodeInfo) -> bool:
    """Whether a function in a frozen block is given Parameters, which it might update."""
    sources = (
        s.source for signals in info.inputs.values() for s in signals if isinstance(s, Signal)
    )
    return bool(info.parent and info.parent.frozen) and any(s.kind == "parameter" for s in sources)
