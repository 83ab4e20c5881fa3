"""Edits on branches and repeated blocks change what they show, and nothing else."""

import itertools
import random

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from tests.designer import designs
from tests.designer.designs import chain, flow
from tests.designer.files import models

X = np.linspace(-1, 1, 8, dtype=np.float32).reshape(2, 4)


def run(design):
    return designs.outputs(design.cell, designs.examples(design))


def forked():
    """x → stem → (a, b) → cat → act"""
    design = chain(("Dense", {"name": "stem", "out_channels": 4}), shape=("N", 4))
    design.add("Dense", "a", out_channels=1)
    design.add("Concat", "cat", axis=1)
    design.add("Dense", "b", loose=True, out_channels=3)
    design.connect("stem", "b")
    design.connect("b", "cat")
    design.add("Tanh", "act")
    return design


def fork_of(design, x):
    weights = {name: each.asnumpy() for name, each in design.parameters.items()}
    return np.hstack([x @ weights[f"{n}.weight"].T + weights[f"{n}.bias"] for n in "ab"])


def with_destinations(design):
    design.group([design.add("Identity", "inner")], "Unit")
    design.group([design.add("Identity", "first")], "row", "SequentialCell")
    design.group([design.add("Identity", "second")], "listed", "CellList")
    return design


DESTINATIONS = [{"after": "act"}, {"before": "output"}, {"into": "row"}, {"into": "listed"}]


@pytest.mark.parametrize("where", [*DESTINATIONS, {"after": "unit.inner"}], ids=str)
def test_pasted_branches_keep_their_wires_and_can_bring_their_weights(where):
    design = with_destinations(forked())
    before = design.run(X)["output"]
    design.paste(design.copy(["a", "b", "cat"], weights=True), **where)
    np.testing.assert_allclose(design.run(X)["output"], fork_of(design, before), atol=1e-6)


@pytest.mark.parametrize("where", [*DESTINATIONS, {"into": "unit"}], ids=str)
def test_moved_branches_keep_their_wires_and_their_weights(where):
    design = with_destinations(forked())
    want = fork_of(design, np.tanh(design.cell.stem(cc.Tensor(X)).asnumpy()))
    design.move_together(["cat", "b", "a"], **where)
    assert design.problems == []
    np.testing.assert_allclose(design.run(X)["output"], want, atol=1e-6)
    assert cc.Design.from_json(design.to_json()).tree() == design.tree()


def test_a_pasted_node_keeps_its_numbers_and_every_wire_from_one_source():
    design = chain("Mul", "Sub", shape=("N", 4))
    design.connect("x", "mul")
    design.connect("mul", "sub", "other")
    design.connect(1.0, "sub", "input")
    for node in ("mul", "sub"):
        design.paste(design.copy([node]), before="output")
    np.testing.assert_allclose(design.run(X)["output"], 1 - (1 - X * X) ** 2, atol=1e-6)


def test_copies_take_weights_only_if_asked_and_then_have_their_own():
    source, target = designs.small("resnet8"), chain(shape=("N", 16, 8, 8))
    source.freeze("blocks.1.conv1")
    target.paste(source.copy(["blocks.1"], weights=True), after="x")
    theirs = {k.removeprefix("blocks.1"): v for k, v in source.parameters.items()}
    for name, parameter in target.parameters.items():
        original = theirs[name.removeprefix("basic_block")]
        assert parameter is not original and parameter.requires_grad == original.requires_grad
        assert np.array_equal(parameter.asnumpy(), original.asnumpy())
    design = forked()
    for weights in (True, False):
        (twin,) = design.duplicate(["stem"], weights)
        design.connect("x", twin)
        mine, other = (design.parameters[f"{n}.weight"] for n in ("stem", design.node(twin).name))
        assert np.array_equal(mine.asnumpy(), other.asnumpy()) == weights


def test_new_nodes_in_a_pasted_block_do_not_take_the_place_of_its_own():
    design = chain(shape=("N", 16, 8, 8))
    (block,) = design.paste(designs.small("resnet8").copy(["blocks.0"]), after="x")
    count = len(design.nodes)
    for _ in range(30):
        design.add("Tanh", into=block)
    assert len(design.nodes) == count + 30 and design.problems == []


def two_units():
    layers = [("Dense", {"name": n, "out_channels": size}) for n, size in (("a", 8), ("b", 32))]
    design = chain(layers[0], "ReLU", layers[1], "Tanh", shape=("N", 4))
    design.repeat(design.group(["a", "relu", "b", "tanh"], "Unit"), 2)
    return design


