"""From a Cell to the kernel's Graph."""

from collections.abc import Iterator, Mapping
from typing import Any

from cellcraft.catalogue import observer
from cellcraft.nn.cell import Cell, in_mode
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import InvalidValueError, TraceError
from cellcraft_kernel.graph import Builder, Graph, TensorDesc, Value


def flatten_outputs(result: Any) -> Iterator[Tensor]:
    """The tensors in what a Cell returned, in order, through any tuples, lists and dicts."""
    if isinstance(result, Tensor):
        yield result
    elif isinstance(result, tuple | list | Mapping):
        for item in result.values() if isinstance(result, Mapping) else result:
            yield from flatten_outputs(item)
    elif result is not None:
        raise TraceError(f"A graph's outputs are tensors, but construct returned {result!r:.80}.")


def name_outputs(cell: Cell, result: Any) -> dict[str, Value]:
    """What the Cell returned, under its `output_names`, or as "output" or "output_0", …."""
    values = [tensor.value for tensor in flatten_outputs(result)]
    numbered = [f"output_{position}" for position in range(len(values))]
    names = getattr(cell, "output_names", None) or (["output"] if len(values) == 1 else numbered)
    if not values or not len(set(names)) == len(names) == len(values):
        raise InvalidValueError(
            f"{type(cell).__name__} must return at least one tensor, and one for each of its "
            f"output_names if it has any, but returned {len(values)}."
        )
    return dict(zip(names, values, strict=True))


def record(cell: Cell, descs: Mapping[str, TensorDesc], training: bool) -> Graph:
    """Call the Cell on tensors that have only these shapes, and return what it did as a Graph."""
    weights = {name: parameter.value for name, parameter in cell.parameters_and_names()}
    token = observer.set(None)
    try:
        with in_mode(training), Builder() as builder:
            inputs = [Tensor.wrap(builder.input(name, desc)) for name, desc in descs.items()]
            builder.graph.outputs = name_outputs(cell, cell(*inputs))
    finally:
        observer.reset(token)
    builder.graph.weights = weights
    return builder.graph
