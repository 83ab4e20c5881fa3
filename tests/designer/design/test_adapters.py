import runpy

import numpy as np
import onnx
import onnxruntime
import pytest

import cellcraft as cc
from cellcraft import nn, ops
from cellcraft.common.initializer import initializer
from tests import reference
from tests.designer import designs

TOKENS = np.random.default_rng(0).integers(3, size=(8, 6), dtype="int32")


def arrays(design):
    return {name: parameter.asnumpy().copy() for name, parameter in design.parameters.items()}


def output(design, x=TOKENS):
    return design.run(x)["output"]


def trained(design, x=TOKENS):
    model = cc.Model(design, nn.MSELoss(), nn.Adam(design.cell.trainable_params(), 0.02))
    y = np.random.default_rng(1).random(output(design, x).shape, "float32")
    losses = [model.train_step(x, y) for _ in range(10)]
    assert losses[-1] < losses[0]
    return design


def adapted(*nodes):
    design = designs.small("gpt")
    design.adapt(nodes or None, rank=2)
    return trained(design)


def test_only_the_adapters_learn_and_they_start_without_effect():
    design = designs.small("gpt")
    first, before = output(design), arrays(design)
    assert design.adapt(["*.query", "blocks.1.mlp"], rank=2) == [
        *("blocks.0.attention.query", "blocks.1.attention.query"),
        *("blocks.1.mlp.up", "blocks.1.mlp.down"),
    ]
    reference.assert_close(output(design), first, 1e-6)
    after = arrays(trained(design))
    assert all(np.array_equal(after[name], array) for name, array in before.items())
    assert len(after.keys() - before.keys()) == 8
    assert all(after[name].any() for name in after.keys() - before.keys())


def test_one_undo_takes_it_all_back():
    design = designs.small("llama")
    text, first = design.to_json(), output(design)
    design.adapt()
    learned = output(trained(design))
    design.undo()
    assert design.to_json() == text
    np.testing.assert_array_equal(output(design), first)
    assert len(design.cell.trainable_params()) == len(design.parameters)
    design.redo()
    np.testing.assert_array_equal(output(design), learned)


def test_a_reset_keeps_the_base_and_a_higher_rank_what_was_learned():
    base, design = output(designs.small("gpt")), adapted("*.up")
    learned = output(design)
    design.set("blocks.0.mlp.up", adapter_rank=5)
    reference.assert_close(output(design), learned, 1e-6)
    design.reset_weights()
    reference.assert_close(output(design), base, 1e-6)


def test_a_saved_design_goes_on_adapting(tmp_path):
    design = adapted()
    design.save(tmp_path / "net.design.json")
    opened = cc.Design.open(tmp_path / "net.design.json")
    np.testing.assert_array_equal(output(opened), output(design))
    assert all("adapter" in parameter.name for parameter in opened.cell.trainable_params())


def test_merging_keeps_the_outputs_even_on_a_tied_head():
    design = adapted("head", "*.value")
    want, before = output(design), arrays(design)
    design.merge_adapters()
    reference.assert_close(output(design), want, 1e-5)
    after = arrays(design)
    table = before["embedding.embedding_table"]
    product = before["head.adapter_up"] @ before["head.adapter_down"]
    reference.assert_close(after["head.weight"], table + product, 1e-6)
    np.testing.assert_array_equal(after["embedding.embedding_table"], table)
    assert not any("adapter" in name for name in after)
    design.undo()
    assert arrays(design).keys() == before.keys()


def test_exports_hold_merged_weights(tmp_path):
    design = adapted()
    text = design.to_json()
    design.export(tmp_path / "net.py")
    assert "adapter" not in (tmp_path / "net.py").read_text()
    net = runpy.run_path(str(tmp_path / "net.py"))["load"]()
    reference.assert_close(designs.outputs(net, [TOKENS])[0], output(design), 1e-5)
    design.export(tmp_path / "net.onnx")
    names = [each.name for each in onnx.load(tmp_path / "net.onnx").graph.initializer]
    assert not any("adapter" in name for name in names)
    (got,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"tokens": TOKENS})
    reference.assert_close(got, output(design), 1e-5)
    assert design.to_json() == text


class Product(nn.Cell):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = cc.Parameter(initializer("he_normal", (inputs, outputs)))
        self.bias = cc.Parameter(initializer("uniform", (outputs,)))

    def construct(self, x):
        y = x.flatten(0, 1) @ self.weight + self.bias
        return ops.reshape(y, (x.shape[0], x.shape[1], -1))


def test_a_block_that_only_multiplies_and_adds_becomes_a_dense_layer():
    x = np.random.default_rng(0).random((2, 3, 4), "float32")
    net = nn.SequentialCell(Product(4, 5), nn.Tanh(), Product(5, 2))
    design = cc.Design.from_cell(net, x)
    want = output(design, x)
    assert design.adapt(rank=1) == ["0", "2"]
    reference.assert_close(output(design, x), want, 1e-6)
    trained(design, x)


@pytest.mark.parametrize(
    ("nodes", "rank", "words"),
    [
        (["norm"], 2, r"none in norm \(LayerNorm\)"),
        (["*.nothing"], 2, r"none in \*\.nothing"),
        (["blokcs"], 2, "Did you mean 'blocks'"),
        ([], 2, "at least one"),
        (None, 0, "rank must be from 1"),
        (None, None, "rank must be"),
    ],
)
def test_a_refusal_changes_nothing(nodes, rank, words):
    design = designs.small("gpt")
    text = design.to_json()
    with pytest.raises(cc.CellcraftError, match=words):
        design.adapt(nodes, rank)
    assert design.to_json() == text