def test_two_exposed_attributes_are_two_arguments():
    design = two_units()
    before = run(design)
    design.expose("blocks.0.a", "out_channels")
    design.expose("blocks.0.b", "out_channels")
    designs.assert_same_outputs(run(design), before)
    design.set("blocks.1", b_out_channels=5)
    design.expose("blocks.0.b", "out_channels", "width")
    assert list(design.node("blocks.1").node_type.attributes) == ["out_channels", "width"]
    assert design.node("blocks.1").caption == "width 5"
    assert [design.node(f"blocks.{i}").outputs[0].shape[1] for i in (0, 1)] == [32, 5]


def test_exposing_never_changes_a_value():
    design = two_units()
    design.expose("blocks.0.a", "out_channels", "width")
    with pytest.raises(cc.CellcraftError, match="it is 8, where b's out_channels is 32"):
        design.expose("blocks.0.b", "out_channels", "width")
    with pytest.raises(cc.CellcraftError, match="differs between the instances"):
        design.expose("blocks.0.a", "in_channels")
    design.expose("blocks.0.a", "has_bias", "bias")
    design.expose("blocks.0.b", "has_bias", "bias")
    design.set("blocks.1", bias=False)
    assert [name for name in design.parameters if "bias" in name] == [
        "blocks.0.a.bias",
        "blocks.0.b.bias",
    ]


def test_unsetting_an_argument_changes_one_instance():
    design = two_units()
    design.expose("blocks.0.a", "out_channels")
    design.set("blocks.0.a", out_channels=3)
    design.set("blocks.1.a", out_channels=5)
    design.unset("blocks.1.a", "out_channels")

    def widths():
        return [design.node(f"blocks.{i}.a").resolved["out_channels"] for i in (0, 1)]

    assert widths() == [3, 8]
    design.unexpose("blocks.0.a", "out_channels")
    assert widths() == [3, 3] and design.node("blocks.0").node_type.attributes == {}


@pytest.mark.parametrize("name", ["cells", "class", "train", "a-b"])
def test_a_name_that_code_would_change_is_a_problem_with_a_fix(name):
    design = chain("Conv2d")
    design.group(["conv2d"], name, "CellList")
    (problem,) = design.problems
    problem.fixes[0].apply()
    for target in ("cellcraft", "mindspore"):
        assert all(theirs == mine for theirs, mine in design.name_map(target).items())


def test_notes_outlast_grouping_and_ungrouping():
    design = designs.small("unet")
    outer, inner = (design.add_note(at, inside=at) for at in ("bottom", "bottom.first"))
    listed = design.add_note("the way down", inside="down")
    design.ungroup("bottom")
    design.ungroup("down")
    design.group(["first", "second"], "Again")
    assert design.notes[outer].inside == design.notes[listed].inside == ""
    assert design.node(design.notes[inner].inside).address == "again.first"


class Fork(nn.Cell):
    def construct(self, x):
        return x + 1, x * 2


class Join(nn.Cell):
    def construct(self, pair):
        return pair[0] - pair[1]


def test_ungrouping_a_sequence_wires_every_tensor_that_it_hands_on():
    design = cc.Design.from_cell(nn.SequentialCell(Fork(), Join()), X)
    design.ungroup(next(node.id for node in design.nodes if node.kind == "sequential"))
    np.testing.assert_allclose(design.run(X)["output"], 1 - X, atol=1e-6)


@pytest.mark.parametrize("members", ["0", "1", "2", "01", "12", "012"])
def test_a_block_made_in_a_sequence_takes_and_gives_every_tensor(members):
    design = cc.Design.from_cell(nn.SequentialCell(Fork(), nn.SequentialCell(), Join()), X)
    tree, block = str(design), design.group(list(members))
    np.testing.assert_allclose(design.run(X)["output"], 1 - X, atol=1e-6)
    design.ungroup(block)
    np.testing.assert_allclose(design.run(X)["output"], 1 - X, atol=1e-6)
    assert str(design) == tree


def test_a_block_that_passes_on_one_of_a_layers_outputs_stays_in_its_sequence():
    design = chain("LSTM", "Tanh", shape=("N", 3, 4))
    design.group([design.group(["lstm"]), "tanh"], "steps", "SequentialCell")
    with pytest.raises(cc.CellcraftError, match="not a straight chain"):
        design.ungroup("steps.0")


