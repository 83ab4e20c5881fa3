"""The canvas's actions on branches, blocks and composite layers."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft_widgets import problem_list
from tests.designer import designs
from tests.designer.design.test_meaning_of_edits import forked, two_units
from tests.designer.files import models
from tests.widgets.view import Refusal, wait_until


def field(view, address, name):
    fields = view.ask("inspect", node=view.id(address))["fields"]
    return next(each for each in fields if each["name"] == name)


def press_first_fix(view):
    problem = view.state["problems"][0]
    view.ask("fix", message=problem["message"], label=problem["fixes"][0])


def test_one_press_mends_a_resnet_with_a_narrower_stem(watch):
    view = watch(designs.small("resnet18"))
    view.ask("assign", node=view.id("conv1"), name="out_channels", text="32")
    press_first_fix(view)
    assert view.state["problems"] == []


def test_one_press_mends_a_padding_in_a_block_within_blocks(watch):
    view = watch(designs.small("unet"))
    view.ask("assign", node=view.id("down.0.second.conv"), name="padding", text="1")
    wait_until(lambda: view.state["problems"][0]["fixes"])
    press_first_fix(view)
    assert view.state["problems"] == []


def test_a_large_design_is_drawn_before_its_fixes_are_tried(watch, monkeypatch):
    monkeypatch.setattr(problem_list, "NODES_AT_ONCE", 10)
    view = watch(cc.templates.lenet5())
    view.ask("assign", node=view.id("conv1"), name="padding", text="1")
    drawn = next(patch["values"] for patch in view.patches if "problems" in patch["values"])
    assert (drawn["problems"][0]["fixes"], drawn["problems"][0]["searching"]) == ([], True)
    wait_until(lambda: not view.state["problems"][0]["searching"])
    press_first_fix(view)
    assert view.state["problems"] == []


def test_a_refusal_to_train_a_large_design_gets_its_fixes_later(watch, monkeypatch):
    monkeypatch.setattr(problem_list, "NODES_AT_ONCE", 10)
    view = watch(cc.templates.lenet5((1, 28, 28), 7))
    view.ask("train")
    shown = (patch["values"].get("training", {}) for patch in view.patches)
    (problem,) = next(each["problems"] for each in shown if each.get("phase") == "refused")
    assert (problem["fixes"], problem["searching"]) == ([], True)
    wait_until(lambda: view.state["training"]["problems"][0]["fixes"])
    (problem,) = view.state["training"]["problems"]
    view.ask("fix", message=problem["message"], label=problem["fixes"][0])
    assert view.state["training"]["phase"] == "idle"


def test_branches_are_pasted_and_moved_with_their_wires(watch):
    view = watch(forked())
    nodes = [view.id(name) for name in ("a", "b", "cat")]
    view.ask("paste", text=view.ask("copy", nodes=nodes), spot={"after": view.id("act")})
    assert {"act>a_2", "act>b_2", "a_2>cat_2", "b_2>cat_2", "cat_2>output"} <= view.links
    view.ask("undo")
    view.ask("group", nodes=[view.id("act")], kind="block", name="Unit")
    view.ask("move", nodes=nodes, spot={"into": view.id("unit")})
    assert designs.flow(view.design) == [
        *[("stem", "unit.act"), ("unit.a", "unit.cat"), ("unit.act", "unit.a")],
        *[("unit.act", "unit.b"), ("unit.b", "unit.cat"), ("unit.cat", "output")],
        ("x", "stem"),
    ]


def test_weights_are_pasted_in_another_designer_or_said_to_be_missing(watch):
    source, target = watch(forked()), watch(designs.chain(shape=("N", 4)))
    text = source.ask("copy", nodes=[source.id("stem")], weights=True)
    target.ask("paste", text=text, spot={"after": target.id("x")})
    mine, theirs = (view.design.parameters["stem.weight"].asnumpy() for view in (source, target))
    assert np.array_equal(mine, theirs)
    source.ask("copy", nodes=[source.id("a")])
    assert "without the weights" in target.ask("paste", text=text, spot={})["message"]


def test_each_exposed_attribute_is_offered_a_name_and_can_be_given_another(watch):
    view = watch(two_units())
    view.ask("expose", node=view.id("blocks.0.a"), name="out_channels", argument="out_channels")
    assert field(view, "blocks.0.b", "out_channels")["argument"] == "b_out_channels"
    with pytest.raises(Refusal, match="Choose another name"):
        view.ask("expose", node=view.id("blocks.0.b"), name="out_channels", argument="out_channels")
    view.ask("expose", node=view.id("blocks.0.b"), name="out_channels", argument=" width")
    texts = [field(view, "blocks.1", name)["text"] for name in ("out_channels", "width")]
    assert texts == ["8", "32"]


def test_emptying_the_field_of_one_instance_leaves_the_others(watch):
    view = watch(designs.small("resnet8"))
    view.ask("assign", node=view.id("blocks.2.conv2"), name="out_channels", text=None)
    for block in ("blocks.1", "blocks.2"):
        shown = field(view, f"{block}.conv2", "out_channels")
        assert (shown["text"], shown["origin"]) == ("32", "argument")


def test_a_name_that_code_cannot_have_is_changed_in_the_tree_too(watch):
    view = watch(designs.chain("Conv2d"))
    outcome = view.ask("group", nodes=[view.id("conv2d")], kind="list", name="cells")
    assert "called cells_2" in outcome["message"]
    assert "(cells_2)" in view.ask("tree")["text"]
    assert "self.cells_2 =" in view.ask("code", target="MindSpore")["text"]
    view.ask("rename", node=view.id("cells_2"), name="my layers")
    assert list(view.design.parameters) == ["my_layers.0.weight"]


def test_ungrouping_leaves_a_blocks_note_in_view(watch):
    view = watch(designs.small("resnet8"))
    note = view.design.add_note("Keep this", inside="stem")
    view.ask("ungroup", node=view.id("stem"))
    assert view.state["cards"][note]["caption"] == "Keep this"


def test_deleting_a_residual_add_keeps_the_main_branch(watch):
    view = watch(designs.small("resnet8"))
    view.ask("remove", nodes=[view.id("blocks.0.add")], wires=[])
    assert ("blocks.0.bn2", "blocks.0.relu#2") in designs.flow(view.design)


@pytest.mark.parametrize(("dot", "feeds"), [(0, "stem b"), (1, "a stem"), (2, "a b stem")])
def test_a_wire_dropped_on_a_dot_replaces_the_one_that_is_there(watch, dot, feeds):
    view = watch(forked())
    view.ask("connect", source=view.id("stem"), output=0, target=view.id("cat"), port=dot)
    (signals,) = view.design.node("cat").inputs.values()
    assert [signal.source.address for signal in signals] == feeds.split()


def test_an_imported_network_is_given_a_new_head(watch):
    view = watch(cc.Design.open(models.path_of("mnist_8")))
    (end,) = view.ask("cut_before", node=view.id("Times212"))["select"]
    view.add("Dense 10", after=end)
    assert {name: str(desc) for name, desc in view.design.outputs.items()} == {
        "Plus214_Output_0": "1×10 float32"
    }
    assert "Times212_reshape0>dense" in view.links


@pytest.mark.parametrize("keyed", [False, True])
def test_a_branch_can_start_inside_a_sequential_cell(watch, keyed):
    view = watch(designs.small("mlp"))
    if keyed:
        view.design.rename("layers.1", "act")
    start, flow = view.design.node("layers").children[1].id, len(designs.flow(view.design))
    spot = {"from": {"node": start, "output": 0}}
    outcome = view.ask("add", entry="Tanh", values=[], spot=spot)
    assert outcome["message"].endswith("ungrouped." if keyed else "a CellList now.")
    readers = view.design.node(start).block.consumers(start)
    assert sorted(node.type for node in readers) == ["Dense", "Tanh"]
    assert len(designs.flow(view.design)) == flow + 1
    view.ask("undo")
    assert view.design.node("layers").kind == "sequential"


@pytest.mark.parametrize(
    ("line", "shape"),
    [
        ("Reshape -1 784", "N×784"),
        ("Reshape -1, 28, 28", "N×28×28"),
        ("Reshape shape=-1 4 196", "N×4×196"),
        ("ge.Const shape=5", "5"),
        ("ge.Const shape=2 3 value=0", "2×3"),
    ],
)
def test_a_shape_is_typed_as_plain_numbers(watch, line, shape):
    view = watch()
    assert str(view.design.node(view.add(line)).outputs[0]) == f"{shape} float32"


def test_a_blocks_input_has_no_shape_to_show(watch):
    view = watch(two_units())
    assert view.ask("inspect", node=view.id("blocks.0.x"))["fields"] == []


def test_a_composite_layer_is_looked_into_and_made_a_block(watch):
    view = watch(designs.small("transformer_encoder"))
    layer = view.id("layers.0")
    assert view.ask("inspect", node=layer)["composite"]
    assert not view.ask("inspect", node=view.id("fc"))["composite"]
    assert view.ask("look_inside", node=layer, path=[])["composites"] == ["self_attn"]
    attention = view.ask("look_inside", node=layer, path=["self_attn"])["picture"]
    assert "ScaledDotProductAttention" in attention
    assert not view.design.can_undo
    view.ask("to_block", node=layer)
    assert view.card("layers.0.dense1")["type"] == "Dense"


def test_a_type_is_swapped_for_one_node_or_for_all(watch):
    view = watch(cc.templates.lenet5())
    view.ask("swap", nodes=[view.id("relu1")], entry="Tanh", values=[], everywhere=False)
    view.ask("swap", nodes=[view.id("relu2")], entry="LeakyReLU", values=["0.3"], everywhere=True)
    assert view.card("tanh1")["type"] == "Tanh"
    assert [view.card(f"leaky_relu{n}")["caption"] for n in (2, 3, 4)] == ["alpha 0.3"] * 3
    view.ask("undo")
    assert view.card("relu4")["type"] == "ReLU"
