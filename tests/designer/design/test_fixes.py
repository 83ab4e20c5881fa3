"""A fix is offered only if it helps, and its label says where it acts and all that it changes."""

import copy
import random
import re

import numpy as np
import onnx
import pytest

import cellcraft as cc
from cellcraft.design.review import trial
from tests.designer import designs
from tests.designer.designs import chain, errors
from tests.designer.files import models

VALUES = {
    "out_channels": [3, 8, 32],
    "in_channels": [2, 5],
    "num_features": [3, 7],
    "stride": [1, 2, 3],
    "kernel_size": [1, 2, 5, 33],
    "padding": [0, 1, 2],
    "pad_mode": ["same", "valid", "pad"],
    "dtype": ["float16", "int32"],
}


def labels(problem):
    return [fix.label for fix in problem.fixes]


def damage(design, chooser):
    node = chooser.choice(design.nodes)
    names = [name for name in VALUES if name in node.node_type.attributes]
    ways = [lambda: design.remove(node.id), lambda: design.disconnect(node.id)]
    ways += [lambda: design.add(chooser.choice(["Conv2d", "MaxPool2d", "Dense"]), after=node.id)]
    ways += [lambda n=n: design.set(node.id, **{n: chooser.choice(VALUES[n])}) for n in names]
    try:
        chooser.choice(ways)()
    except cc.CellcraftError:
        damage(design, chooser)


def broken(name, seed):
    chooser, design = random.Random(f"{name} {seed}"), designs.small(name)
    if seed % 2:  # As it is when traced, with every size written down.
        design = cc.Design.from_cell(design.cell, *design.inputs.values())
    while not errors(design) or chooser.random() < 0.4:
        damage(design, chooser)
    return design


@pytest.mark.parametrize("name", cc.templates.TEMPLATES)
def test_every_fix_of_a_broken_template_leaves_fewer_errors_and_says_what_it_did(name):
    offered = 0
    for design in (broken(name, seed) for seed in range(6)):
        text, nodes = design.to_json(), {node.id: node for node in design.nodes}
        before = {problem.node_id for problem in errors(design)}
        for problem, fix in [(each, fix) for each in design.problems for fix in each.fixes]:
            assert design.to_json() == text
            fix.apply()
            after = {each.node_id for each in errors(design)}
            assert after < before if problem.severity == "error" else after <= before, fix.label
            assert any(re.search(rf"\b{re.escape(n.address)}\b", fix.label) for n in nodes.values())
            for node in design.nodes:
                old = nodes.get(node.id, node)
                for key in (old.attributes.keys() | node.attributes.keys()) - {"name"}:
                    if node.kind != "block" and old.attributes.get(key) != node.attributes.get(key):
                        is_said = old.address in fix.label or re.search(r"in all|more", fix.label)
                        assert is_said, (fix.label, node, key)
            offered += 1
            design.undo()
    assert offered


@pytest.mark.parametrize("traced", [False, True])
def test_a_wider_stem_is_mended_in_the_one_block_that_it_breaks(traced):
    design = designs.small("resnet18")
    names = set(design.parameters)
    if traced:
        design = cc.Design.from_cell(design.cell, *design.inputs.values())
        design.set("bn1", num_features=32)
    design.set("conv1", out_channels=32)
    (problem,) = design.problems
    assert "in this BasicBlock only" in problem.fixes[0].label
    problem.fixes[0].apply()
    assert design.problems == []
    assert set(design.parameters) - names == {"layer1.0.conv2d.weight"}
    (x,) = designs.examples(design)
    assert design.run(x)["output"].shape == (2, 3)
    assert "class BasicBlock(" in design.to_code("torch")


def test_a_variant_is_edited_apart_from_its_class():
    design = designs.small("resnet18")
    design.set("conv1", out_channels=32)
    design.problems[0].fixes[0].apply()
    design.remove("layer1.0.relu#2", "layer1.0.relu")
    assert design.node("layer1.1.relu#2").reuses is design.node("layer1.1.relu")
    assert cc.Design.from_json(design.to_json()).tree() == design.tree()


def test_a_fault_of_every_instance_is_mended_in_all_of_them():
    design = designs.small("resnet18")
    design.disconnect("layer1.0.bn2")
    assert labels(design.problems[0]) == [
        "Connect layer1.0.conv2 to layer1.0.bn2, in all 5 instances of BasicBlock"
    ]
    design.problems[0].fixes[0].apply()
    assert design.problems == []


def residual(*layers, shape=("N", 4, 8, 8), merge="Add"):
    design = chain(*layers, merge, shape=shape)
    design.connect("x", design.nodes[-2].id)
    return design


