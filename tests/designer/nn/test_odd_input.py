"""Whatever is wired into a node and typed into its inspector, it works or says what is wrong."""

import random
from contextlib import suppress
from dataclasses import MISSING

import numpy as np
import pytest

from cellcraft import nn
from cellcraft.catalogue import NODE_TYPES
from cellcraft.nn.recording import flatten_outputs
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.graph import Builder, TensorDesc

SHAPES = [(), (0,), (4,), (2, 4), (4, 4), (0, 4), (2, 0), (2, 4, 4), (2, 4, 4, 4), (0, 4, 4, 4)]
DTYPES = ["float32", "float32", "float32", "float16", "int32", "uint8", "bool"]
SETTINGS = [None, True, False, -7, -1, 0, 1, 2, 4, 0.5, 10**30, "pad", "valid", "int8"]
SETTINGS += [(), (1,), (4,), (2, 2), (-1, 0), (0, 1, 0, 1), (-9, 0)]


def attempt(node_type, choose, builder):
    def tensor():
        shape, dtype = choose(SHAPES), choose(DTYPES)
        if builder is None:
            return Tensor(np.ones(shape, dtype))
        named = [choose([size, size, "N"]) for size in shape]
        return Tensor.wrap(builder.input(f"x{len(builder.graph.inputs)}", TensorDesc(named, dtype)))

    attributes = {
        name: 4 if each.palette is MISSING else each.palette
        for name, each in node_type.attributes.items()
        if each.default is MISSING or each.palette is not MISSING
    }
    if node_type.attributes:
        attributes[choose(list(node_type.attributes))] = choose(SETTINGS)
    ports = {
        port.name: [tensor(), tensor()] if port.many else tensor()
        for port in node_type.ports
        if not port.optional or choose([False, False, True])
    }
    if not node_type.is_layer:
        return node_type.target(**ports, **attributes)
    layer = node_type.target(**attributes)
    assert isinstance(layer, nn.Cell)
    return layer.set_train(choose([False, True]))(**ports)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("node_type", NODE_TYPES.values(), ids=NODE_TYPES)
def test_a_node_gives_the_shape_it_promised_or_a_cellcraft_error(node_type):
    choose = random.Random(0).choice
    for _ in range(150):
        with suppress(CellcraftError):
            for output in flatten_outputs(attempt(node_type, choose, None)):
                assert output.asnumpy().shape == output.shape
        with suppress(CellcraftError), Builder() as builder:
            attempt(node_type, choose, builder)
