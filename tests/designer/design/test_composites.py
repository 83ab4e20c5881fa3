"""Looking into layers, turning them into blocks, and swapping types."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn, ops
from cellcraft.catalogue import NODE_TYPES
from cellcraft.catalogue.kinds import Integer
from cellcraft.design.edits.composites import is_composite
from cellcraft.nn.layer import Layer, attribute, size_of_axis
from tests.designer import designs, every_node, hand_written
from tests.designer.designs import chain


def results(design):
    return designs.outputs(design.cell, designs.examples(design))


def assert_opens_unchanged(design, node):
    designs.randomise(design)
    before, parameters = results(design), design.parameters
    design.to_block(node)
    assert design.node(node).kind == "block" and designs.errors(design) == []
    assert design.parameters.keys() == parameters.keys()
    assert all(design.parameters[name] is parameters[name] for name in parameters)
    designs.assert_same_outputs(results(design), before)


def test_a_transformer_layer_opens_down_to_its_attention(tmp_path):
    design = designs.small("transformer_encoder")
    for node in ("layers.0", "layers.1", "layers.1.self_attn"):
        assert_opens_unchanged(design, node)
    assert design.node("layers.0").type == design.node("layers.1").type
    design.save(tmp_path / "net.design.json")
    reopened = cc.Design.open(tmp_path / "net.design.json")
    designs.assert_same_outputs(results(reopened), results(design))
    assert "class MyMultiheadAttention(nn.Module)" in design.to_code("torch")
    design.export(tmp_path / "net.onnx")

    design.set("layers.0.dense1", out_channels=7)
    assert design.problems == []
    assert design.parameters["layers.0.dense2.weight"].shape == (64, 7)


def test_opening_is_one_step_of_undo_and_keeps_dropout_to_training():
    design = designs.small("transformer_encoder")
    text, parameters = design.to_json(), design.parameters
    design.to_block("layers.0", "Encoder")
    design.to_block("layers.0.self_attn")
    assert "self.training" in design.to_code()
    design.undo(), design.undo()
    assert design.to_json() == text
    assert all(design.parameters[name] is parameters[name] for name in parameters)


def test_looking_inside_changes_nothing_and_shows_the_same_weights():
    design = designs.small("transformer_encoder")
    inside = design.look_inside("layers.1")
    assert not design.can_undo and inside.name == "TransformerEncoderLayer"
    assert inside.parameters["dense1.weight"] is design.parameters["layers.1.dense1.weight"]
    (x,) = designs.examples(inside)
    want = design.cell.layers[1](cc.Tensor(x)).asnumpy()
    designs.assert_same_outputs(results(inside), [want])
    assert list(inside.look_inside("self_attn").inputs) == ["query", "key", "value"]


def test_frozen_and_shared_weights_stay_so():
    design = designs.small("transformer_encoder")
    design.share("layers.1", "layers.0")
    design.freeze("layers.0")
    for node in ("layers.0", "layers.1"):
        assert_opens_unchanged(design, node)
    learning = {name for name, each in design.parameters.items() if each.requires_grad}
    assert not any(name.startswith("layers") for name in learning)


def test_a_layer_in_a_repeated_block_opens_in_all_instances_that_are_alike():
    design = chain("TransformerEncoderLayer", "Tanh", shape=("N", 6, 4))
    design.repeat(design.group(["transformer_encoder_layer", "tanh"], "Unit"), 2)
    assert_opens_unchanged(design, "blocks.0.transformer_encoder_layer")
    assert design.node("blocks.1.transformer_encoder_layer").kind == "block"

    design.undo()
    design.add("Dense", after="blocks.0", out_channels=8)
    assert_opens_unchanged(design, "blocks.0.transformer_encoder_layer")
    assert design.node("blocks.2.transformer_encoder_layer").kind == "layer"


def test_a_layer_that_is_called_twice_or_is_the_whole_network_opens():
    design = chain(("TransformerEncoderLayer", {"name": "layer"}), shape=("N", 6, 4))
    design.call_again("layer")
    assert_opens_unchanged(design, "layer")
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    whole = cc.Design.from_cell(layer, np.ones((2, 3, 4), np.float32))
    assert_opens_unchanged(whole, next(node.id for node in whole.nodes if node.kind == "layer"))


def test_an_opened_layers_weights_start_as_the_layers_did():
    design = designs.small("transformer_encoder")
    design.to_block("layers.0")
    design.to_block("layers.0.self_attn")
    design.reset_weights()
    for name in ("in_proj_weight", "in_proj_bias"):
        opened, closed = (design.parameters[f"layers.{i}.self_attn.{name}"] for i in (0, 1))
        assert opened.asnumpy().std() == pytest.approx(closed.asnumpy().std(), rel=0.05)


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("inputs", [1, 2])
def test_an_opened_attention_takes_sequences_of_another_length(batch_first, inputs):
    class Attending(nn.Cell):
        def __init__(self):
            super().__init__()
            self.attention = nn.MultiheadAttention(4, 2, batch_first=batch_first)

        def construct(self, x):
            hidden = x[..., 0] * 2 if batch_first else x[..., 0].T * 2
            memory = x if inputs == 1 else x + 1
            return self.attention(x, memory, memory, key_padding_mask=hidden)[0]

    def shape(batch, length):
        return (batch, length, 4) if batch_first else (length, batch, 4)

    net = Attending()
    design = cc.Design.from_cell(net, cc.TensorDesc(shape("N", 5)))
    design.to_block("attention")
    design.set("x", shape=shape("N", 7))
    (x,) = designs.examples(design)
    designs.assert_same_outputs(results(design), designs.outputs(net, [x]))


def test_a_users_own_layer_opens(monkeypatch):
    monkeypatch.setitem(NODE_TYPES, "Gate", None)  # So that the palette forgets it afterwards.
    del NODE_TYPES["Gate"]

    class Gate(Layer, family="activation"):
        """Lets each feature through as far as a small network says."""

        size: int = attribute(Integer(1), "The features.", follows=size_of_axis(-1, "features"))

        def setup(self):
            self.scale = cc.Parameter(ops.ones((self.size,)))
            self.gate = nn.Dense(self.size, self.size)

        def construct(self, x):
            return x * ops.sigmoid(self.gate(x)) * self.scale

    design = chain("Gate", shape=("N", 4))
    assert is_composite(design.node("gate"))
    assert_opens_unchanged(design, "gate")


@pytest.mark.slow
def test_every_layer_that_opens_computes_the_same():
    opened = set()
    for name, (design, inputs, want) in every_node.cases(for_files=False).items():
        names = design.parameters.keys()
        for node in [node for node in design.nodes if is_composite(node)]:
            design.to_block(node.id)
            opened.add(node.type)
            assert design.parameters.keys() == names, name
            designs.assert_same_outputs(designs.outputs(design.cell, inputs), want, 1e-4)
    assert {"MultiheadAttention", "TransformerEncoderLayer", "TransformerDecoderLayer"} <= opened


def test_what_has_no_inside_says_so():
    design = chain("Dense", "LSTM", "Add", shape=("N", 3, 4))
    assert not is_composite(design.node("dense"))
    with pytest.raises(cc.CellcraftError, match="not made of other layers"):
        design.to_block("lstm")
    with pytest.raises(cc.CellcraftError, match="not a layer"):
        design.look_inside("add")


def test_swapping_keeps_the_place_the_wires_and_the_attributes_that_fit():
    design = cc.templates.lenet5()
    flow, weight = designs.flow(design), design.parameters["conv1.weight"]
    design.swap("pool1", "AvgPool2d")
    assert design.node("pool1").attributes == {"kernel_size": 2, "stride": 2}
    assert designs.flow(design) == flow and design.problems == []
    assert design.parameters["conv1.weight"] is weight
    assert design.node(design.swap("relu2", "LeakyReLU", alpha=0.5)).address == "leaky_relu2"


def test_swapping_keeps_a_default_that_both_types_have():
    x = np.ones((3, 2, 4), np.float32)
    design = cc.Design.from_cell(nn.SequentialCell(nn.LSTM(4, 4)), x)
    assert not design.node(design.swap("0", "GRU")).resolved["batch_first"]
    design = cc.Design.from_cell(nn.SequentialCell(nn.AvgPool2d(2)), x[None])
    assert design.node(design.swap("0", "MaxPool2d")).resolved["stride"] == 1


def test_swapping_for_the_same_type_changes_nothing():
    design = cc.Design.from_cell(
        hand_written.DenseNet(), *hand_written.inputs_for(hand_written.DenseNet, 2)
    )
    for type in ("DenseBlock", "Conv2d"):
        design.swap_all(type, type)
    assert not design.can_undo


def test_swapping_all_of_a_type_reaches_every_block_in_one_step():
    design = designs.small("resnet8")
    text = design.to_json()
    assert len(design.swap_all("ReLU", "GELU")) == 4
    assert not any(node.type == "ReLU" for node in design.nodes)
    assert design.node("blocks.1.gelu#2").type == "GELU"
    design.swap_all("BatchNorm2d", "GroupNorm", num_groups=4)
    assert design.problems == [] and results(design)[0].shape == (2, 3)
    design.undo(), design.undo()
    assert design.to_json() == text


def test_a_merge_swaps_with_both_its_wires():
    design = chain("Tanh", "Add", shape=("N", 3))
    design.connect("x", "add")
    x = np.ones((1, 3), np.float32)
    design.swap("add", "Concat", axis=1)
    np.testing.assert_allclose(design.run(x)["output"], np.hstack([np.tanh(x), x]), rtol=1e-5)
    design.swap("concat", "Sub")
    np.testing.assert_allclose(design.run(x)["output"], np.tanh(x) - x, rtol=1e-5)


def test_a_swapped_node_gets_a_name_that_its_new_type_can_have():
    graph = cc.templates.lenet5().as_operators()
    graph.rename("relu1", "model/relu.1")
    whole = cc.Design.from_cell(nn.ReLU(), np.ones((1, 2), np.float32))
    for design, node in ((graph, "model/relu.1"), (whole, "")):
        assert design.node(design.swap(design.node(node).id, "Gelu")).address == "gelu"
        assert designs.errors(cc.Design.from_json(design.to_json())) == []


@pytest.mark.parametrize(
    ("node", "type", "reason"),
    [
        ("layers.1", "Neg", "must stay a Cell"),
        ("x", "ReLU", "Only layers"),
        ("layers.1", "Relo", "no node type"),
    ],
)
def test_a_swap_that_cannot_be_is_refused(node, type, reason):
    with pytest.raises(cc.CellcraftError, match=reason):
        designs.small("mlp").swap(node, type)
