"""`Design.as_layers` on small graphs: its patterns, and what a design keeps on the way."""

import runpy

import numpy as np
import onnx
import pytest

import cellcraft as cc
from cellcraft.convert.raising import functions
from tests import reference
from tests.designer.convert.graphs import (
    after_a_step,
    drawn,
    expected,
    learning,
    model,
    opened,
    output,
)

ROWS, STEPS, IMAGES = ("N", 4), ("N", 5, 4), ("N", 4, 6, 6)
STORED = {
    "W": drawn(4, 4),
    "b": drawn(4),
    "gamma": drawn(4),
    "beta": drawn(4),
    "moving_mean": drawn(4),
    "moving_variance": 1 + drawn(4) ** 2,
    "filters": drawn(4, 4, 3, 3),
    "by_channel": drawn(4, 1, 1),
    "taps": drawn(4, 5, 3),
    "zero": 0.0,
    "half": 0.5,
    "one": 1.0,
    "two": 2.0,
    "three": 3.0,
    "six": 6.0,
    "eps": 1e-5,
    "sqrt2": 2**0.5,
    "c1": 0.044715,
    "c2": (2 / np.pi) ** 0.5,
    "last": [-1],
    "border": [0, 0, 1, 0, 0, 0, 1, 2],
}
TO_NHWC, TO_NCHW = "Transpose<perm = [0, 2, 3, 1]>", "Transpose<perm = [0, 3, 1, 2]>"
PATTERNS = {
    "MatMul and Add": (STEPS, "m = MatMul(x, W) y = Add(b, m)", ["Dense"]),
    "Conv and Add": (IMAGES, "m = Conv(x, filters) y = Add(m, by_channel)", ["Conv2d"]),
    "Pad and Conv": (IMAGES, "p = Pad(x, border) y = Conv(p, filters)", ["Conv2d"]),
    "Conv along one axis": (STEPS, "y = Conv<pads = [1, 1]>(x, taps)", ["Conv1d"]),
    "ConvTranspose": (
        IMAGES,
        "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]>"
        "(x, filters)",
        ["Conv2dTranspose"],
    ),
    "a pool with ceil_mode": (
        IMAGES,
        "y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(x)",
        ["MaxPool2d"],
    ),
    "BatchNorm as TensorFlow spells it": (
        ROWS,
        """v = Add(moving_variance, eps) r = Sqrt(v) i = Reciprocal(r) k = Mul(i, gamma)
        a = Mul(x, k) m = Mul(moving_mean, k) s = Sub(beta, m) y = Add(a, s)""",
        ["BatchNorm1d"],
    ),
    "BatchNorm by its formula": (
        ROWS,
        """c = Sub(x, moving_mean) v = Add(moving_variance, eps) r = Sqrt(v) n = Div(c, r)
        g = Mul(gamma, n) y = Add(g, beta)""",
        ["BatchNorm1d"],
    ),
    "LayerNorm": (
        STEPS,
        """m = ReduceMean(x, last) c = Sub(x, m) q = Pow(c, two) v = ReduceMean(q, last)
        e = Add(v, eps) r = Sqrt(e) n = Div(c, r) g = Mul(n, gamma) y = Add(g, beta)""",
        ["LayerNorm"],
    ),
    "RMSNorm": (
        STEPS,
        """q = Mul(x, x) v = ReduceMean(q, last) e = Add(v, eps) r = Sqrt(e) i = Div(one, r)
        n = Mul(x, i) y = Mul(gamma, n)""",
        ["RMSNorm"],
    ),
    "GELU": (
        ROWS,
        "d = Div(x, sqrt2) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half)",
        ["GELU"],
    ),
    "GELU by tanh": (
        ROWS,
        """p = Pow(x, three) k = Mul(p, c1) s = Add(x, k) u = Mul(s, c2) t = Tanh(u) a = Add(one, t)
        h = Mul(half, x) y = Mul(h, a)""",
        ["GELU"],
    ),
    "ReLU6": (ROWS, "r = Relu(x) y = Min(r, six)", ["ReLU6"]),
    "HSwish": (
        ROWS,
        "a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)",
        ["HSwish"],
    ),
    "a ReLU with an epsilon": (
        ROWS,
        "r = Relu(x) e = Add(r, eps) y = Log(e)",
        ["ReLU", "Add", "Log"],
    ),
    "Softmax": (ROWS, "e = Exp(x) s = ReduceSum(e, last) y = Div(e, s)", ["Softmax"]),
    "attention": (
        STEPS,
        """q = MatMul(x, W) k = Transpose<perm = [0, 2, 1]>(x) s = MatMul(q, k) d = Div(s, three)
        p = Softmax(d) y = MatMul(p, x)""",
        ["Dense", "ScaledDotProductAttention"],
    ),
    "NHWC": (
        ("N", 6, 6, 4),
        f"""a = {TO_NCHW}(x) c = Conv(a, filters) d = {TO_NHWC}(c) e = Add(d, b) r = Relu(e)
        f = {TO_NCHW}(r) p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(f) g = {TO_NHWC}(p)
        h = Flatten(g) y = MatMul(h, tall)""",
        ["Transpose", "Conv2d", "ReLU", "MaxPool2d", "Flatten", "Dense"],
    ),
    "one weight in two layouts": (
        ROWS,
        "h = MatMul(x, W) t = Transpose(W) y = MatMul(h, t)",
        ["MatMul", "Transpose", "MatMul"],
    ),
    "a weight that is computed": (ROWS, "e = Exp(W) y = MatMul(x, e)", ["Exp", "MatMul"]),
    "what matches nothing": (
        IMAGES,
        "c = Conv(x, filters) l = LRN<size = 3>(c) a = Asinh(l) y = Add(a, by_channel)",
        ["Conv2d", "onnx.LRN", "onnx.Asinh", "Add"],
    ),
}


