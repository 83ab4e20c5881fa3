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


def test_the_trainer_finds_no_fault_with_adapters():
    design = designs.small("gpt")
    design.adapt(rank=2)
    data = cc.data.Dataset(TOKENS, (TOKENS + 1) % 3).with_fields(
        encoding=design.encoding._replace(task="next_token")
    )
    trainer = cc.Trainer(design, data, steps=20, learning_rate=0.01)
    trainer.step()
    assert trainer.diagnoses == []
    record = trainer.train()
    assert trainer.diagnoses == []
    assert record.training[-1][1] < record.training[0][1]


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


@pytest.mark.slow
def test_distilgpt2_is_adapted_and_its_code_writes_the_same_text(tmp_path):
    reference.require_torch()
    design = cc.Design.from_pretrained("distilbert/distilgpt2")
    ids = np.array([design.encoding.tokenizer.encode("The best pet is a small green cactus.")])
    before = design.run(ids)["logits"]
    assert len(design.adapt(["*.c_attn", "*.mlp.c_proj"], rank=4)) == 12
    reference.assert_close(design.run(ids)["logits"], before, 1e-5)
    weights = design.cell.trainable_params()
    assert sum(each.size for each in weights) == 6 * 4 * (768 + 2304 + 3072 + 768)
    model = cc.Model(design, nn.CrossEntropyLoss(axis=-1), nn.Adam(weights, 0.005))
    for _ in range(15):
        model.train_step(ids[:, :-1], ids[:, 1:])
    text = model.generate("The best pet", 7, 0)
    assert text == "The best pet is a small green cactus."
    design.export(tmp_path / "net.py", "torch", check=False)
    module = runpy.run_path(str(tmp_path / "net.py"))
    assert module["generate"](module["load"](), "The best pet", 7, 0) == text
