"""What the cards say: families, ports that need no wire, and equal blocks drawn once."""

import pytest

import cellcraft as cc
from cellcraft import nn
from tests import reference
from tests.widgets.test_layout import assert_orderly


def addresses(view):
    return {card["address"] for card in view.state["cards"].values()}


def tower(times=12):
    design = cc.Design()
    design.set("x", shape=("N", 4))
    block = design.group([design.add("Dense", out_channels=4), design.add("Tanh")], "Step")
    design.repeat(block, times)
    return design


@pytest.mark.parametrize(
    ("entry", "family"),
    [
        ("ge.DepthwiseConv2D", "Convolution"),
        ("ge.FullyConnection", "Dense"),
        ("ge.BNInference", "Normalization"),
        ("ge.LayerNorm", "Normalization"),
        ("ge.MaxPoolV3", "Pooling"),
        ("ge.Relu6", "Activation"),
        ("ge.SoftmaxV2", "Activation"),
        ("ge.LSTM", "Recurrent"),
        ("Gelu", "Activation"),
        ("ge.SoftmaxWithLoss", "GE operators"),
        ("ge.Atanh", "GE operators"),
        ("ge.MatMul", "GE operators"),
        ("Norm", "Math operators"),
    ],
)
def test_an_operator_has_the_family_of_the_layer_that_it_is_like(watch, entry, family):
    view = watch()
    node = view.add(entry)
    assert view.state["cards"][node]["family"] == family


def test_a_collapsed_block_lists_the_families_inside_it(watch):
    view = watch(tower(2))
    view.ask("fold", nodes=["blocks.0"], open=False)
    assert view.card("blocks.0")["contents"] == ["Dense", "Activation"]


def test_only_ports_that_lack_a_wire_which_they_need_are_not_optional(watch):
    view = watch()
    card = view.card(view.add("ge.Conv2D"))
    needed = [name for index, name in enumerate(card["inputs"]) if index not in card["optional"]]
    assert needed == ["filter"]


def test_equal_blocks_are_drawn_once_until_they_are_opened(watch):
    view = watch(tower())
    members = [view.id(f"blocks.{index}") for index in range(12)]
    assert view.card("blocks.0")["repeat"] == {"members": members, "folded": True}
    assert {"x>blocks.0", "blocks.0>output"} <= view.links
    assert "blocks.1" not in addresses(view)
    assert_orderly(view)

    view.ask("fold_repeat", members=members, folded=False)
    assert {"blocks.0>blocks.1", "blocks.11>output"} <= view.links
    view.ask("fold_repeat", members=members, folded=True)
    view.ask("reveal", node="blocks.7.dense")
    assert "blocks.7.dense" in addresses(view)


def test_a_layer_dropped_on_the_wire_that_leaves_a_repeat_goes_after_its_last_block(watch):
    view = watch(tower())
    view.add("ReLU", wire=view.wire("blocks.0", "output"))
    wires = {(wire.source.address, wire.target.address) for wire in view.design.wires}
    assert ("blocks.11", "relu") in wires


def test_a_block_that_differs_or_is_read_elsewhere_is_drawn_by_itself(watch):
    def lengths():
        view.ask("tree")
        cards = view.state["cards"].values()
        return {c["address"]: len(c["repeat"]["members"]) for c in cards if c["repeat"]}

    view = watch(tower())
    view.design.freeze("blocks.4")
    assert lengths() == {"blocks.0": 4, "blocks.5": 7}
    view.design.undo()
    view.design.connect("blocks.2", view.design.add("Output", "early", loose=True))
    assert lengths() == {"blocks.0": 3, "blocks.3": 9}


def test_equal_layers_side_by_side_are_no_repeat(watch):
    class Heads(nn.Cell):
        def __init__(self):
            super().__init__()
            self.heads = nn.CellList([nn.Dense(4, 4) for _ in range(3)])

        def construct(self, x):
            return cc.ops.stack([head(x) for head in self.heads])

    view = watch(cc.Design.from_cell(Heads(), cc.ops.ones((2, 4))))
    assert {"heads.0", "heads.1", "heads.2"} <= addresses(view)


def test_an_index_is_written_as_between_brackets(watch):
    assert watch(cc.templates.lstm_classifier()).card("getitem")["caption"] == "[:, -1]"


def test_a_node_dropped_into_a_lopsided_block_lands_where_it_was_dropped(watch):
    view = watch(cc.templates.resnet18())
    view.ask("fold", nodes=["layer2", "layer2.0"], open=True)
    x, y, _, _ = view.box("layer2.0.conv2")
    node = view.add("Tanh", into=view.id("layer2.0"), at=[x - 150, y])
    left, top, width, _ = view.box(node)
    anchor = view.box("layer2.0.conv2")
    assert (left + width / 2 - anchor[0], top - anchor[1]) == (-150, 0)


def test_a_large_network_opens_the_way_to_its_bulk_and_nothing_else(watch):
    design = tower(40)
    design.group([design.group(["blocks"], "Encoder")], "Body")
    design.group([design.add("ReLU"), design.add("Dense", out_channels=2)], "Head")
    opened = [card["type"] for card in watch(design).state["cards"].values() if card["open"]]
    assert opened == ["Body", "Encoder", "CellList", "Step"]


def test_each_tensor_that_leaves_a_collapsed_list_has_its_own_dot(watch):
    view = watch(cc.templates.unet())
    view.ask("fold", nodes=["down"], open=False)
    leaving = [wire for wire in view.state["wires"].values() if wire["source"] == view.id("down")]
    dots = {(wire["output"], wire["shape"]) for wire in leaving}
    assert dots == {(0, "N×8×28×28"), (1, "N×16×14×14")}
    assert len(view.card("down")["outputs"]) == 2


def test_the_calls_of_one_relu_in_a_file_are_drawn_in_the_flow(watch):
    view = watch(cc.Design.open(reference.RECORDED / "mindspore" / "models" / "lenet5.mindir"))
    assert {x + width / 2 for x, _, width, _ in view.state["boxes"].values()} == {0}
    assert_orderly(view)
