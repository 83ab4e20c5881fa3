"""From a Cell to the kernel's Graph."""

from collections.abc import Iterator, Mapping
from typing import Any

from cellcraft.catalogue import observer
from cellcraft.nn.cell import Cell, in_mode
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import InvalidValueError, TraceError
from cellcraft_kernel.graph import Builder, Graph, TensorDesc


def flatten_outputs(result: Any) -> Iterator[Tensor]:
    """The tensors in what a Cell returned, in order, through any tuples, lists and dicts."""
    if isinstance(result, Tensor):
        yield result
    elif isinstance(result, tuple | list | Mapping):
        for item in result.values() if isinstance(result, Mapping) else result:
            yield from flatten_outputs(item)
    elif result is not None:
        raise TraceError(f"A graph's outputs are tensors, but construct returned {result!r:.80}.")


def record(cell: Cell, descs: Mapping[str, TensorDesc], training: bool) -> Graph:
    """Call the Cell on tensors that have only these shapes, and return what it did as a Graph."""
    weights = {name: parameter.value for name, parameter in cell.parameters_and_names()}
    token = observer.set(None)
    try:
        with in_mode(training), Builder() as builder:
            inputs = [Tensor.wrap(builder.input(name, desc)) for name, desc in descs.items()]
            outputs = list(flatten_outputs(cell(*inputs)))
    finally:
        observer.reset(token)

    numbered = [f"output_{position}" for position in range(len(outputs))]
    names = getattr(cell, "output_names", None) or (["output"] if len(outputs) == 1 else numbered)
    if not outputs or len(set(names)) != len(outputs):
        raise InvalidValueError(
            f"{type(cell).__name__} returned {len(outputs)} tensors. It must return at least one, "
            "and one for each of its output_names if it has any."
        )
    graph = builder.graph
    graph.outputs = {name: tensor.value for name, tensor in zip(names, outputs, strict=True)}
    graph.weights = weights
    return graph
