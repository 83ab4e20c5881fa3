"""One forward and backward pass, with every node's numbers kept. It changes no weight."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cellcraft.design.editor import DesignEditor
from cellcraft.inside.anatomy import attentions
from cellcraft.inside.pictures import (
    HEAT,
    MOST_TILES,
    Histogram,
    Picture,
    coloured,
    largest,
    photo,
    planes,
    tiled,
)
from cellcraft.inside.rewritten import Rewritten
from cellcraft.inside.tables import Table
from cellcraft.model import Model
from cellcraft.model.design_network import DesignNetwork
from cellcraft_kernel.arguments import look_up
from cellcraft_kernel.compiler.decomposition import decomposed
from cellcraft_kernel.compiler.gradients import gradients
from cellcraft_kernel.errors import CellcraftError, InvalidValueError, LimitError, UnsupportedError
from cellcraft_kernel.graph import (
    Array,
    Builder,
    Graph,
    Node,
    Value,
    Weight,
    constant,
    format_shape,
)
from cellcraft_kernel.graph.randomness import seeded
from cellcraft_kernel.machine import free_memory
from cellcraft_kernel.operators.broadcasting import full_like
from cellcraft_kernel.runtime.recipe import PREDICT
from cellcraft_kernel.runtime.stepwise import RunStopped
from cellcraft_kernel.training.recipes import LOSS

Seed: TypeAlias = Callable[[Array], Array]
"""From the first output, the gradient that the backward pass starts with."""


def rms(values: Array | None) -> float:
    """The root of the mean square: a typical size."""
    if values is None or not values.size:
        return 0.0
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


@dataclass(eq=False, repr=False)
class NodeValues:
    """What went through one node. `gradient` is the loss's, for the node's output."""

    address: str
    type: str
    inputs: list[Array] = field(default_factory=list)
    outputs: list[Array] = field(default_factory=list)
    gradient: Array | None = None
    input_gradient: Array | None = None
    weights: dict[str, Array] = field(default_factory=dict)
    weight_gradients: dict[str, Array] = field(default_factory=dict)
    attention_weights: list[Array] = field(default_factory=list)
    """For each attention inside the node, N×heads×queries×keys."""
    rectified: Array | None = None
    """The output of a ReLU inside the node."""
    kernel_nodes: list[Node] = field(default_factory=list)

    @property
    def output(self) -> Array:
        return self.outputs[0]

    def feature_maps(self, sample: int = 0) -> Picture:
        """The output for one sample, with a tile for each channel."""
        return Picture.of(_row(self.output, sample), "Feature maps")

    def filters(self) -> Picture:
        """A tile for each filter of a convolution, in colour if it reads three channels."""
        if (weight := self._matrix) is None:
            raise InvalidValueError(f"{self} has no filters.")
        if weight.ndim == 4 and weight.shape[1] == 3:
            shares = 0.5 + weight[:MOST_TILES] / largest(weight) / 2
            return Picture(weight, tiled(np.stack(list(map(photo, shares)))), "Filters")
        return Picture.of(weight, "Filters" if weight.ndim > 2 else "Weights")

    @property
    def _matrix(self) -> Array | None:
        return next((weight for weight in self.weights.values() if weight.ndim > 1), None)

    def attention(self, sample: int = 0) -> Picture:
        """A tile for each head, with a row for each query and a column for each key."""
        if not self.attention_weights:
            raise InvalidValueError(f"{self} has no attention.")
        heads = _row(self.attention_weights[-1], sample)
        return Picture(heads, tiled(coloured(planes(heads) / largest(heads), HEAT)), "Attention")

    def histograms(self) -> dict[str, Histogram]:
        """Histograms of the activations, of each weight, and of the gradients of both."""
        arrays = {"activations": self.output, "gradients": self.gradient}
        for name, weight in self.weights.items():
            arrays |= {name: weight, f"{name} gradient": self.weight_gradients.get(name)}
        return {name: Histogram.of(a) for name, a in arrays.items() if a is not None}

    def __str__(self) -> str:
        return f"{self.address} ({self.type})" if self.address else self.type

    def __repr__(self) -> str:
        return f"<Values of {self}: {format_shape(self.output.shape)}>"


def _row(batch: Array, sample: int) -> Array:
    if batch.ndim and not 0 <= sample < len(batch):
        raise InvalidValueError(f"There is no sample {sample} among {len(batch)}.")
    return np.asarray(batch[sample]) if batch.ndim else batch


class Moment(NamedTuple):
    """One node's turn: what it took and what it gave. Going backward, those are gradients."""

    node: NodeValues
    backward: bool
    taken: Array | None
    given: Array | None


