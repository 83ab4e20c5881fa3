import random

import numpy as np
import pytest

import cellcraft as cc
from tests.designer import designs, random_edits

STARTS = [
    cc.Design,
    lambda: designs.small("resnet8"),
    lambda: designs.small("lenet5"),
    lambda: designs.small("unet"),
    lambda: cc.Design.from_cell(
        cc.nn.SequentialCell(cc.nn.Conv2d(1, 2, 3), cc.nn.ReLU()), np.ones((1, 1, 4, 4))
    ),
]


def saved(design, folder):
    design.save(folder / "net.design.json", overwrite=True)
    return [(folder / f"net.design.{suffix}").read_bytes() for suffix in ("json", "safetensors")]


@pytest.mark.parametrize("seed", range(20))
def test_any_edits_can_be_read_saved_and_undone(seed, tmp_path):
    chooser = random.Random(seed)
    design = STARTS[seed % len(STARTS)]()
    original = saved(design, tmp_path)
    for _ in range(40):
        if not random_edits.edit(design, chooser):
            continue
        assert cc.Design.from_json(design.to_json()).to_json() == design.to_json()
        assert len({node.address for node in design.nodes}) == len(design.nodes)
        assert design.tree().endswith(">")
        assert len(design.summary().rows) <= len(design.nodes)
        assert {wire.target.id for wire in design.wires} <= {node.id for node in design.nodes}
    assert design.picture("dot").startswith(b"digraph")

    edited = saved(design, tmp_path)
    reopened = cc.Design.open(tmp_path / "net.design.json")
    assert reopened.tree() == design.tree()
    assert saved(reopened, tmp_path) == edited
    weights = design.parameters
    while design.undo():
        pass
    assert saved(design, tmp_path) == original
    while design.redo():
        pass
    assert saved(design, tmp_path)[0] == edited[0]
    assert list(map(id, design.parameters.values())) == list(map(id, weights.values()))
