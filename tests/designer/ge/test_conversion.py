"""Designs of Cells, as GE operators and as the code that builds those."""

import numpy as np
import pytest

import cellcraft as cc
from tests import reference
from tests.designer import every_node
from tests.designer.codegen.test_every_node import check_all
from tests.designer.ge.round_trips import rebuilt_from_code

TEMPLATES = ("mlp", "lenet5", "resnet8", "unet", "lstm_classifier", "transformer_encoder")


def is_all_operators(design):
    kinds = {info.type.partition(".")[0] for info in design.nodes}
    return kinds <= {"ge", "Input", "Output", "Scope"}


def test_every_node_type_computes_the_same_as_builder_code(tmp_path):
    def run(name, design, inputs):
        if name.startswith(("lstm", "gru")):  # They are unrolled, for a fixed number of steps.
            for start, array in zip(design.inputs, inputs, strict=True):
                design.set(start, shape=array.shape)
        graph = rebuilt_from_code(design, tmp_path)
        assert isinstance(graph, cc.ge.Graph) and is_all_operators(graph)
        return graph.run(dict(zip(design.inputs, inputs, strict=True))).values()

    check_all(every_node.cases(), run)


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_keeps_its_results_its_weights_and_its_free_batch(name):
    design = getattr(cc.templates, name)()
    converted, (desc,) = design.as_operators(), design.inputs.values()
    assert is_all_operators(converted) and converted.problems == []
    assert converted.parameters.keys() == design.parameters.keys()
    for batch in (1, 7):
        x = np.random.default_rng(0).uniform(0, 4, (batch, *desc.shape[1:])).astype(desc.dtype)
        reference.assert_close(*converted.run(x).values(), *design.run(x).values())


def test_without_its_weights_file_the_code_starts_as_the_design_does():
    design, module = cc.templates.resnet8(), {}
    exec(design.to_code("ge"), module)
    assert module["build"]().problems == []
    fresh = module["build"]().parameters
    for name, parameter in design.parameters.items():
        expected, found = parameter.asnumpy(), fresh[name].asnumpy()
        assert found.std() == pytest.approx(expected.std(), rel=0.2), name
        assert found.mean() == pytest.approx(expected.mean(), abs=0.05), name


@pytest.mark.parametrize("name", ["mnist_8", "yunet"])
def test_a_parsed_onnx_model_becomes_operators(name):
    recorded = np.load(reference.path("models", "onnx", f"{name}.npz"))
    feeds = {key[3:]: array for key, array in recorded.items() if key.startswith("in:")}
    shapes = {key: array.shape for key, array in feeds.items()}
    graph = cc.ge.parse_onnx(reference.path("models", "onnx", f"{name}.onnx"), inputs=shapes)
    converted = graph.as_operators()
    assert is_all_operators(converted)
    for key, result in converted.run(feeds).items():
        reference.assert_close(result, recorded[f"out:{key}"], 1e-4)


def test_code_without_imported_weights_says_that_they_are_missing():
    graph, module = cc.Design.open(reference.path("models", "caffe", "lenet_v1.caffemodel")), {}
    exec(graph.to_code("ge"), module)
    assert "no values" in module["build"]().problems[0].message


def test_a_product_with_a_vector_on_either_side_becomes_operators():
    class Products(cc.nn.Cell):
        def construct(self, x):
            return x @ x[0, 0], x[0, :, 0] @ x, x[0, 0] @ x[1, 1]

    x = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
    converted = cc.Design.from_cell(Products(), x).as_operators()
    expected = x @ x[0, 0], x[0, :, 0] @ x, x[0, 0] @ x[1, 1]
    for found, wanted in zip(converted.run(x).values(), expected, strict=True):
        reference.assert_close(found, wanted)
