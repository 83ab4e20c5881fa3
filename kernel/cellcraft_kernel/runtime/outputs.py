"""A network's outputs by name: their latest values, and the memory that is bound to them."""

from cellcraft_kernel.arguments import look_up
from cellcraft_kernel.errors import TraceError
from cellcraft_kernel.graph import Array, TensorDesc
from cellcraft_kernel.runtime.compiled_steps import CompiledStep
from cellcraft_kernel.runtime.inputs import Inputs
from cellcraft_kernel.runtime.ports import Port


class Outputs:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self.bound: dict[str, Array] = {}
        self.last: tuple[CompiledStep, list[Array]] | None = None
        """The step that ran last, and what it gave."""

    def values(self) -> dict[str, Array]:
        """What the last step gave, by name."""
        step, arrays = self.last or (None, [])
        return dict(zip(step.output_names, arrays, strict=True)) if step else {}

    def ports(self) -> list[Port]:
        return [port for port, _ in self._ports_and_nodes()]

    def port(self, name: str) -> Port:
        return look_up({port.name: port for port in self.ports()}, name, "output")

    def ports_of_node(self, address: str) -> list[Port]:
        nodes: dict[str, list[Port]] = {}
        for port, source in self._ports_and_nodes():
            nodes.setdefault(source, []).append(port)
        return look_up(nodes, address, "node that gives an output and is named")

    def _ports_and_nodes(self) -> list[tuple[Port, str]]:
        arrays = self.values()
        try:
            graph = self._inputs.network.record(list(self._inputs.descs().values()), False)
        except TraceError:
            if not arrays:
                raise
            descs = {name: TensorDesc(a.shape, a.dtype) for name, a in arrays.items() if name}
            return [(Port(name, desc, arrays), name) for name, desc in descs.items()]
        origins = {value: node.origin for value, node in graph.producers().items()}
        return [
            (
                Port(name, value.desc, arrays),
                origin.address if (origin := origins.get(value)) else name,
            )
            for name, value in graph.outputs.items()
        ]
