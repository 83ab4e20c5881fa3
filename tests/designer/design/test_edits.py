import copy
import threading

import numpy as np
import pytest

import cellcraft as cc
from tests import reference
from tests.designer import designs
from tests.designer.designs import addresses, chain, flow

CONV = ("Conv2d", {"out_channels": 4})


def run(design):
    return designs.outputs(design.cell, designs.examples(design))


def residual():
    design = chain(CONV, CONV, "BatchNorm2d", "Add", "ReLU")
    design.connect("conv2d", "add")
    return designs.randomise(design)


def test_a_node_is_spliced_in_and_the_chain_heals():
    design = cc.templates.lenet5()
    before = flow(design)
    design.add("Dense", name="fc0", after="flatten", out_channels=64)
    assert {("flatten", "fc0"), ("fc0", "fc1")} <= set(flow(design))
    assert design.parameters["fc1.weight"].shape == (120, 64)
    design.remove("fc0")
    assert flow(design) == before


def test_sizes_follow_the_input_unless_they_are_set():
    design = chain(CONV, "BatchNorm2d")
    design.set("conv2d", out_channels=7)
    assert design.node("batch_norm2d").resolved["num_features"] == 7
    design.set("batch_norm2d", num_features=7)
    design.set("conv2d", out_channels=5)
    assert [problem.node for problem in design.problems] == ["batch_norm2d"]


def test_undo_brings_the_old_weights_back():
    design = chain(CONV)
    weight = design.parameters["conv2d.weight"]
    design.set("conv2d", kernel_size=5)
    assert design.parameters["conv2d.weight"].shape == (4, 1, 5, 5)
    design.remove("conv2d")
    design.reset_weights()
    for _ in range(3):
        design.undo()
    assert design.parameters["conv2d.weight"] is weight


def test_a_new_node_does_not_inherit_an_undone_nodes_weights():
    design = chain(CONV)
    weight = design.parameters["conv2d.weight"]
    design.undo()
    design.add("Conv2d", out_channels=4)
    assert design.parameters["conv2d.weight"] is not weight


def test_another_initializer_restarts_only_its_parameter():
    design = cc.templates.mlp()
    design.set("layers.0", bias_init="ones")
    assert design.parameters["layers.0.bias"].asnumpy().min() == 1
    weight = design.parameters["layers.0.weight"]
    design.undo()
    assert design.parameters["layers.0.weight"] is weight


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d.add("Dens"), "Did you mean 'Dense'"),
        (lambda d: d.set("conv", kernel_size=3), "no node 'conv'. Did you mean"),
        (lambda d: d.set("conv1", kernel=3), "Did you mean 'kernel_size'"),
        (lambda d: d.set("conv1", kernel_size=0), "conv1's kernel_size must be"),
        (lambda d: d.add("Dense", out_channels="many"), "out_channels must be a whole number"),
        (lambda d: d.connect("fc2", "conv2"), "cycle: fc2 already depends on conv2"),
        (lambda d: d.rename("fc1", "fc2"), "taken"),
        (lambda d: d.rename("fc1", "a.b"), "cannot be a name"),
        (lambda d: d.group(["conv1", "conv2"]), "comes back"),
        (lambda d: d.group(["conv1", "conv2"], kind="SequentialCell"), "straight chain"),
        (lambda d: d.repeat("relu1", 10**9), "at most 100,000"),
        (lambda d: d.paste("hello"), "Only nodes copied"),
        (lambda d: d.place({"fc1": (float("nan"), 0)}), "finite"),
        (lambda d: d.configure(rate=object()), "cannot be saved"),
        (lambda d: d.freeze("relu1"), "no weights"),
        (lambda d: d.share("fc1", "conv1"), "not its like"),
    ],
)
def test_a_refused_edit_says_why_and_changes_nothing(edit, message):
    design = cc.templates.lenet5()
    before = design.to_json()
    with pytest.raises(cc.CellcraftError, match=message):
        edit(design)
    assert design.to_json() == before
    assert not design.can_undo