@dataclass(eq=False, repr=False)
class Pass:
    """`pass_["conv1"]` is a node's values. In a notebook it shows as a table of their sizes."""

    nodes: dict[str, NodeValues]
    inputs: list[Array]
    input_gradients: list[Array | None]
    outputs: dict[str, Array]
    loss: float | None

    def __getitem__(self, address: str) -> NodeValues:
        return look_up(self.nodes, address, "node that computes something and is named")

    def __iter__(self) -> Iterator[NodeValues]:
        return iter(self.nodes.values())

    def steps(self) -> list[Moment]:
        """The pass node by node: forward, and then backward."""
        return [
            *(Moment(node, False, next(iter(node.inputs), None), node.output) for node in self),
            *(
                Moment(node, True, node.gradient, node.input_gradient)
                for node in reversed(self.nodes.values())
                if node.gradient is not None
            ),
        ]

    def table(self) -> Table:
        rows = [
            (
                n.address,
                n.type,
                format_shape(n.output.shape),
                f"{rms(n.output):.3g}",
                f"{rms(n.gradient):.3g}",
            )
            for n in self
        ]
        return Table(("node", "type", "output", "activation (RMS)", "gradient (RMS)"), rows)

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    def __repr__(self) -> str:
        return repr(self.table())


@dataclass(eq=False, repr=False)
class GraphPass(Pass):
    """A Pass with the operators that ran, and every tensor between them."""

    graph: Graph
    values: dict[Value, Value]

    def array_of(self, value: Value) -> Array:
        return self.values.get(value, value).array


def as_model(network: Any, loss_fn: Any = None) -> Model:
    return network if isinstance(network, Model) and loss_fn is None else Model(network, loss_fn)


def model_like(model: Model, network: Any) -> Model:
    """A Model of another network, with this one's loss, device and knowledge of its inputs."""
    with seeded(0):  # Making a Model draws a seed, and looking must change no later draw.
        twin = Model(network, context=model.context)
    twin.session.inputs.take_over(model.session.inputs)
    twin.session.inputs.network = twin.session.network
    twin.state.loss, twin.state.loss_name = model.state.loss, model.state.loss_name
    twin.loop.metrics = copy.deepcopy(model.loop.metrics)
    return twin


def design_of(model: Model) -> DesignEditor | None:
    """The design that a model runs, whether or not a part of it is muted."""
    network = model.session.network
    while isinstance(network, Rewritten):
        network = network.inner
    return network.design if isinstance(network, DesignNetwork) else None


def look(network: Any, *batch: Any, loss_fn: Any = None, training: bool = False) -> Pass:
    """Run a batch through a Design, a Cell or a Model, and keep all that happens.

    With a loss, the Model's or `loss_fn`, the batch ends with the labels, and there are gradients.
    `training` chooses the mode of Dropout and BatchNorm.
    """
    model = as_model(network, loss_fn)
    return run_pass(model, batch, training, has_labels=model.state.has_loss)


def record(
    model: Model, batch: Sequence[Any], training: bool, has_labels: bool
) -> tuple[Graph, list[Array]]:
    step, arrays = model.session.prepare(model.stepper.evaluate if has_labels else PREDICT, batch)
    if not isinstance(step.source, Graph):
        raise UnsupportedError(
            f"Only a network that can be traced shows its inside: {model.eager_reason}"
        )
    graph = step.source
    if training:
        with Builder() as builder:
            inputs = [builder.input(name, value.desc) for name, value in graph.inputs.items()]
            graph = builder.graph
            graph.outputs = (
                model.stepper.evaluate.forward(inputs, True)[1]
                if has_labels
                else model.session.network.apply(inputs, True)
            )
    return decomposed(graph), arrays


class _Tape(list[Node]):
    """The operators that were applied. It can break the pass off after each one."""

    def __init__(self, should_stop: Callable[[], bool]) -> None:
        self._should_stop = should_stop

    def append(self, node: Node) -> None:
        if self._should_stop():
            raise RunStopped("The pass was stopped.")
        super().append(node)

    def builder(self) -> Builder:
        builder = Builder(execute=True)
        builder.graph.nodes = self
        return builder


