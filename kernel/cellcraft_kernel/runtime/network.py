"""What a session runs: anything that applies operators to inputs, in one of two modes."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_kernel.graph import (
    Builder,
    Graph,
    TensorDesc,
    Value,
    Weight,
    bind_sizes,
    current_builder,
    replay,
    symbol,
)
from cellcraft_kernel.operators.logic import cast


class Network(ABC):
    class_axis: int | None = None
    """Of a loss that says so: the axis on which it takes a score for each class."""

    @abstractmethod
    def apply(self, inputs: Sequence[Value], training: bool) -> dict[str, Value]:
        """Apply the network under the current builder, and return its outputs by name."""

    @abstractmethod
    def weights(self) -> dict[str, Weight]: ...

    @abstractmethod
    def input_names(self, count: int) -> list[str]:
        """Names for this many inputs, or an error if the network takes another number."""

    def input_descs(self) -> dict[str, TensorDesc] | None:
        """The inputs that it declares, if it does."""
        return None

    def fixed_weights(self) -> Collection[Weight]:
        """The weights that must not learn here, although they are trainable elsewhere."""
        return ()

    def encoding(self) -> Encoding | None:
        """What its inputs and outputs mean, if it keeps that itself, as a design does."""
        return None

    def note_encoding(self, encoding: Encoding) -> bool:
        """Told what it is about to learn from. Returns whether it keeps that itself."""
        return False

    def note_loss(self, loss: "Network | None", output: str | None, updater: Any) -> None:
        """Told what it is about to learn by: a loss or else one of its outputs, and an Updater."""
        return

    def revision(self) -> Hashable:
        """Changes when `apply` would record something else. It is read at every step."""
        return None

    def record(self, descs: Sequence[TensorDesc], training: bool) -> Graph:
        with Builder() as builder:
            inputs = list(map(builder.input, self.input_names(len(descs)), descs))
            builder.graph.outputs = self.apply(inputs, training)
        return builder.graph

    def record_flexibly(self, descs: Sequence[TensorDesc], training: bool) -> Graph:
        """Record it with a symbol in place of each input size that it does not depend on."""

        def outline(graph: Graph) -> object:
            origins = list(dict.fromkeys(node.origin for node in graph.nodes))
            return origins, list(graph.outputs), graph.used_weights()

        best, current = self.record(descs, training), list(descs)
        expected = outline(best)
        sizes = {(axis, n): None for d in descs for axis, n in enumerate(d.shape) if type(n) is int}
        taken = {str(size) for desc in descs for size in desc.shape}
        for index, place in enumerate(sizes):
            name = "N" if place[0] == 0 and "N" not in taken else f"D{place[0]}"
            name = f"{name}_{index}" if name in taken else name
            trial = [
                TensorDesc(
                    [symbol(name) if p == place else p[1] for p in enumerate(d.shape)], d.dtype
                )
                for d in current
            ]
            try:
                graph = self.record(trial, training)
            except Exception:  # Users' code fails on a symbolic size in ways of its own.
                continue
            if outline(graph) == expected:
                best, current = graph, trial
                taken.add(name)
        return best


class GraphNetwork(Network):
    """Graphs on shared weights. A call takes the first one of its mode that accepts the inputs.

    There are several where a loss can take labels in several forms.
    """

    def __init__(
        self,
        evaluating: Sequence[Graph],
        training: Sequence[Graph] = (),
        weights: Mapping[str, Weight] | None = None,
        fixed: Collection[Weight] = (),
        class_axis: int | None = None,
    ) -> None:
        self._fixed, self.class_axis = set(fixed), class_axis
        self.graphs = {False: list(evaluating), True: list(training or evaluating)}
        self._weights = dict(evaluating[0].weights if weights is None else weights)

    def apply(self, inputs: Sequence[Value], training: bool) -> dict[str, Value]:
        failures = []
        for graph in self.graphs[training]:
            fitted = list(inputs)
            for index, (given, wanted) in enumerate(
                zip(inputs, graph.inputs.values(), strict=False)
            ):
                if given.dtype.kind in "iu" and wanted.dtype.kind in "iu":
                    fitted[index] = cast(given, wanted.dtype)
            try:
                bind_sizes(graph, [value.desc for value in fitted])
            except CellcraftError as error:
                failures.append(error)
            else:
                return replay(graph, fitted)
        raise failures[0]

    def weights(self) -> dict[str, Weight]:
        return dict(self._weights)

    def fixed_weights(self) -> Collection[Weight]:
        return self._fixed

    def input_names(self, count: int) -> list[str]:
        return check_input_count(list(self.graphs[False][0].inputs), count)

    def input_descs(self) -> dict[str, TensorDesc]:
        return {name: value.desc for name, value in self.graphs[False][0].inputs.items()}


class TransferNetwork(Network):
    """A head on a backbone that stays in eval mode, and that no gradient is taken through."""

    def __init__(self, backbone: Network, head: Network) -> None:
        self.backbone, self.head = backbone, head

    def apply(self, inputs: Sequence[Value], training: bool) -> dict[str, Value]:
        features = _apply_as("backbone", self.backbone, inputs, False)
        self.head.input_names(len(features))
        return _apply_as("head", self.head, list(features.values()), training)

    def weights(self) -> dict[str, Weight]:
        parts = {"backbone": self.backbone, "head": self.head}
        return {f"{part}.{k}": w for part, net in parts.items() for k, w in net.weights().items()}

    def input_names(self, count: int) -> list[str]:
        return self.backbone.input_names(count)

    def input_descs(self) -> dict[str, TensorDesc] | None:
        return self.backbone.input_descs()

    def fixed_weights(self) -> Collection[Weight]:
        return {*self.backbone.weights().values(), *self.head.fixed_weights()}

    def revision(self) -> Hashable:
        return self.backbone.revision(), self.head.revision()


def check_input_count(names: list[str], count: int) -> list[str]:
    if count != len(names):
        raise InvalidValueError(
            f"The network takes {len(names)} input(s) ({', '.join(names)}), but got {count}."
        )
    return names


def _apply_as(
    part: str, network: Network, inputs: Sequence[Value], training: bool
) -> dict[str, Value]:
    """Apply a network, and put `part` before the addresses of its nodes."""
    builder = current_builder()
    nodes = builder.graph.nodes if builder else []
    start = len(nodes)
    if builder:
        builder.forget_visits()  # An address in one part is no second visit to that in the other.
    outputs = network.apply(inputs, training)
    for index, node in enumerate(nodes[start:], start):
        if node.origin:
            address = f"{part}.{node.origin.address}".rstrip(".")
            nodes[index] = replace(node, origin=node.origin._replace(address=address))
    return outputs