def test_edits_join_into_one_step_or_none():
    design = chain()
    calls = []
    design.subscribe(lambda: calls.append(addresses(design)))
    with design.editing():
        design.add("ReLU")
        design.add("Tanh")
    with pytest.raises(cc.CellcraftError), design.editing():
        design.remove("relu")
        design.remove("relu")
    assert calls == [["x", "relu", "tanh", "output"]]
    design.undo()
    assert addresses(design) == ["x", "output"]


@pytest.mark.parametrize(
    ("tree", "container", "keys"),
    [
        ("celllist", "CellList", None),
        ("sequential_list", "SequentialCell", None),
        ("sequential_dict", "SequentialCell", ["ConvBNReLU", "conv", "norm", "relu"]),
    ],
)
def test_the_manuals_containers_can_be_built_by_edits(tree, container, keys):
    design = chain(
        ("Conv2d", {"name": "conv", "out_channels": 64, "weight_init": "normal"}),
        ("BatchNorm2d", {"name": "bn"}),
        "ReLU",
        shape=("N", 3, 64, 32),
    )
    design.rename_class("MyNet")
    block = design.group(["conv", "bn", "relu"], "ConvBNReLU")
    design.add(container, name="build_block")
    design.move(block, into="build_block")
    design.add("Conv2d", into="build_block", out_channels=4, kernel_size=4, weight_init="normal")
    design.add("ReLU", into="build_block")
    design.add("BatchNorm2d", into="build_block", position=-1)
    for index, key in enumerate(keys or ()):
        design.rename(f"build_block.{index}", key)
    assert (
        design.tree() == reference.path("mindspore", "trees", f"{tree}.v1.txt").read_text().strip()
    )
    assert run(design)[0].shape == (2, 4, 64, 32)


@pytest.mark.parametrize("kind", ["SequentialCell", "CellList"])
def test_reordering_renumbers_and_rewires_but_keeps_weights(kind):
    design = chain(CONV, "ReLU", "Tanh")
    weight = design.parameters["conv2d.weight"]
    design.group(["conv2d", "relu", "tanh"], "body", kind)
    design.move("body.0", into="body", position=2)
    assert design.parameters == {"body.2.weight": weight}
    assert flow(design) == [
        ("body.0", "body.1"),
        ("body.1", "body.2"),
        ("body.2", "output"),
        ("x", "body.0"),
    ]


@pytest.mark.parametrize(
    ("nodes", "kind"),
    [
        (["conv2d_2", "batch_norm2d", "add", "relu"], "Cell"),
        (["add", "relu"], "Cell"),
        (["conv2d_2", "batch_norm2d"], "SequentialCell"),
        (["conv2d", "conv2d_2", "relu"], "CellList"),
    ],
)
def test_grouping_and_ungrouping_keep_the_outputs(nodes, kind):
    design = residual()
    expected = run(design)
    group = design.group(nodes, kind=kind)
    designs.assert_same_outputs(run(design), expected, 0)
    design.ungroup(group)
    designs.assert_same_outputs(run(design), expected, 0)


def test_editing_a_block_changes_every_instance_each_with_its_own_weights():
    design = residual()
    block = design.group(["conv2d_2", "batch_norm2d", "add", "relu"], "Residual")
    design.repeat(block, 3)
    design.set("blocks.1.conv2d_2", kernel_size=1)
    weights = [design.parameters[f"blocks.{index}.conv2d_2.weight"] for index in range(3)]
    assert {weight.shape for weight in weights} == {(4, 4, 1, 1)}
    assert len({weight.asnumpy().tobytes() for weight in weights}) == 3
    assert design.palette()[-1].name == "Residual"
    assert "[Residual() for _ in range(3)]" in design.to_code()


def test_an_exposed_attribute_is_each_instances_own():
    design = chain(CONV, "ReLU")
    design.repeat(design.group(["conv2d", "relu"], "Stage"), 2)
    design.expose("blocks.0.conv2d", "out_channels", "width")
    design.set("blocks.1", width=9)
    design.set("blocks.0.conv2d", out_channels=5)
    assert [p.shape[:2] for p in design.parameters.values()] == [(5, 1), (9, 5)]


