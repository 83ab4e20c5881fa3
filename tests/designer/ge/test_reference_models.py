"""Public Caffe and TensorFlow models, against what other runtimes computed."""

import graphlib
import gzip
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import cellcraft as cc
from cellcraft import ge
from tests import reference

pytestmark = reference.needs_folder

FOLDER = reference.FOLDER / "models"
MODELS = {
    each.id: each.values[0]
    for each in reference.models("caffe", "caffe-architecture", "tensorflow")
    if each.id
}


def named(*formats):
    return [name for name, entry in MODELS.items() if entry["format"] in formats] or [None]


def files(name):
    return [FOLDER / file for file in MODELS[name]["files"]]


def run_exported(name, path, outputs, feeds):
    if name != "mobilenet_025_128":
        return onnxruntime.InferenceSession(path).run(outputs, feeds)
    # This network magnifies rounding: with AVX2, onnxruntime's float32 is 1.4 tolerances from the
    # exact result of the same file. Float64 holds the file to its tolerance on every processor.
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            wide = onnx.numpy_helper.to_array(tensor).astype("f8")
            tensor.CopyFrom(onnx.numpy_helper.from_array(wide, tensor.name))
    for node in model.graph.node:
        if node.op_type == "Cast":
            node.attribute[0].i = onnx.TensorProto.DOUBLE
    return ReferenceEvaluator(model).run(outputs, {k: v.astype("f8") for k, v in feeds.items()})


@pytest.mark.parametrize("name", [n for n in named("caffe", "tensorflow") if n != "kws_gru"])
def test_a_model_matches_its_reference_as_opened_saved_built_and_exported(name, tmp_path):
    entry, recorded = MODELS[name], np.load(FOLDER / MODELS[name]["reference"])
    feeds = {key: recorded[f"in:{key}"] for key in entry["inputs"]}
    shapes, outputs = {key: array.shape for key, array in feeds.items()}, list(entry["outputs"])
    design = cc.Design.open(*files(name), inputs=shapes, outputs=outputs)
    design.save(tmp_path / "net.design.json")
    report = design.export(tmp_path / "net.onnx", inputs=feeds)
    built = cc.Model.load(ge.build_model(design).save()).predict(*feeds.values())

    assert design.problems == []
    assert not interleaved_groups(design)
    assert report.checked_with == "Cellcraft and onnxruntime"
    for results in (
        design.run(feeds).values(),
        cc.Design.open(tmp_path / "net.design.json").run(feeds).values(),
        run_exported(name, tmp_path / "net.onnx", outputs, feeds),
        built if isinstance(built, tuple) else [built],
    ):
        for key, result in zip(outputs, results, strict=True):
            np.testing.assert_allclose(result, recorded[f"out:{key}"], entry["rtol"], entry["atol"])


@pytest.mark.parametrize("cut", [None, {"Mfcc:0": (1, 25, 10)}])
def test_a_while_loop_opens_draws_and_says_that_it_cannot_run(cut, tmp_path):
    cc.Design.open(*files("kws_gru"), inputs=cut).save(tmp_path / "net.design.json")
    design = cc.Design.open(tmp_path / "net.design.json")
    wires = {(wire.source.type, wire.target.type) for wire in design.innermost_wires}
    assert ("tf.NextIteration", "tf.Merge") in wires
    assert b"NextIteration" in design.picture("svg")
    assert any("while loop" in problem.message for problem in ge.check_support(design))
    assert not any("nothing connected" in problem.message for problem in design.problems)
    with pytest.raises(cc.CellcraftError):
        ge.build_model(design)


def mnist(name, header):
    content = gzip.decompress(reference.path("data", "mnist", f"t10k-{name}-ubyte.gz").read_bytes())
    return np.frombuffer(content, "u1", offset=header)


def test_lenet_scores_its_listed_accuracy():
    graph = ge.parse_caffe(*files("lenet_v1"), inputs={"data": ("N", 1, 28, 28)})
    images = mnist("images-idx3", 16).reshape(10, -1, 1, 28, 28) / np.float32(256)
    guesses = np.concatenate([graph.run(batch)["prob"].argmax(1) for batch in images])
    accuracy = (guesses == mnist("labels-idx1", 8)).mean()
    assert accuracy == MODELS["lenet_v1"]["mnist_test_accuracy"]


