"""Building a graph into a model file, with each of the build options."""

import subprocess
import sys

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import ge
from cellcraft.ge import ir_option, op
from tests import reference
from tests.designer.ge import sample

X = np.random.default_rng(0).normal(size=(3, 4)).astype("f4")
W = np.random.default_rng(1).normal(size=(2, 4)).astype("f4")


def small():
    x = op.Data("x", shape=(1, 4))
    weight = op.TransposeD("turned", x=op.Const("w", W, trainable=True), perm=[1, 0])
    product = op.MatMul("product", x1=op.Dropout("dropout", x=x), x2=weight)
    graph = ge.Graph().set_inputs(x).set_outputs(op.Relu("y", x=op.Identity("same", x=product)))
    graph.add_node_by_op(op.Abs("unused", x=x))
    return graph


def test_the_manuals_model_runs_in_a_fresh_process(tmp_path):
    ge.build_initialize({ir_option.SOC_VERSION: "CPU"})
    file = ge.save_model(tmp_path / "ir_build_sample1", ge.build_model(sample.graph(), {}))
    ge.build_finalize()
    np.save(tmp_path / "x.npy", sample.X)
    script = (
        "import cellcraft as cc, numpy as np\n"
        "np.savez('y.npz', *cc.Model.load('ir_build_sample1.cellcraft').predict(np.load('x.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=file.parent, check=True)
    for found, expected in zip(
        np.load(tmp_path / "y.npz").values(), sample.expected(), strict=True
    ):
        reference.assert_close(found, expected)


def test_a_build_folds_constants_drops_what_does_nothing_and_leaves_the_graph():
    graph = small()
    before, model = graph.to_json(), ge.build_model(graph)
    assert graph.to_json() == before
    kinds = sorted(node.type for node in model.graph.get_all_nodes())
    assert kinds == ["Const", "Data", "MatMul", "Relu"]
    graph.parameters["w"].set_data(cc.Tensor(0 * W))
    reference.assert_close(model.predict(X[:1]), np.maximum(X[:1] @ W.T, 0))


@pytest.mark.parametrize(
    ("options", "batch"),
    [
        ({"input_shape": "x:3,4"}, "3"),
        ({"input_shape": {"x": (3, 4)}, "precision_mode": "must_keep_origin_dtype"}, "3"),
        ({"input_shape": "x:-1,4", "dynamic_batch_size": "1,3"}, "N"),
        ({"dynamic_batch_size": [1, 3]}, "N"),
    ],
)
def test_options_set_the_inputs_shape(options, batch):
    model = ge.build_model(small(), options)
    assert str(model.graph.inputs["x"].shape[0]) == batch
    reference.assert_close(cc.Model.load(model.save()).predict(X), np.maximum(X @ W.T, 0))


def test_options_choose_the_outputs_and_their_dtype():
    model = ge.build_model(small(), {"out_nodes": "product:0;unused:0", "output_type": "FP16"})
    product, sizes = map(np.asarray, model.predict(X[:1]))
    assert product.dtype == sizes.dtype == "float16"
    reference.assert_close(product, X[:1] @ W.T, 1e-3)
    reference.assert_close(sizes, np.abs(X[:1]), 1e-3)


def test_global_options_hold_until_finalize():
    ge.build_initialize({"output_type": "FP16"})
    during = ge.build_model(small())
    ge.build_finalize()
    models = during, ge.build_model(small())
    assert [model.graph.outputs["y"].dtype for model in models] == ["float16", "float32"]


def test_cells_and_operators_are_built_together():
    design = cc.templates.mlp()
    design.add("ge.SoftmaxV2")
    x = np.random.default_rng(0).normal(size=(2, *design.inputs["x"].shape[1:])).astype("f4")
    built = cc.Model.load(ge.build_model(design).save())
    reference.assert_close(built.predict(x), design.run(x)["output"])


@pytest.mark.parametrize(
    "ask",
    [
        lambda _: ge.build_initialize({"soc_version": "Ascend310P3"}),
        lambda _: ge.build_model(small(), {"soc_version": "Ascend910B1"}),
        lambda folder: ge.build_model(small()).save(folder / "net.om"),
        lambda folder: ge.save_model(folder / "net.om", ge.build_model(small())),
    ],
)
def test_asking_for_ascend_points_to_the_exports(ask, tmp_path):
    with pytest.raises(cc.CellcraftError, match=r"CANN toolchain.*net\.onnx.*net\.mindir"):
        ask(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_support_is_never_claimed_for_ascend():
    assert ge.check_support(small(), "CPU") == []
    assert "CANN" in ge.check_support(small(), "Ascend310")[0].message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"insert_op_conf": "aipp.cfg"}, "does not implement the option 'insert_op_conf'"),
        ({"precision_mode": "force_fp16"}, "must_keep_origin_dtype"),
        ({"soc_version": "TPU"}, "CPU"),
        ({"input_shape": "x=1,4"}, "is written as"),
        ({"input_shape": "z:1,4"}, "no input 'z'"),
        ({"input_shape": "x:1,5"}, "product"),
        ({"dynamic_batch_size": "many"}, "is written as"),
        ({"out_nodes": "produce:0"}, "product"),
        ({"output_type": "BF16"}, "FP32"),
    ],
)
def test_an_option_is_never_ignored(options, cause):
    with pytest.raises(cc.CellcraftError, match=cause):
        ge.build_model(small(), options)