def run_pass(
    model: Model,
    batch: Sequence[Any],
    training: bool,
    has_labels: bool,
    seed: Seed | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> GraphPass:
    seen = model.session.inputs.seen
    graph, arrays = record(model, batch, training, has_labels)
    model.session.inputs.seen = seen or model.session.inputs.seen
    _check_memory(graph)
    names = {weight: name for name, weight in reversed(model.state.weights().items())}
    values = dict(zip(graph.inputs.values(), map(constant, arrays), strict=True))
    values[graph.clock] = constant((model.state.position.seed, model.state.position.step), np.int64)
    values |= {weight: constant(weight.array) for weight in graph.used_weights()}
    with (tape := _Tape(should_stop)).builder():
        for node in graph.nodes:
            try:
                outputs = node.operator.all_outputs(*[values.get(v, v) for v in node.inputs])
            except CellcraftError as error:
                error.origin = node.origin
                raise
            values.update(zip(node.outputs, outputs, strict=True))
    start = values.get(first := next(iter(graph.outputs.values())), first)
    slopes: dict[Value, Array] = {}
    if has_labels or seed:
        with _Tape(should_stop).builder():
            slopes = _backward(graph, tape, values, start, seed)

    nodes = _by_origin(graph, values, slopes, names)
    results = {name: values.get(value, value).array for name, value in graph.outputs.items()}
    loss = results.pop(LOSS, None)
    input_gradients = [slopes.get(value) for value in graph.inputs.values()]
    total = None if loss is None else float(loss)
    return GraphPass(nodes, arrays, input_gradients, results, total, graph, values)


def _check_memory(graph: Graph) -> None:
    values = [value for node in graph.nodes for value in node.outputs]
    needed = 3 * sum(int(np.prod(value.sizes)) * value.dtype.itemsize for value in values)
    if needed > free_memory():
        raise LimitError(
            f"Keeping every tensor of this batch needs {needed / 1e9:.1f} GB. Take fewer samples."
        )


def _backward(
    graph: Graph, tape: list[Node], values: dict[Value, Value], start: Value, seed: Seed | None
) -> dict[Value, Array]:
    """The gradient for the inputs, the weights that learn, and whatever is computed from those."""
    learning = (weight for weight in graph.used_weights() if weight.trainable)
    wanted = graph.descendants([*graph.inputs.values(), *learning])
    sources = [value for value in wanted if value.dtype.kind == "f"]
    upstream = constant(seed(start.array), start.dtype) if seed else full_like(start, 1)
    try:
        found = gradients(tape, {start: upstream}, [values[value] for value in sources])
    except UnsupportedError:
        if seed:
            raise
        return {}
    return {value: slope.array for value, slope in zip(sources, found, strict=True)}


def _by_origin(
    graph: Graph, values: dict[Value, Value], slopes: dict[Value, Array], names: dict[Weight, str]
) -> dict[str, NodeValues]:
    nodes: dict[str, NodeValues] = {}
    for node in graph.nodes:
        if origin := node.origin:
            nodes.setdefault(origin.address, NodeValues(*origin)).kernel_nodes.append(node)
    users, results = graph.users(), set(graph.outputs.values())
    flowing = {*graph.inputs.values(), *graph.producers()}
    for own in nodes.values():
        inner = set(own.kernel_nodes)
        made = dict.fromkeys(value for node in own.kernel_nodes for value in node.outputs)
        read = dict.fromkeys(value for node in own.kernel_nodes for value in node.inputs)
        taken = [value for value in read if value in flowing and value not in made]
        given = [v for v in made if v in results or not inner.issuperset(users.get(v, ()))]
        given = given or [own.kernel_nodes[-1].output]
        own.inputs, own.outputs = ([_shown(values[v].array) for v in vs] for vs in (taken, given))
        own.gradient = slopes.get(given[0])
        own.input_gradient = slopes.get(taken[0]) if taken else None
        for weight in (value for value in read if isinstance(value, Weight) and value in names):
            own.weights[names[weight]] = _shown(values[weight].array)
            own.weight_gradients |= {names[weight]: slopes[weight]} if weight in slopes else {}
        for node in own.kernel_nodes:
            name, attributes = node.operator.name, node.operator.attributes
            if name == "Relu" or (
                name == "Clip" and attributes.get("min") == 0 and node.output in given
            ):
                own.rectified = values[node.output].array
    for softmax, _ in attentions(graph):
        if softmax.origin:
            nodes[softmax.origin.address].attention_weights.append(values[softmax.output].array)
    return nodes


def _shown(array: Array) -> Array:
    """Read-only, since it may be a weight's own memory."""
    view = array.view()
    view.flags.writeable = False
    return view
