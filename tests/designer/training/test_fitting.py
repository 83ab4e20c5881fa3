import numpy as np
import pytest

import cellcraft as cc
from cellcraft.bundled import MODELS
from tests.designer.training.stacks import stack, trainer


def pictures(side):
    inputs = np.random.default_rng(0).random((12, 1, side, side), np.float32)
    return [cc.data.Dataset(inputs, np.arange(12) % 3)]


@pytest.mark.parametrize("files", [["garments.onnx"], ["garments.prototxt", "garments.caffemodel"]])
def test_an_imported_classifier_gets_a_new_last_layer(files):
    design = cc.Design.open(*(MODELS / name for name in files))
    kept = {name for name in design.parameters if not name.startswith("scores")}
    run = trainer(design, pictures(28))
    run.fit_network()
    assert design.parameters.keys() == kept | {"dense.weight", "dense.bias"}
    assert not [node for node in design.nodes if "Softmax" in node.type]
    assert run.step().steps == 1


def test_pictures_of_another_size_are_named_as_the_cause():
    design = cc.Design.open(MODELS / "garments.prototxt", MODELS / "garments.caffemodel")
    with pytest.raises(cc.CellcraftError, match="built for pictures of 28×28"):
        trainer(design, pictures(48)).fit_network()


def test_a_layer_before_a_softmax_is_resized():
    design = stack(4, outputs=5)
    design.add("LogSoftmax")
    trainer(design, loss="NLLLoss").fit_network()
    assert [node.type for node in design.nodes[-3:]] == ["Dense", "LogSoftmax", "Output"]
    assert design.parameters["scores.bias"].shape == (2,)


def test_data_of_one_class_is_refused():
    data = cc.data.load(np.zeros((4, 2)), ["a"] * 4)
    assert "one class" in trainer(stack(4), [data]).problems[0].message