def graph(text, shape):
    words = set(text.replace("(", " ").replace(")", " ").replace(",", " ").split())
    stored = STORED | {"tall": drawn(16, 3)}
    return model(text, {name: stored[name] for name in stored.keys() & words}, shape)


def steps(design):
    return sorted(node.type for node in design.nodes if node.kind in ("layer", "function"))


@pytest.mark.parametrize("case", PATTERNS)
def test_a_pattern_becomes_its_layer_and_learns_as_before(case):
    shape, text, layers = PATTERNS[case]
    parsed, x = graph(text, shape), 4 * drawn(3, *shape[1:])
    design = opened(parsed)
    raised, wanted = design.as_layers(), expected(parsed, x)
    assert steps(raised) == sorted(layers)
    assert (raised.inputs, raised.outputs) == (design.inputs, design.outputs)
    reference.assert_close(output(raised, x), wanted)
    if learning(design) and "BatchNorm" not in case:
        target = drawn(*wanted.shape)
        stepped = after_a_step(raised, x, target)
        reference.assert_close(output(design, x), wanted)
        reference.assert_close(stepped, after_a_step(design, x, target), 1e-4)


def siamese():
    text = "p = Gemm<transB = 1>(x, W, b) t = Tanh(p) y = Gemm<transB = 1>(t, W, b)"
    return opened(graph(text, ROWS))


@pytest.mark.parametrize("target", ["cellcraft", "mindspore", "torch"])
def test_code_keeps_a_tie_and_an_added_dropout(target, tmp_path):
    design = siamese()
    design.add("Dropout", p=0.3)
    code = design.to_code(target)
    assert "nn.Dropout(" in code and "0.3" in code
    assert code.count("nn.Dense(") + code.count("nn.Linear(") == 1 or ".weight = " in code
    design.export(tmp_path / "net.py")
    net = runpy.run_path(str(tmp_path / "net.py"))["load"]()
    assert sum(each.size for each in net.trainable_params()) == 20


def test_a_files_dropout_still_drops_in_training():
    design = opened(graph("h = MatMul(x, W) y = Dropout(h, half)", ROWS)).as_layers()
    assert [node.attributes for node in design.nodes if node.type == "Dropout"] == [{"p": 0.5}]


def test_what_was_done_to_an_import_goes_along(tmp_path):
    design = opened(graph("[first] h = MatMul(x, W) [bend] r = Relu(h) y = Add(r, b)", ROWS))
    design.freeze("first")
    design.group(["first", "bend"], "Stem")
    design.add("Dense", name="head", out_channels=2)
    design.add("Dropout", name="drop", before="head", p=0.2)
    (tmp_path / "pets.csv").write_text(
        "\n".join(["a,b,c,d,kind", *(f"{n},{n % 3},{-n},{n % 5},{'ab'[n % 2]}" for n in range(20))])
    )
    cc.Trainer(design, cc.data.load(tmp_path / "pets.csv", label="kind"), epochs=1).train()
    design.configure(epochs=7)
    design.as_layers().save(tmp_path / "net.design.json")
    raised, x = cc.Design.open(tmp_path / "net.design.json"), drawn(3, 4)
    assert learning(raised) == {"b", "head.weight", "head.bias"}
    assert (raised.node("stem").type, raised.node("drop").type) == ("Stem", "Dropout")
    assert raised.encoding == design.encoding and raised.encoding.classes == ("a", "b")
    assert raised.settings == design.settings
    reference.assert_close(output(raised, x), output(design, x))