@pytest.mark.parametrize(
    ("design", "message", "fixes"),
    [
        (
            lambda: residual(("Conv2d", {"out_channels": 6}), "ReLU"),
            "add (Add) cannot combine the N×6×8×8 of relu with the N×4×8×8 of x. Their channels "
            "differ, because conv2d turns 4 into 6.",
            [
                "Add a 1×1 projection after x, to 6 channels, on its way to add",
                "Set conv2d's out_channels to 4",
            ],
        ),
        (
            lambda: residual(("Conv2d", {"out_channels": 4, "pad_mode": "valid"})),
            "add (Add) cannot combine the N×4×6×6 of conv2d with the N×4×8×8 of x. Their sizes "
            "differ, because conv2d, with no padding, turns 8×8 into 6×6.",
            [
                'Set conv2d\'s pad_mode to "same"',
                "Resize the output of conv2d to 8×8, on its way to add",
            ],
        ),
        (
            lambda: residual(("Dense", {"out_channels": 6}), shape=("N", 5, 4)),
            "add (Add) cannot combine the N×5×6 of dense with the N×5×4 of x. Their features "
            "differ, because dense turns 4 into 6.",
            [
                "Add a Dense projection after x, to 6 features, on its way to add",
                "Set dense's out_channels to 4",
            ],
        ),
        (
            lambda: residual(("Conv2d", {"stride": 2}), merge=("Concat", {"axis": 1})),
            "concat (Concat) cannot combine the N×16×4×4 of conv2d with the N×4×8×8 of x. Their "
            "sizes differ, because conv2d, with stride 2, turns 8×8 into 4×4.",
            [
                "Set conv2d's stride to 1",
                "Resize the output of conv2d to 8×8, on its way to concat",
            ],
        ),
    ],
)
def test_branches_that_do_not_fit_are_named_with_the_cause(design, message, fixes):
    (problem,) = design().problems
    assert (problem.message, labels(problem)) == (message, fixes)


@pytest.mark.parametrize("layer", ["Conv2d", "MaxPool2d"])
def test_a_padding_without_its_pad_mode(layer):
    design = chain((layer, {"name": "layer", "padding": 1, "kernel_size": 3, "stride": 1}))
    (problem,) = design.problems
    assert labels(problem) == ['Set layer\'s pad_mode to "pad"', "Set layer's padding to 0"]
    problem.fixes[0].apply()
    assert design.outputs["output"].shape[2:] == (8, 8)


@pytest.mark.parametrize(
    ("name", "node"), [("unet", "down.0.second.conv"), ("mobilenet", "blocks.0.depthwise")]
)
def test_a_fault_that_hides_itself_in_later_instances_is_mended_in_all(name, node):
    design = designs.small(name)
    design.set(node, padding=1)
    fix = design.problems[0].fixes[0]
    assert "pad_mode" in fix.label and "in all" in fix.label
    fix.apply()
    assert design.problems == []


def test_a_depthwise_convolution_is_fitted_to_a_narrower_input():
    design = designs.small("mobilenet")
    design.set("blocks.0.pointwise", out_channels=5)
    design.problems[0].fixes[0].apply()
    assert design.problems == []
    assert design.parameters["blocks.1.depthwise.weight"].shape == (5, 1, 3, 3)


def test_one_missing_flatten_is_one_problem_and_training_offers_the_same_fix():
    design = cc.templates.lenet5()
    design.remove("flatten")
    (problem,) = design.problems
    assert labels(problem) == ["Insert a Flatten before fc1"]
    data = cc.data.Dataset(np.zeros((20, 1, 28, 28), np.float32), np.arange(20) % 10)
    (obstacle,) = cc.Trainer(design, data).problems
    assert labels(obstacle) == labels(problem)


def test_training_names_a_second_output_and_keeps_a_float_inputs_dtype():
    design = chain("Flatten", ("Dense", {"dtype": "float16"}))
    design.set("x", dtype="float16")
    design.connect("flatten", design.add("Output", "features", loose=True))
    data = cc.data.Dataset(np.zeros((20, 1, 4, 4), np.float32), np.arange(20) % 10)
    (obstacle,) = cc.Trainer(design, data).problems
    assert obstacle.message.endswith("has 2: output, features.")
    obstacle.fixes[1].apply()
    (obstacle,) = cc.Trainer(design, data).problems
    assert labels(obstacle) == ["Set x's shape to N×1×4×4"]
    obstacle.fixes[0].apply()
    assert str(design.inputs["x"]) == "N×1×4×4 float16"


def test_a_label_names_the_layers_that_share_the_argument():
    design = designs.small("resnet8")
    design.add("Add", after="blocks.2")
    design.connect(design.add("Parameter", shape=(1, 8, 3, 2)), "add")
    assert (
        "Set blocks.2.downsample.0's out_channels to 8 (also for blocks.2.conv1, blocks.2.conv2)"
        in labels(design.problems[0])
    )


def test_a_layer_on_an_input_of_another_dtype():
    design = cc.templates.lenet5()
    design.set("x", dtype="float16")
    (problem,) = design.problems
    assert "float32 weights, but x gives float16" in problem.message
    assert labels(problem) == [
        'Set x\'s dtype to "float32"',
        "Insert a Cast to float32 between x and conv1",
    ]


def test_mixed_dtypes_at_an_onnx_operator_are_an_error_whose_fixes_export(tmp_path):
    design = cc.Design.open(models.path_of("mnist_8"))
    design.set("Input3", dtype="float16")
    for index in range(2):
        mended = copy.copy(design)
        (problem,) = mended.problems
        assert (problem.node, problem.severity) == ("Convolution28", "error")
        problem.fixes[index].apply()
        mended.export(tmp_path / "net.onnx")
        onnx.checker.check_model(tmp_path / "net.onnx", full_check=True)


def test_fixes_are_tried_only_when_they_are_read(monkeypatch):
    design = chain(("Conv2d", {"padding": 1}))
    trials, edited = [], trial.Review.working_remedies
    monkeypatch.setattr(trial.Review, "working_remedies", lambda *a: trials.append(a) or edited(*a))
    (problem,) = design.problems
    assert trials == []
    assert problem.fixes == design.problems[0].fixes and len(trials) == 1