def test_a_caffemodel_finds_the_prototxt_beside_it():
    alone, both = cc.Design.open(files("lenet_v1")[1]), cc.Design.open(*files("lenet_v1"))
    assert alone.to_json() == both.to_json()
    np.testing.assert_array_equal(alone.parameters["ip2/bias"], both.parameters["ip2/bias"])


# The counts that are commonly given for these networks. Moving statistics are left out.
PARAMETERS = {
    "alexnet": 60_965_224,
    "googlenet": 6_998_552,
    "squeezenet_v1_1": 1_235_496,
    "lenet_train_test": 431_080,
    "mobilenet_v1": 4_231_976,
    "mobilenet_v2": 3_504_872 + 32 * 32 + 2 * 32,  # This file's first block has an expansion too.
}


def interleaved_groups(design):
    """The nodes and groups that have a cycle among them, for which a wire must point upward."""
    sources = {}
    for wire in design.wires:
        routes = [[wire.source], [wire.target]]
        for route in routes:
            while route[0].parent:
                route.insert(0, route[0].parent)
        start, end = next(pair for pair in zip(*routes, strict=False) if pair[0].id != pair[1].id)
        sources.setdefault(end.address, set()).add(start.address)
    try:
        graphlib.TopologicalSorter(sources).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


@pytest.mark.parametrize("name", named("caffe-architecture"))
def test_an_architecture_opens_with_every_shape_and_is_drawn(name):
    # A Data layer does not say what its database holds.
    inputs = None if MODELS[name]["inputs"] else {"data": ("N", 1, 28, 28)}
    design = cc.Design.open(*files(name), inputs=inputs)
    assert design.problems == []
    assert all(all(info.outputs) for info in design.nodes if not info.is_scope)
    assert design.summary().trainable == PARAMETERS.get(name, design.summary().trainable)
    picture = design.picture("dot").decode()
    assert len(re.findall(r"node\d+ -> ", picture)) == len(design.wires)
    assert not interleaved_groups(design)


def test_a_train_test_file_trains_from_its_fillers():
    graph = ge.parse_caffe(*files("lenet_train_test"), phase="TRAIN")
    assert [problem.node for problem in graph.problems] == ["data"]
    graph.set("data", shape=("N", 1, 28, 28))
    assert list(graph.outputs) == ["loss"]
    model = cc.Model(graph, optimizer=cc.nn.Momentum(graph.cell.trainable_params(), 0.02, 0.9))
    images = mnist("images-idx3", 16).reshape(-1, 1, 28, 28) / np.float32(256)
    labels = mnist("labels-idx1", 8).astype("i4")
    losses = [model.train_step(images[at:][:50], labels[at:][:50]) for at in range(0, 3000, 50)]
    assert losses[0] > 2 and np.mean(losses[-10:]) < 0.5


def test_the_manuals_abs_goes_between_const_and_add():
    graph = ge.parse_tensorflow(*files("ge_sample_tf_test"))
    recorded, original = np.load(FOLDER / MODELS["ge_sample_tf_test"]["reference"]), graph.to_json()
    feeds = {name: recorded[f"in:{name}"] for name in ("input1:0", "input2:0")}
    nodes = {node.get_name(): node for node in graph.get_all_nodes()}
    graph.remove_edge(nodes["const1"], 0, nodes["input3_add"], 1)
    inserted = graph.add_node_by_op(ge.op.Abs("input3_abs"))
    graph.add_data_edge(nodes["const1"], 0, inserted, 0)
    graph.add_data_edge(inserted, 0, nodes["input3_add"], 1)

    assert nodes["input3_add"].get_in_data_node(1) == (inserted, 0)
    # The file's const1 is all ones, on which an Abs would not show.
    graph.assign("const1", np.full((3, 3, 3, 3), -1, "f4"))
    reference.assert_close(graph.run(feeds)["output:0"], recorded["out:output:0"])
    assert [graph.undo() for _ in range(6)] == [True] * 5 + [False]
    assert graph.to_json() == original
    assert nodes["const1"].get_attr("value").min() == 1