def residuals(count, name):
    lines, stored = [], {}
    for at in range(count):
        lines += [f"m{at} = MatMul(r{at}, W{at}) t{at} = Tanh(m{at}) r{at + 1} = Add(r{at}, t{at})"]
        stored[f"W{at}"] = drawn(4, 4)
    parsed = model(" ".join(lines).replace("r0", "x").replace(f"r{count}", "y"), stored)
    for at, node in enumerate(parsed.graph.node):
        name(node, at // 3)
    return parsed


def by_slashes(node, at):
    node.name = f"/blocks.{at}/{'mix/' * (node.op_type == 'MatMul')}{node.op_type}"


def by_metadata(node, at):
    inner = [(f"blocks.{at}.mix", "torch.nn.Linear")] * (node.op_type == "MatMul")
    pairs = [("", "own.Net"), (f"blocks.{at}", "own.Unit"), *inner, ("call", "aten.call")]
    for key, column in zip(
        ("name_scopes", "class_hierarchy"), zip(*pairs, strict=True), strict=True
    ):
        node.metadata_props.add(key=f"pkg.torch.onnx.{key}", value=repr(list(column)))


@pytest.mark.parametrize(
    ("name", "kind", "weight"),
    [
        (by_slashes, "Block", "blocks.2.mix.weight"),
        (by_metadata, "Unit", "blocks.2.mix.weight"),
        (lambda node, at: None, "Residual", "block3.dense.weight"),
    ],
)
def test_blocks_come_from_scopes_from_metadata_or_from_repetition(name, kind, weight):
    raised = opened(residuals(3, name)).as_layers()
    blocks = [node for node in raised.nodes if node.kind == "block"]
    assert [node.type for node in blocks] == [kind] * 3
    assert len({node.node.block for node in blocks}) == 1
    assert weight in raised.parameters


def test_metadata_groups_the_operators_too():
    design = opened(residuals(3, by_metadata))
    assert [node.name for node in design.nodes if node.is_scope] == [
        f"blocks.{n}" for n in range(3)
    ]


@pytest.mark.parametrize(
    "names",
    [
        ["a/x", "b/x", "a/y", "b/y", "a/z", "b/z"],
        ["class/0", "class/0/1", "/", "construct/a.b#c", "0", "é\n/.."],
        ["a/" * 200 + "b", "x", "y", "self/self", "1/2", "1/3"],
    ],
)
def test_any_names_of_nodes_give_a_design_and_code(names, tmp_path):
    given = iter(names)
    parsed = residuals(2, lambda node, at: setattr(node, "name", next(given)))
    design, x = opened(parsed), drawn(2, 4)
    design.as_layers().save(tmp_path / "net.design.json")
    reference.assert_close(
        output(cc.Design.open(tmp_path / "net.design.json"), x), expected(parsed, x)
    )
    design.export(tmp_path / "net.py")
    net = runpy.run_path(str(tmp_path / "net.py"))["load"]()
    reference.assert_close(net(cc.Tensor(x)).asnumpy(), expected(parsed, x))


def test_an_unknown_operator_stays_and_is_saved_again(tmp_path):
    parsed = graph("h = MatMul(x, W) u = own.Odd<k = 2>(h, b) y = Relu(u)", ROWS)
    parsed.opset_import.append(onnx.helper.make_opsetid("own", 1))
    parsed.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, ["N", "F"]))
    with pytest.warns(UserWarning, match="was not checked"):
        raised = opened(parsed).as_layers()
    assert steps(raised) == ["Dense", "onnx.Relu", "onnx.own.Odd"]
    raised.export(tmp_path / "net.onnx")
    assert "Odd" in [node.op_type for node in onnx.load(tmp_path / "net.onnx").graph.node]


def test_sizes_reach_an_operator_that_stays_and_one_that_does_not():
    text = """h = MatMul(x, W) s = Shape<end = 1>(h) k = Concat<axis = 0>(zeros, s)
    p = Pad<mode = "edge">(h, k) flat = Concat<axis = 0>(s, rest) r = Reshape(h, flat)
    y = Concat<axis = 1>(p, r)"""
    parsed, x = model(text, {"W": drawn(4, 4), "zeros": [0, 0, 0], "rest": [-1]}), drawn(3, 4)
    raised = opened(parsed).as_layers()
    assert {"onnx.Pad", "onnx.Shape"} < {*steps(raised)} and "onnx.Reshape" not in steps(raised)
    reference.assert_close(output(raised, x), expected(parsed, x))


def test_a_result_that_differs_is_refused(monkeypatch):
    monkeypatch.setitem(functions.FUNCTIONS, "Sin", lambda _, x: cc.ops.cos(x))
    with pytest.raises(cc.CellcraftError, match="its output y would differ"):
        opened(graph("y = Sin(x)", ROWS)).as_layers()


def test_a_design_of_layers_is_copied():
    design = cc.templates.lenet5()
    assert not cc.diff(design, design.as_layers())
