"""Opening ONNX files, training them, and writing them back."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import cellcraft as cc
from cellcraft import nn
from cellcraft.files import exporting
from tests import reference
from tests.designer.files import models
from tests.designer.files.models import in_onnxruntime, normal, parse

pytestmark = pytest.mark.filterwarnings("ignore:The network runs eagerly")


def opened(model, **options):
    return cc.Design.open(model.SerializeToString(), **options)


@pytest.mark.parametrize("entry", models.entries())
def test_a_reference_model_matches_and_survives_a_round_trip(entry, tmp_path):
    def assert_matches(outputs):
        for name, got in zip(design.outputs, outputs, strict=True):
            np.testing.assert_allclose(got, expected[name], entry["rtol"], entry["atol"])

    path = models.path_of(entry["name"])
    design, (inputs, expected) = cc.Design.open(path), models.recorded(entry["name"])
    assert design.problems == []
    assert not any("slow" in node.caption for node in design.nodes)
    assert_matches(design.run(inputs).values())

    design.save(tmp_path / "net.design.json")
    report = cc.Design.open(tmp_path / "net.design.json").export(tmp_path / "b.onnx", inputs=inputs)
    assert report.checked_with == "Cellcraft and onnxruntime"
    before, after = onnx.load(path), onnx.load(tmp_path / "b.onnx")
    onnx.checker.check_model(after)
    assert_matches(in_onnxruntime(after, inputs))
    assert models.weights_of(before).items() <= models.weights_of(after).items()
    kept = [(n.op_type, n.name, n.output[0]) for n in before.graph.node if n.op_type != "Constant"]
    assert sorted(kept) == sorted((n.op_type, n.name, n.output[0]) for n in after.graph.node)
    for model in (before, after):
        for field in ("node", "initializer", "value_info"):
            model.graph.ClearField(field)
    after.ir_version = before.ir_version
    assert after == before


@pytest.mark.slow
def test_minilm_agrees_with_onnxruntime_on_our_kernels(tmp_path):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    design = cc.Design.open(path)
    assert design.problems == []
    assert not any("slow" in node.caption for node in design.nodes)
    assert design.node("/encoder/layer.0/attention/").is_scope
    for batch, length in ((1, 9), (3, 40)):
        ids = np.random.default_rng(0).integers(1000, 20_000, (batch, length))
        mask = (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
        (got,) = design.run(inputs).values()
        reference.assert_close(got, in_onnxruntime(path, inputs)[0], 1e-5)
    assert design.export(tmp_path / "net.onnx").largest_difference < 1e-4


def test_mnist_8_is_given_a_new_head_and_fine_tuned(tmp_path):
    design = cc.Design.open(models.path_of("mnist_8"), outputs=["Times212_reshape0"])
    for node in [node for node in design.nodes if node.parameters]:
        design.freeze(node.id)
    design.add("Dense", name="head", after="Times212_reshape0", out_channels=10)
    design.set("Input3", shape=("N", 1, 28, 28))
    (problem,) = design.problems
    assert [fix.label for fix in problem.fixes] == ["Set Times212_reshape0's shape to (-1, 256)"]
    problem.fixes[0].apply()

    train, test = cc.data.fashion_mnist()
    optimizer = nn.Adam(design.cell.trainable_params(), 0.01)
    model = cc.Model(design, nn.CrossEntropyLoss(), optimizer, {"accuracy"})
    model.train(1, train.batch(64), progress=False)
    design.export(tmp_path / "net.onnx")
    before, after = onnx.load(models.path_of("mnist_8")), onnx.load(tmp_path / "net.onnx")
    assert after.opset_import == before.opset_import
    for name in ("Parameter5", "Parameter6", "Parameter87", "Parameter88"):
        assert models.weights_of(after)[name] == models.weights_of(before)[name]
    (scores,) = in_onnxruntime(after, {"Input3": test.inputs[:500]})
    assert (scores.argmax(1) == test.labels[:500]).mean() > 0.65


def test_imported_weights_get_the_gradients_of_finite_differences():
    model = parse("""
        g (double[N, 2, 4, 4] x) => (double[N, 3] y)
        <double[2] g = {1, 2}, double[2] b = {0, 1}, double[2, 3] w = {1, 2, 3, -1, 0, 2}> {
            n = InstanceNormalization(x, g, b)
            l = LRN<size = 2>(n)
            s = Selu(l)
            p = GlobalLpPool(s)
            f = Flatten(p)
            y = Einsum<equation = "ni,io->no">(f, w)
        }""")
    cell, x = opened(model).cell, cc.Tensor(np.float64(normal(2, 2, 4, 4)))
    parameters = cell.trainable_params()
    gradients = cc.grad(lambda x: cell(x).sum(), None, parameters)(x)
    assert len(parameters) == 3
    for parameter, gradient in zip(parameters, gradients, strict=True):
        start, step, totals = parameter.asnumpy().copy(), normal(*parameter.shape), []
        for sign in (1, -1, 0):
            parameter.set_data(start + sign * 1e-6 * np.float64(step))
            totals.append(cell(x).asnumpy().sum())
        slope = (totals[0] - totals[1]) / 2e-6
        assert (gradient.asnumpy() * step).sum() == pytest.approx(slope, rel=1e-5)


OLD_FORMS = {
    7: """s = Slice<starts = [1], ends = [9], axes = [2]>(x)
        u = Upsample<scales = [1.0, 1.0, 2.0, 2.0]>(s)
        p = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 3.0>(u)
        c = Clip<min = -0.5, max = 2.0>(p)
        a, b = Split<axis = 1>(c)
        m = ReduceMean<axes = [1]>(a)
        d = Dropout<ratio = 0.3>(m)
        y = Softmax(d)""",
    10: """k = Constant<value = float[4] {1, 1, 1.5, 2}>()
        r = Resize<mode = "linear">(x, k)
        e = Unsqueeze<axes = [0]>(r)
        q = Squeeze<axes = [0]>(e)
        y = LogSoftmax<axis = 2>(q)""",
    12: """a, b = Split<axis = 3, split = [1, 3]>(x)
        y = ReduceSum<axes = [1]>(b)""",
}


@pytest.mark.parametrize("opset", OLD_FORMS)
@pytest.mark.parametrize("asked", [None, 22])
def test_an_old_opset_is_kept_unless_a_later_one_is_asked_for(opset, asked, tmp_path):
    model = parse(
        f"g (float[N, 2, 4, 4] x) => (float[N, ?, ?, ?] y) {{ {OLD_FORMS[opset]} }}", opset
    )
    design, x = opened(model), normal(3, 2, 4, 4)
    (expected,) = in_onnxruntime(model, {"x": x})
    reference.assert_close(design.run(x)["y"], expected)
    design.add("GELU", before="y")
    report = design.export(tmp_path / "net.onnx", opset=asked)
    assert report.checked_with == "Cellcraft and onnxruntime"
    written = onnx.load(tmp_path / "net.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert written.opset_import[0].version == (asked or opset)
    reference.assert_close(in_onnxruntime(written, {"x": x})[0], nn.GELU()(expected))


def test_unknown_operators_and_metadata_survive(tmp_path):
    model = parse(
        """g (float[N, 3] x) => (float[N, 3] y, int64[?] z) <float[3] w = {1, 2, 3}> {
            [first] a = Relu(x)
            [odd] b, z = acme.Warp<i = 2, f = 0.1, s = "é", l = [1, 2], t = float[1] {5}>(a, , w)
            [last] y = Mul(b, w)
        }""",
        domains=', "acme": 3',
    )
    model.doc_string, model.graph.node[1].doc_string = "About the model.", "About the node."
    onnx.helper.set_model_props(model, {"author": "someone"})
    model.graph.node[1].attribute.add(name="empty", type=onnx.AttributeProto.INTS)
    model.graph.node[1].attribute.add(name="raw", type=onnx.AttributeProto.STRING, s=b"\xff")
    design = opened(model)
    assert [problem.node for problem in design.problems] == ["odd"]
    assert design.export_problems()[".onnx"] is None
    assert design.export_problems()[".mindir"].node == "odd"
    design.save(tmp_path / "net.design.json")
    report = cc.Design.open(tmp_path / "net.design.json").export(tmp_path / "net.onnx")
    assert "odd (onnx.acme.Warp)" in report.unchecked_because
    written = onnx.load(tmp_path / "net.onnx")
    assert models.weights_of(written) == models.weights_of(model)
    for field in ("doc_string", "metadata_props", "opset_import"):
        assert getattr(written, field) == getattr(model, field)
    assert (written.graph.input, written.graph.output) == (model.graph.input, model.graph.output)
    for node in (written.graph.node[1], model.graph.node[1]):
        node.attribute.sort(key=lambda attribute: attribute.name)
        tensor = node.attribute[-1].t
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor)))
    assert written.graph.node[1] == model.graph.node[1]
    assert opened(model, outputs=["a"]).run(np.float32([[-1, 0, 1]]))["a"].tolist() == [[0, 0, 1]]


PROGRAMS = {
    "functions": """g (float[N, 3] x) => (float[N, 3] y) { a = own.Twice<k = 3.0>(x)
            y = own.Twice<k = 0.5>(a) }
        <domain: "own", opset_import: ["": 21]>
        Twice<k>(p) => (q) { c = Constant<value_float: float = @k>()  q = Mul(p, c) }""",
    "if": """g (float[N, 3] x) => (float[N, 3] y) <float zero = {0}, float[3] w = {1, 2, 3}> {
        total = ReduceSum<keepdims = 0>(x)
        c = Greater(total, zero)
        y = If<then_branch = t () => (float[N, 3] a) { a = Mul(x, w) },
               else_branch = e () => (float[N, 3] b) { b = Neg(x) }>(c) }""",
    "if_of_two_shapes": """g (float[N, 3] x) => (float[?, 3] y) <float zero = {0}> {
        total = ReduceSum<keepdims = 0>(x)
        c = Greater(total, zero)
        y = If<then_branch = t () => (float[?, 3] a) { a = Concat<axis = 0>(x, x) },
               else_branch = e () => (float[?, 3] b) { b = Neg(x) }>(c) }""",
    "loop": """g (float[N, 3] x) => (float[N, 3] y, float[3, N, 3] all) <int64 n = {3}> {
        y, all = Loop<body = b (int64 i, bool c, float[N, 3] s) => (bool d, float[N, 3] t,
            float[N, 3] u) { d = Identity(c)  t = Add(s, x)  u = Tanh(t) }>(n, , x) }""",
    "loop_over_a_size": """g (float[N, 3] x) => (float[?, 3] y, float[N, N, 3] all) {
        sizes = Shape<end = 1>(x)  n = Squeeze(sizes)
        y, all = Loop<body = b (int64 i, bool c, float[?, 3] s) => (bool d, float[?, 3] t,
            float[N, 3] u) { d = Identity(c)  t = Concat<axis = 0>(s, x)
            u = Tanh(x) }>(n, , x) }""",
    "while": """g (float[N, 3] x) => (float[N, 3] y) <bool go = {1}, float limit = {50}> {
        y = Loop<body = b (int64 i, bool c, float[N, 3] s) => (bool d, float[N, 3] t) {
            t = Add(s, s)  m = ReduceL1<keepdims = 0>(t)  d = Less(m, limit) }>("", go, x) }""",
    "shape_from_data": """g (float[N, 3] x) => (float[?, 2] y) {
        r = Relu(x)  n = NonZero(r)  t = Transpose(n)  y = Cast<to = 1>(t) }""",
    "borrowed": """g (float[N, 3] x) => (float[3] y) {
        p = Gemm<transA = 1>(x, x)  y = Einsum<equation = "ii->i">(p) }""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_functions_control_flow_and_rare_operators(name, tmp_path):
    model = parse(PROGRAMS[name], domains=', "own": 1')
    design = opened(model)
    assert design.problems == []
    slow = [node.type for node in design.nodes if "slow" in node.caption]
    assert slow == {"shape_from_data": ["onnx.NonZero"], "borrowed": ["onnx.Einsum"]}.get(name, [])
    for x in (normal(2, 3), -normal(2, 3), normal(5, 3)):
        for got, want in zip(design.run(x).values(), in_onnxruntime(model, {"x": x}), strict=True):
            reference.assert_close(got, want)
    assert design.export(tmp_path / "net.onnx").checked_with == "Cellcraft and onnxruntime"