def test_a_block_cannot_hold_itself():
    design = chain("ReLU")
    block = design.group(["relu"], "Loop")
    with pytest.raises(cc.CellcraftError, match="cannot contain itself"):
        design.add("Loop", into=block)


def test_removing_the_first_call_keeps_the_member_for_the_others():
    net, arrays = designs.recorded_network("lenet5")
    design = cc.Design.from_cell(net, arrays["in/0"])
    design.remove("relu")
    assert ("conv1", "pool") in flow(design)
    assert [a for a in addresses(design) if a.startswith("relu")] == ["relu", "relu#2", "relu#3"]


def test_copies_travel_between_designs_with_their_blocks():
    source, target = designs.small("resnet8"), chain(("Conv2d", {"out_channels": 16}))
    text = source.copy(["blocks.1"])
    target.paste(text, after="conv2d")
    assert str(target.outputs["output"]) == "N×32×4×4 float32"
    target.paste(text)
    assert len(target.document.blocks) == 2


def test_frozen_weights_stay_and_shared_ones_are_one():
    design = chain(*[("Dense", {"out_channels": 3}), "Tanh"] * 3, shape=("N", 3))
    design.freeze("dense")
    design.share("dense_3", "dense_2")
    before = {name: p.asnumpy() for name, p in design.parameters.items()}
    net = design.cell
    model = cc.Model(net, cc.nn.MSELoss(), cc.nn.SGD(net.trainable_params()))
    model.train_step(np.ones((2, 3), "float32"), np.ones((2, 3), "float32"))
    changed = [name for name, p in design.parameters.items() if (p.asnumpy() != before[name]).any()]
    assert changed == ["dense_2.weight", "dense_2.bias"]
    assert net.dense_3.weight is net.dense_2.weight
    design.remove("dense_2")
    assert design.parameters["dense_3.weight"] is net.dense_2.weight


def test_edits_from_several_threads_all_land():
    design = chain()
    threads = [
        threading.Thread(target=lambda: [design.add("ReLU") and design.problems for _ in range(20)])
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(design.nodes) == 82
    assert len(flow(design)) == 81


def test_a_long_chain_needs_no_recursion():
    layers = cc.nn.SequentialCell([cc.nn.ReLU() for _ in range(3000)])
    design = cc.Design.from_cell(layers, np.ones((1, 2)))
    design.add("Tanh", loose=True)
    design.ungroup("layers")
    assert run(design)[0].shape == (2, 2)
    assert design.to_code().count("\n") > 6000


def test_nesting_has_a_limit():
    design = chain("ReLU")
    with pytest.raises(cc.CellcraftError, match="64 levels"):
        node = "relu"
        for _ in range(65):
            node = design.group([node])
    assert run(design)[0].shape == (2, 1, 8, 8)


def test_receptive_fields_and_costs_are_the_textbooks():
    design = cc.templates.lenet5(shape=(1, 32, 32))
    assert [design.node(n).receptive_field for n in ("conv1", "pool1", "conv2", "pool2")] == [
        5,
        6,
        14,
        16,
    ]
    assert design.summary().parameters == 61_706
    assert design.summary().multiply_adds == 117_600 + 240_000 + 48_000 + 10_080 + 840


def test_a_seed_gives_the_same_weights_whatever_was_inferred_before():
    def weights():
        cc.set_seed(5)
        design = chain(("Conv2d", {"out_channels": 41}), "Flatten", ("Dense", {"out_channels": 43}))
        return [parameter.tolist() for parameter in design.parameters.values()]

    assert weights() == weights()


@pytest.mark.parametrize(("duplicate", "shares"), [(copy.copy, True), (copy.deepcopy, False)])
def test_a_copy_is_edited_apart_and_only_a_deep_one_has_its_own_weights(duplicate, shares):
    design = cc.templates.resnet8()
    twin = duplicate(design)
    assert not cc.diff(design, twin) and not twin.can_undo
    twin.add("Softmax")
    assert "Softmax" not in design.tree()
    name, weight = next(iter(twin.parameters.items()))
    weight.set_data(np.full(weight.shape, 7, "f4"))
    assert (design.parameters[name].asnumpy() == 7).all() == shares
