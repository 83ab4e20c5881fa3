import pytest

import cellcraft as cc
from cellcraft.training.fitting import misfits
from cellcraft_kernel.graph import TensorDesc
from tests.designer import designs
from tests.designer.designs import chain


def only(design):
    (problem,) = design.problems
    return problem


def apply(problem, label):
    (fix,) = [fix for fix in problem.fixes if label in fix.label]
    fix.apply()


@pytest.mark.parametrize("name", cc.templates.TEMPLATES)
def test_templates_have_no_problems(name):
    assert cc.templates.TEMPLATES[name]().problems == []


def test_a_wrong_size_is_reported_once_at_its_cause():
    net, arrays = designs.recorded_network("lenet5")
    design = cc.Design.from_cell(net, arrays["in/0"])
    design.set("x", shape=("N", 1, 28, 28))
    problem = only(design)
    assert problem.message == (
        "fc1 (Dense) expects 400 input features, but flatten gives 256. "
        "Set fc1's in_channels to 256."
    )
    with pytest.raises(cc.CellcraftError, match="fc1"):
        design.cell  # noqa: B018
    apply(problem, "to 256")
    assert design.problems == []


def test_a_dense_layer_on_images_is_offered_a_flatten():
    design = chain("Dense")
    assert only(design).severity == "warning"
    design.set("dense", in_channels=64)
    assert only(design).severity == "error"
    assert "only the last axis of the N×1×8×8 that x gives. Flatten" in only(design).message
    apply(only(design), "Flatten")
    assert design.problems == []


def test_a_dense_layer_on_a_table_or_on_scaled_channels_is_offered_no_flatten():
    class ChannelsLast(cc.nn.Cell):
        def __init__(self):
            super().__init__()
            self.scale, self.table = (cc.Parameter(cc.ops.ones((1, 4, 4, 3))) for _ in range(2))
            self.mix, self.bias = cc.nn.Dense(3, 2), cc.nn.Dense(3, 2)

        def construct(self, x):
            return self.mix(self.scale * x.transpose(0, 2, 3, 1)) + self.bias(self.table)

    assert cc.Design.from_cell(ChannelsLast(), cc.ops.ones((2, 3, 4, 4))).problems == []


def test_a_shortcut_of_another_shape_is_offered_a_projection():
    design = chain(
        ("Conv2d", {"out_channels": 4}),
        ("Conv2d", {"out_channels": 6, "stride": 2}),
        "Add",
        shape=("N", 1, 7, 7),
    )
    design.connect("conv2d", "add")
    apply(only(design), "projection after conv2d")
    assert design.problems == []
    assert design.parameters["conv2d_3.weight"].shape == (6, 4, 1, 1)


def test_a_gap_is_offered_the_loose_end():
    design = chain("ReLU", "Tanh")
    design.disconnect("tanh")
    apply(only(design), "Connect relu")
    assert design.problems == []


def test_an_image_that_shrinks_to_nothing():
    design = chain(("Conv2d", {"kernel_size": 9, "pad_mode": "valid"}), "ReLU")
    assert only(design).node == "conv2d"
    apply(only(design), "same")
    assert design.problems == []


def test_a_softmax_before_a_cross_entropy():
    design = chain("Flatten", "Dense", "Softmax")
    assert "applies its own softmax" in only(design).message
    design.configure(loss="MSELoss")
    assert design.problems == []


def test_two_linear_layers_in_a_row():
    design = chain("Flatten", "Dense", "Dense")
    apply(only(design), "ReLU")
    assert design.problems == []


def test_a_branch_to_nowhere_is_a_warning_and_does_not_run():
    design = chain("ReLU")
    design.connect("x", design.add("Tanh", loose=True))
    assert "leads to no output" in only(design).message
    design.add("Conv2d", loose=True)
    assert designs.errors(design) == []
    assert designs.outputs(design.cell, designs.examples(design))[0].min() == 0


def test_the_problem_shows_at_the_edit_that_causes_it_and_the_draft_saves(tmp_path):
    design = cc.templates.lenet5()
    broken = []
    for step in range(20):
        if step == 2:
            design.set("conv2", in_channels=3)
        else:
            design.add("Tanh", after="fc1")
        broken.append([problem.node for problem in design.problems])
    assert broken == [[], [], *[["conv2"]] * 18]
    design.save(tmp_path / "draft.design.json")
    assert only(cc.Design.open(tmp_path / "draft.design.json")).node == "conv2"


def test_huge_sizes_are_problems_and_take_no_memory():
    design = chain("Flatten", ("Dense", {"out_channels": 10**12}))
    assert "2 GB" in only(design).message


def test_fixes_make_a_network_fit_the_data():
    design = chain("Conv2d", shape=(1, 3, 9, 9))
    for _ in range(2):
        (problem,) = misfits(design, [TensorDesc((1, 28, 28))], (10,))
        problem.fixes[0].apply()
    assert list(misfits(design, [TensorDesc((1, 28, 28))], (10,))) == []
    assert str(design.outputs["output"]) == "N×10 float32"


def test_an_add_with_one_input_offers_the_shortcuts_that_fit():
    design = cc.Design()
    for index, name in enumerate(["Conv2d", "ReLU", "Conv2d", "BatchNorm2d", "ReLU", "Conv2d"]):
        design.add(name, f"n{index}")
    design.add("Add")
    (problem,) = design.problems
    assert problem.message == 'add (Add) has nothing connected to its input "other".'
    labels = [fix.label for fix in problem.fixes]
    assert labels == ["Add a shortcut from n4", "Add a shortcut from n1"]
    problem.fixes[1].apply()
    assert design.problems == []


def test_a_second_call_of_a_container_is_not_offered_the_size_of_a_layer_inside():
    design = chain("BatchNorm2d", shape=("N", 3, 4, 4))
    layers = design.group(["batch_norm2d"], "layers", kind="SequentialCell")
    design.add("Conv2d", out_channels=5)
    design.call_again(layers)
    problem = only(design)
    assert "expects 3" in problem.message and problem.fixes == ()


def test_a_layer_that_is_kept_without_sizes_is_an_error():
    design = chain("ReLU", shape=("N", 3, 4, 4))
    design.add("Conv2d", "first", loose=True, in_channels=3, out_channels=3)
    design.add("Conv2d", "second", after="first")
    design.group(["first", "second"], "layers", kind="SequentialCell")
    design.call_again("layers.0", after="relu")
    assert design.problems[0].node == "layers.1"
    with pytest.raises(cc.CellcraftError, match="no input reaches it"):
        design.to_code()
