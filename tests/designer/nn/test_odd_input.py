"""Whatever is wired into a node and typed into its inspector, it works or says what is wrong."""

from contextlib import suppress
from random import Random

import numpy as np
import pytest

from cellcraft import nn
from cellcraft.catalogue import NODE_TYPES
from cellcraft.design.document.structure import Fixed
from cellcraft.nn.recording import flatten_outputs
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.graph import Builder, TensorDesc, substitute
from tests.designer import every_node

BATCH = {"N": 2}
SHAPES = [(), (0,), (4,), (2, 4), (4, 4), (0, 4), (2, 0), (2, 4, 4), (2, 4, 4, 4), (0, 4, 4, 4)]
DTYPES = ["float32", "float32", "float32", "float16", "int32", "uint8", "bool"]
SETTINGS = [None, True, False, -7, -1, 0, 1, 2, 4, 0.5, 10**30, "pad", "valid", "int8"]
SETTINGS += [(), (1,), (4,), (2, 2), (-1, 0), (0, 1, 0, 1), (-9, 0)]


@pytest.fixture(scope="module")
def sound_calls():
    """For each type, the attributes and the ports of a call that works."""
    return {
        node.type: (node.resolved, node.inputs)
        for design, *_ in every_node.cases(for_files=False).values()
        for node in design.nodes
        if node.resolved is not None and node.live
    }


def attempt(node_type, sound, oddness, random, builder):
    """Make the sound call, with each of its parts replaced by an odd one with this chance."""

    def is_odd():
        return random.random() < oddness

    def operand(lead=None):
        if isinstance(lead, Fixed) and not is_odd():
            return lead.value
        desc = getattr(lead, "desc", None)
        shape = random.choice(SHAPES) if not desc or is_odd() else substitute(desc.shape, BATCH)
        dtype = random.choice(DTYPES) if not desc or is_odd() else desc.dtype
        if builder is None:
            return Tensor(np.ones(shape, dtype))
        named = [random.choice([size, size, "N"]) for size in shape]
        return Tensor.wrap(builder.input(f"x{len(builder.graph.inputs)}", TensorDesc(named, dtype)))

    written, leads = sound
    attributes = {name: substitute(value, BATCH) for name, value in written.items()}
    if node_type.attributes and is_odd():
        attributes[random.choice(list(node_type.attributes))] = random.choice(SETTINGS)
    ports = {}
    for port in node_type.ports:
        if port.name in leads or (is_odd() and random.random() < 1 / 3):
            operands = list(map(operand, leads.get(port.name, [None] * (1 + port.many))))
            ports[port.name] = operands if port.many else operands[0]
    if not node_type.is_layer:
        return node_type.target(**ports, **attributes)
    layer = node_type.target(**attributes)
    assert isinstance(layer, nn.Cell)
    return layer.set_train(random.choice([False, True]))(**ports)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("node_type", NODE_TYPES.values(), ids=NODE_TYPES)
def test_a_node_gives_the_shape_it_promised_or_a_cellcraft_error(node_type, sound_calls):
    random, sound, checked = Random(0), sound_calls[node_type.name], 0
    for oddness in [0.1, 0.4, 1] * 50:
        with suppress(CellcraftError):
            for output in flatten_outputs(attempt(node_type, sound, oddness, random, None)):
                assert output.asnumpy().shape == output.shape
            checked += 1
        with suppress(CellcraftError), Builder() as builder:
            attempt(node_type, sound, oddness, random, builder)
    assert checked >= 10
