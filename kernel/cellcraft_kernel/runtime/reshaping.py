"""Giving some of a network's weights new shapes."""

from collections.abc import Mapping

import numpy as np

from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import Array, Graph, Node, TensorDesc, Weight, format_shape, specialise
from cellcraft_kernel.runtime.network import GraphNetwork, Network


def resized_array(array: Array, desc: TensorDesc) -> Array:
    """The array cut, or extended with zeros, along each axis."""
    desc.check_size()
    if desc.rank != array.ndim:
        raise ShapeError(
            f"A weight of {format_shape(array.shape)} cannot keep its values as "
            f"{format_shape(desc.shape)}."
        )
    resized = np.zeros(desc.sizes, array.dtype)
    overlap = tuple(slice(min(pair)) for pair in zip(array.shape, desc.sizes, strict=True))
    resized[overlap] = array[overlap]
    return resized


def with_weights(
    network: Network, inputs: Mapping[str, TensorDesc], arrays: Mapping[Weight, Array]
) -> tuple[Network, dict[Weight, Weight]]:
    """The network as graphs on new weights of the arrays' shapes, and which replaced which."""
    new = {
        old: Weight(TensorDesc(array.shape, old.dtype), array.astype(old.dtype).copy, old.trainable)
        for old, array in arrays.items()
    }

    def rebuilt(training: bool) -> Graph:
        graph = network.record_flexibly(list(inputs.values()), training)
        graph.nodes = [
            Node(n.operator, tuple(new.get(v, v) for v in n.inputs), n.outputs, n.origin)  # type: ignore[call-overload]
            for n in graph.nodes
        ]
        graph.updates = {new.get(weight, weight): v for weight, v in graph.updates.items()}
        # Replaying runs every shape rule again, which refuses weights that do not fit together.
        return specialise(graph, [value.desc for value in graph.inputs.values()])

    weights = {name: new.get(weight, weight) for name, weight in network.weights().items()}
    fixed = [new.get(weight, weight) for weight in network.fixed_weights()]
    return GraphNetwork([rebuilt(False)], [rebuilt(True)], weights, fixed), new
