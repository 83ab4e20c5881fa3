"""Running a design in NumPy on seeded inputs, node by node, to set it beside something else."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cellcraft.design.editor import DesignEditor
from cellcraft.nn.cell import in_mode
from cellcraft.nn.recording import flatten_outputs, record
from cellcraft.ops.tensor import Tensor, to_array
from cellcraft_kernel.errors import CellcraftError, InvalidValueError, TraceError
from cellcraft_kernel.graph import (
    Array,
    Builder,
    Graph,
    Node,
    Origin,
    TensorDesc,
    Value,
    constant,
    replay,
    substitute,
)
from cellcraft_kernel.graph.dims import symbols_in
from cellcraft_kernel.operators.attention import Attending
from cellcraft_kernel.runtime.context import Context

BATCH_SIZES = (1, 3)
OTHER_SIZES = (32, 224, 8, 2)
"""What a symbolic size that is not on the first axis is: the first of these that will do."""
RANDOM_TYPES = ("onnx.Random", "onnx.Bernoulli", "onnx.Multinomial", "onnx.Dropout")
ROUNDING = ("Round", "Quantize")
Pinned = Mapping[Value, Array]
"""The values that weights had at one moment, for a run while training goes on changing them."""


@dataclass(frozen=True)
class Trial:
    inputs: dict[str, Array]
    outputs: dict[str, Array]
    steps: list[tuple[Origin, Array]]
    """What each node handed on to others, in order."""
    everything: list[Array]
    rounds: bool
    """Whether it quantizes or has float16, where the least difference can become a whole step."""
    is_random: bool
    graph: Graph | None
    """From the inputs to the outputs, if there is one: an eager or a prepared run has none."""


def run(design: DesignEditor, inputs: Mapping[str, Array], pinned: Pinned | None = None) -> Trial:
    cell, values = design.cell, [constant(array) for array in inputs.values()]
    graph: Graph | None
    try:
        graph = record(cell, {n: v.desc for n, v in zip(inputs, values, strict=True)}, False)
        graph.updates = {}
        _pin(graph, pinned or {})
        with Builder(execute=True) as tape:
            results = list(replay(graph, values).values())
        is_random = any(graph.clock in node.inputs for node in graph.nodes)
    except TraceError:
        graph = None
        with in_mode(False), Builder(execute=True) as tape:
            results = [each.value for each in flatten_outputs(cell(*map(Tensor.wrap, values)))]
        is_random = any(map(_draws, tape.graph.nodes))
    nodes, users = tape.graph.nodes, tape.graph.users()

    def is_handed_on(value: Value, origin: Origin) -> bool:
        return value in results or any(user.origin != origin for user in users.get(value, ()))

    return Trial(
        dict(inputs),
        {name: value.array for name, value in zip(design.outputs, results, strict=True)},
        [
            (node.origin, value.array)
            for node in nodes
            for value in node.outputs
            if node.origin and is_handed_on(value, node.origin)
        ],
        [value.array for node in nodes for value in node.outputs],
        any(node.operator.name in ROUNDING or node.output.dtype == np.float16 for node in nodes),
        is_random,
        graph,
    )


def _pin(graph: Graph, pinned: Pinned) -> None:
    constants = {weight: constant(array) for weight, array in pinned.items()}
    graph.nodes = [
        replace(node, inputs=tuple(constants.get(value, value) for value in node.inputs))
        for node in graph.nodes
    ]
    graph.outputs = {name: constants.get(value, value) for name, value in graph.outputs.items()}


def _draws(node: Node) -> bool:
    """Whether a node draws random numbers. In an eager run, none reads the graph's clock."""
    if node.operator.name == "Custom":
        return node.origin is not None and node.origin.type.startswith(RANDOM_TYPES)
    if isinstance(node.operator, Attending):
        return node.operator.ratio > 0
    return node.operator.name in ("Dropout", "Noise")


def trials(
    design: DesignEditor, given: Mapping[str, Any] | None = None, pinned: Pinned | None = None
) -> list[Trial]:
    """Runs on the `given` inputs, or on seeded ones at each of the batch sizes that it can take."""
    design.require_runnable()
    descs = design.inputs
    if given is not None:
        if not isinstance(given, Mapping) or given.keys() != descs.keys():
            raise InvalidValueError(f"inputs must be a dict of an array for each of {list(descs)}.")
        inputs = {name: to_array(given[name]).astype(desc.dtype) for name, desc in descs.items()}
        return [run(design, inputs, pinned)]
    errors = []
    for size in OTHER_SIZES:
        try:
            return [run(design, inputs, pinned) for inputs in _seeded(descs, size)]
        except CellcraftError as error:
            errors.append(error)
    raise errors[0]


def _seeded(descs: Mapping[str, TensorDesc], other_size: int) -> Iterator[dict[str, Array]]:
    random = np.random.default_rng(0)
    shapes = tuple(desc.shape for desc in descs.values())
    leading = symbols_in(tuple(shape[:1] for shape in shapes))
    for batch in BATCH_SIZES if leading else BATCH_SIZES[:1]:
        sizes = dict.fromkeys(symbols_in(shapes), other_size) | dict.fromkeys(leading, batch)
        inputs = {}
        for name, desc in descs.items():
            shape = substitute(desc.shape, sizes)
            TensorDesc(shape, np.float64).check_size()
            is_float = desc.dtype.kind == "f"
            drawn = random.standard_normal(shape) if is_float else random.integers(2, size=shape)
            inputs[name] = np.asarray(drawn, desc.dtype)
        yield inputs


def difference(got: Array, want: Array) -> float:
    finite = np.isfinite(want)
    if got.shape != want.shape or not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return np.inf
    gaps = np.abs(got[finite].astype(np.float64) - want[finite].astype(np.float64))
    return float(np.nan_to_num(gaps, nan=np.inf).max(initial=0))


def allowance(want: Array, rounds: bool) -> float:
    """How large a difference may be that comes only of rounding."""
    precision = 5e-2 if rounds else 1e-3
    if want.dtype.kind != "f" and not rounds:
        return 0
    return precision * float(np.abs(want[np.isfinite(want)].astype(np.float64)).max(initial=1))


def own_spread(trial: Trial, output: str) -> float:
    """How far the CPU device, which adds in another order, is from this output of the trial."""
    if trial.graph is None:
        return 0
    results = Context("CPU").compile(trial.graph).run(list(trial.inputs.values()))
    return difference(results[list(trial.outputs).index(output)], trial.outputs[output])


def first_without_equal(trial: Trial, tensors: Iterable[Array], rounds: bool) -> Origin | None:
    """The first node whose result is nowhere among another run's tensors, whatever their names.

    A tensor answers for one result only. Otherwise a node that changes little, as Tanh does near
    zero, would find its own input.
    """
    found: dict[tuple[int, ...], list[Array]] = {}
    by_shape: dict[tuple[int, ...], list[Array]] = {}
    for tensor in tensors:
        by_shape.setdefault(tensor.shape, []).append(tensor)
    for origin, want in trial.steps:
        allowed, candidates = allowance(want, rounds), by_shape.get(want.shape, [])
        # Wider integers are mostly shapes, which each format works out in its own way.
        is_data = want.dtype.kind == "f" or want.dtype in (np.int8, np.uint8)
        earlier = found.setdefault(want.shape, [])
        if not is_data or any(difference(each, want) == 0 for each in earlier):
            continue
        near = (i for i, each in enumerate(candidates) if difference(each, want) <= allowed)
        if (index := next(near, None)) is None:
            return origin
        del candidates[index]
        earlier.append(want)
    return None
