"""Writing `.ms` files: read back here, and run in MindSpore Lite itself."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft.formats.lite.tables import PRIMITIVES, Record
from tests import reference
from tests.designer import designs, every_node
from tests.designer.files import runtimes

NOT_FOR_LITE = {
    f"{name}_function" for name in ("round", "arithmetic", "along_axes", "gathers", "shapes")
}


@pytest.mark.parametrize("name", ["resnet8", "unet", "lstm_classifier", "llama"])
def test_a_template_comes_back_with_its_names_and_free_sizes(name, tmp_path):
    design = designs.randomise(designs.small(name))
    assert design.export(tmp_path / "net.ms").checked_with == "Cellcraft"
    again = cc.Design.open(tmp_path / "net.ms")
    assert (again.inputs, again.outputs) == (design.inputs, design.outputs)
    inputs = designs.examples(design, batch=5)
    designs.assert_same_outputs(*[designs.outputs(d.cell, inputs) for d in (again, design)])


def test_normalisations_and_activations_join_their_convolutions(tmp_path):
    layers = [("Conv2d", {"out_channels": 4, "kernel_size": 3}), "BatchNorm2d", "ReLU"]
    designs.chain(*layers, *layers).export(tmp_path / "net.ms")
    nodes = Record((tmp_path / "net.ms").read_bytes(), 0, "Model").nodes
    expected = ["Transpose", "Conv", "Conv", "Transpose"]
    assert [node.primitive.code for node in nodes] == [PRIMITIVES[name] for name in expected]


def test_what_lite_lacks_is_named_and_nothing_is_written(tmp_path):
    with pytest.raises(cc.CellcraftError, match=r"best \(TopK\).*MindSpore Lite"):
        designs.chain(("TopK", {"name": "best", "k": 2})).export(tmp_path / "net.ms")
    assert list(tmp_path.iterdir()) == []


def with_fixed_sizes(cases):
    """A recurrence is written step by step, so the number of its steps must be fixed."""
    for design, inputs, _ in cases.values():
        if (problem := design.export_problems()[".ms"]) and "fixed sizes" in problem.message:
            for name, array in zip(design.inputs, inputs, strict=True):
                design.set(name, shape=array.shape)
    return cases


@pytest.mark.peer
def test_lite_runs_every_template(tmp_path):
    runtimes.check_in("lite", with_fixed_sizes(runtimes.templates(batch=3)), 2e-4, tmp_path)


@pytest.mark.peer
def test_lite_runs_every_node_type_that_is_not_named_beforehand(tmp_path):
    cases = with_fixed_sizes(every_node.cases())
    assert {n for n, case in cases.items() if case[0].export_problems()[".ms"]} == NOT_FOR_LITE
    written = {name: case for name, case in cases.items() if name not in NOT_FOR_LITE}
    for name, (design, _, _) in written.items():
        report = design.export(tmp_path / "net.ms")
        assert report.checked_with == "Cellcraft", f"{name}: {report}"
    runtimes.check_in("lite", written, 1e-3, tmp_path)


@pytest.mark.peer
def test_lite_runs_its_converters_model_after_a_round_trip(tmp_path):
    design = cc.Design.open(reference.path("mindspore", "lite", "resnet.ms"))
    inputs = [np.random.default_rng(0).random(d.sizes, np.float32) for d in design.inputs.values()]
    case = design, inputs, designs.outputs(design.cell, inputs)
    runtimes.check_in("lite", {"resnet": case}, 1e-4, tmp_path)