def test_a_subgraph_follows_an_edit_and_a_change_of_opset(tmp_path):
    design, (inputs, expected) = (
        cc.Design.open(models.path_of("silero_vad")),
        models.recorded("silero_vad"),
    )
    design.add("GELU", before="output")
    design.export(tmp_path / "net.onnx", inputs=inputs, opset=22)
    assert onnx.load(tmp_path / "net.onnx").opset_import[0].version == 22
    reference.assert_close(in_onnxruntime(tmp_path / "net.onnx", inputs)[1], expected["stateN"])


def test_an_option_that_is_not_implemented_is_a_problem():
    model = parse("""g (float[2, 1, 1] x, float[1, 4, 1] w) => (float[2, 1, 1, 1] y) {
        [cell] y = LSTM<hidden_size = 1, input_forget = 1>(x, w, w) }""")
    (problem,) = opened(model).problems
    assert "cell (onnx.LSTM) cannot run with coupled gates" in problem.message


@pytest.fixture
def external(tmp_path):
    (tmp_path / "model").mkdir()
    path, model = tmp_path / "model" / "net.onnx", onnx.load(models.path_of("mnist_8"))
    for tensor in model.graph.initializer:
        tensor.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name)
        )
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def test_external_data_opens_and_small_constants_go_back_inline(external, monkeypatch, capsys):
    inputs, expected = models.recorded("mnist_8")
    monkeypatch.setattr(exporting, "PROGRESS_AFTER", 0)
    report = cc.Design.open(external).export(result := external.with_name("again.onnx"))
    assert "Saving: 100%" in capsys.readouterr().err
    assert [file.name for file in report.files] == ["again.onnx", "again.onnx.data"]
    tensors = onnx.load(result, load_external_data=False).graph.initializer
    assert {t.name for t in tensors if t.external_data} == {"Parameter87", "Parameter193"}
    reference.assert_close(in_onnxruntime(result, inputs)[0], *expected.values())
    assert len(cc.Design.open(result).export(result, external_data=False).files) == 1