def test_a_loose_layer_of_an_ungrouped_block_does_not_join_the_list_around_it():
    design = two_units()
    design.add("Dense", "spare", into="blocks.0", loose=True)
    before = run(design)
    design.ungroup("blocks.0")
    assert design.node("spare").parent is None
    designs.assert_same_outputs(run(design), before)


def test_a_layer_of_several_outputs_is_not_put_in_the_middle_of_a_sequence():
    design = chain("LSTM", "Tanh", shape=("N", 3, 4))
    with pytest.raises(cc.CellcraftError, match="lstm gives several tensors"):
        design.group(["lstm", "tanh"], kind="SequentialCell")


@pytest.mark.parametrize("name", ["resnet8", "unet", "vgg", "transformer_encoder"])
@pytest.mark.parametrize("seed", range(3))
def test_any_grouping_and_ungrouping_keeps_the_outputs(name, seed):
    chooser, design = random.Random(seed), designs.randomise(designs.small(name))
    before, done = run(design), 0
    while done < 10:
        node = chooser.choice(design.nodes)
        siblings = (node.parent or design.root).children
        chosen = chooser.sample(siblings, min(len(siblings), chooser.randint(1, 4)))
        try:
            if node.children:
                design.ungroup(node.id)
            else:
                kind = chooser.choice(["Cell", "Cell", "SequentialCell", "CellList"])
                design.group([each.id for each in chosen], kind=kind)
        except cc.CellcraftError:
            continue
        done += 1
        assert designs.errors(design) == []
    designs.assert_same_outputs(run(design), before)


@pytest.mark.parametrize("block", ["blocks.0", "blocks.1"])
def test_deleting_a_residual_add_keeps_the_main_branch(block):
    design = designs.small("resnet8")
    design.remove(f"{block}.add")
    assert (f"{block}.bn2", f"{block}.relu#2") in flow(design)


def test_deleting_a_node_heals_along_its_data_and_not_its_weight():
    design = chain("Tanh", "Mul", shape=("N", 4))
    design.connect("tanh", "mul", "other")
    design.connect(design.add("Parameter"), "mul", "input")
    design.remove("mul")
    assert ("tanh", "output") in flow(design)


def test_cutting_off_a_head_leaves_one_output_under_its_old_name(tmp_path):
    design = cc.Design.open(models.path_of("mnist_8"))
    design.cut_before("Times212")
    design.add("Dense", out_channels=10)
    assert list(design.outputs) == ["Plus214_Output_0"] and design.problems == []
    assert "Parameter193" not in design.parameters
    design.export(tmp_path / "net.onnx")


def test_a_cut_inside_a_network_names_the_output_after_its_tensor():
    design = cc.Design.open(models.path_of("mnist_8"))
    design.cut_before("Pooling160")
    assert list(design.outputs) == ["ReLU114_Output_0"]
    design.undo()
    design.cut_before("Pooling160", keep_name=True)
    assert list(design.outputs) == ["Plus214_Output_0"]


def test_an_unset_size_follows_the_input_also_if_it_was_an_argument():
    design = chain(("Dense", {"name": "fc", "in_channels": 4}), shape=("N", 4))
    design.group(["fc"], "Unit")
    design.expose("unit.fc", "in_channels")
    design.unset("unit.fc", "in_channels")
    design.set("x", shape=("N", 9))
    assert design.problems == [] and design.node("unit.fc").resolved["in_channels"] == 9


@pytest.mark.parametrize(
    ("type", "port", "shape"),
    [
        ("TransformerEncoderLayer", "src_key_padding_mask", ("N", 3)),
        ("TransformerDecoderLayer", "memory", ("N", 5, 4)),
    ],
)
def test_repeats_and_duplicates_share_the_originals_further_inputs(type, port, shape):
    design = chain((type, {"name": "layer"}), shape=("N", 3, 4))
    design.connect(design.add("Input", "side", shape=shape), "layer", port)
    design.repeat("layer", 2)
    design.duplicate(["blocks.1"])
    layers = ["blocks.0", "blocks.1", "blocks.2"]
    main = itertools.pairwise(["x", *layers, "output"])
    assert designs.flow(design) == sorted([*main, *(("side", layer) for layer in layers)])
    assert design.problems == []


def test_a_sequence_that_gets_a_branch_keeps_its_weights_names():
    design = designs.small("mlp")
    before, names = run(design), list(design.parameters)
    design.unchain("layers.1")
    design.connect("layers.1", design.add("Output", loose=True))
    assert list(design.parameters) == names
    designs.assert_same_outputs(run(design)[:1], before)