@pytest.mark.parametrize("how", ["relative", "absolute", "link", "missing", "short", "bytes"])
def test_external_data_that_cannot_be_used_is_explained(external, how):
    data, outside = external.with_name("weights.bin"), external.parents[1] / "outside.bin"
    outside.write_bytes(data.read_bytes())
    model = onnx.load(external, load_external_data=False)
    places = {"relative": "../outside.bin", "absolute": str(outside), "missing": "gone.bin"}
    model.graph.initializer[0].external_data[0].value = places.get(how, data.name)
    external.write_bytes(model.SerializeToString())
    if how == "link":
        data.unlink()
        data.symlink_to(outside)
    if how == "short":
        data.write_bytes(b"1234")
    words = {"missing": "is missing", "short": "cut short", "bytes": "Open it from its path"}
    with pytest.raises(cc.CellcraftError, match=words.get(how, "outside the model's folder")):
        cc.Design.open(external.read_bytes() if how == "bytes" else external)


def test_external_data_opens_where_it_and_the_model_are_links_into_one_folder(external, tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    for file in list(external.parent.iterdir()):
        (snapshot / file.name).symlink_to(file.rename(file.with_name(f"blob{file.suffix[1]}")))
    inputs, expected = models.recorded("mnist_8")
    (got,) = cc.Design.open(snapshot / "net.onnx").run(inputs).values()
    reference.assert_close(got, *expected.values())


def test_inputs_keep_their_declared_dtypes():
    design = opened(
        parse("""g (float16[N] a, double[N] b, int64[N] c)
            => (float16[N] x, double[N] y, int64[N] z) { x = Neg(a)  y = Neg(b)  z = Neg(c) }""")
    )
    got = design.run({"a": np.float32([1]), "b": np.float64([1 + 1e-12]), "c": np.int32([1])})
    assert [array.dtype for array in got.values()] == ["float16", "float64", "int64"]
    assert got["y"].item() == -1 - 1e-12


def test_a_model_of_only_the_ml_domain_keeps_its_opsets(tmp_path):
    model = parse(
        "g (float[N, 2] x) => (float[N, 2] y) { y = ai.onnx.ml.Binarizer<threshold = 0.5>(x) }",
        domains=', "ai.onnx.ml": 1',
    )
    del model.opset_import[0]
    assert opened(model).run(np.float32([[0.2, 0.7]]))["y"].tolist() == [[0, 1]]
    assert opened(model).export(tmp_path / "net.onnx").unchecked_because is None
    assert onnx.load(tmp_path / "net.onnx").opset_import == model.opset_import


def test_a_slow_node_runs_from_a_model_file_in_a_fresh_process(tmp_path):
    opened(parse(PROGRAMS["borrowed"])).export(tmp_path / "net.cellcraft")
    script = """import cellcraft as cc, numpy as np
print(cc.Model.load("net.cellcraft").predict(np.float32([[1, 2, 3]])).tolist())"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.stdout == "[1.0, 4.0, 9.0]\n", done.stderr


def test_training_through_a_slow_node_is_refused_by_its_name():
    model = parse("""g (float[N, 2, 2] x) => (float[N] y) <float[2] w = {1, 2}> {
        p = Mul(x, w)  [volume] y = Det(p) }""")
    design = opened(model)
    trainer = cc.Model(design, nn.MSELoss(), nn.SGD(design.cell.trainable_params()))
    with pytest.raises(cc.CellcraftError, match=r"volume \(onnx.Det\) cannot be trained"):
        trainer.train_step(normal(3, 2, 2), normal(3))


def test_a_size_that_divides_out_is_shown_as_a_number():
    model = parse("""g (float[N, T, 6] x) => (float[N, ?, 2, ?] y) <int64[4] s = {0, 0, 2, -1}> {
        p = Concat<axis = 1>(x, x)  e = Constant<value_ints = [0, 1, 0, 0, 0, 0]>()
        q = Pad(p, e)  y = Reshape(q, s) }""")
    assert str(opened(model).node("y").outputs[0].shape) == "(N, 2*T+1, 2, 3)"
