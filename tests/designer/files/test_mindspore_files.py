"""MindIR and Lite files, and MindSpore's functions for them."""

import json

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from tests import reference
from tests.designer import designs, every_node
from tests.designer.files.models import KEY

NETWORKS = ("lenet5", "resnet", "two_in_two_out")
FILES = [
    *[f"models/{name}.{kind}" for name in (*NETWORKS, "muladd") for kind in ("mindir", "onnx")],
    *[f"models/two_in_two_out_{mode}.mindir" for mode in ("gcm", "cbc")],
    "models/many_operators.mindir",
    *[f"lite/{name}.ms" for name in NETWORKS],
]
NOT_FOR_MINDIR = {"along_axes_function"}

RUN_ALL = """
import json, traceback
import numpy as np, mindspore as ms

failures = {}
for name, options in json.load(open("names.json")).items():
    try:
        key = {"dec_key": b"demo-key-0123456", "dec_mode": options} if options else {}
        net = ms.nn.GraphCell(ms.load(f"{name}.mindir", **key))
        outputs = net(*map(ms.Tensor, np.load(f"{name}_in.npz").values()))
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        np.savez(f"{name}_out.npz", *[output.asnumpy() for output in outputs])
    except Exception as error:
        failures[name] = str(error)[:300]
json.dump(failures, open("failures.json", "w"))
"""


def recorded(file):
    """The file's path and key, and its case's inputs and outputs."""
    path = reference.path("mindspore", file)
    name = path.stem.removesuffix("_gcm").removesuffix("_cbc")
    arrays = reference.arrays(reference.case(name))
    inputs = designs.numbered(arrays, "in")
    if path.suffix == ".ms":
        inputs = [x.transpose(0, 2, 3, 1) if x.ndim == 4 else x for x in inputs]
    return path, None if name == path.stem else KEY, inputs, designs.numbered(arrays, "eval")


def run(design, inputs):
    return list(design.run(dict(zip(design.inputs, inputs, strict=True))).values())


@pytest.mark.parametrize("file", FILES)
def test_a_recorded_file_gives_the_recorded_outputs(file, tmp_path):
    path, key, inputs, expected = recorded(file)
    for source in (path, path.read_bytes()):
        design = cc.Design.open(source, key=key)
        assert design.problems == []
        designs.assert_same_outputs(run(design, inputs), expected, 1e-4)
    for suffix in ("onnx", "mindir"):
        assert design.export(tmp_path / f"net.{suffix}").unchecked_because is None


def test_a_lite_model_trains():
    path, _, (x,), _ = recorded("lite/lenet5.ms")
    design = cc.Design.open(path)
    model = cc.Model(design, nn.CrossEntropyLoss(), nn.Adam(design.cell.trainable_params(), 0.003))
    before = design.parameters["conv1.weight"].asnumpy().copy()
    losses = [model.train_step(x, np.arange(len(x))) for _ in range(30)]
    assert losses[-1] < losses[0] / 10
    assert not np.array_equal(before, design.parameters["conv1.weight"].asnumpy())


@pytest.mark.parametrize("weights", ["two_in_two_out.safetensors", "two_in_two_out_cbc.ckpt"])
def test_a_checkpoint_gives_a_design_its_weights_by_name(weights, tmp_path):
    path, _, inputs, expected = recorded("models/two_in_two_out.mindir")
    design = cc.Design.open(path)
    for parameter in design.parameters.values():
        parameter.set_data(np.zeros(parameter.shape))
    design.save(tmp_path / "net.design.json")
    key = KEY if "cbc" in weights else None
    design = cc.Design.open(tmp_path / "net.design.json", path.with_name(weights), key=key)
    designs.assert_same_outputs(run(design, inputs), expected)


@pytest.mark.parametrize("mode", ["AES-GCM", "AES-CBC"])
@pytest.mark.parametrize("length", [16, 24, 32])
def test_export_load_and_graph_cell(mode, length, tmp_path):
    net, arrays = designs.recorded_network("two_in_two_out")
    inputs, key = designs.numbered(arrays, "in"), bytes(range(length))
    name = tmp_path / "net"
    cc.export(net, *inputs, file_name=name, file_format="MINDIR", enc_key=key, enc_mode=mode)
    cell = nn.GraphCell(cc.load(f"{name}.mindir", dec_key=key, dec_mode=mode))
    designs.assert_same_outputs(designs.outputs(cell, inputs), designs.numbered(arrays, "eval"))
    assert {p.name for p in cell.get_parameters()} == {p.name for p in net.get_parameters()}
    for wrong, words in ((bytes(length), "key is wrong"), (None, "is encrypted")):
        with pytest.raises(cc.CellcraftError, match=words):
            cc.load(f"{name}.mindir", dec_key=wrong)


@pytest.fixture(scope="module")
def cases():
    """A recurrent layer goes step by step, so its first axis, time, must have a fixed size."""
    made = every_node.cases()
    for design, inputs, _ in made.values():
        if (problem := design.export_problems()[".mindir"]) and "fixed sizes" in problem.message:
            for name, array in zip(design.inputs, inputs, strict=True):
                design.set(name, shape=array.shape)
    return made


def test_every_node_type_goes_to_mindir_or_is_named_beforehand(cases, tmp_path):
    blocked = {name for name, case in cases.items() if case[0].export_problems()[".mindir"]}
    assert blocked == NOT_FOR_MINDIR
    for name in cases.keys() - blocked:
        report = cases[name][0].export(tmp_path / "net.mindir")
        assert report.checked_with == "Cellcraft", f"{name}: {report}"


def check_in_mindspore(cases, tolerance, folder, modes=None):
    modes = {name: (modes or {}).get(name) for name in cases}
    for name, (design, inputs, _) in cases.items():
        sealing = {"key": KEY, "encryption": modes[name]} if modes[name] else {}
        design.export(folder / f"{name}.mindir", **sealing)
        np.savez(folder / f"{name}_in.npz", *inputs)
    (folder / "names.json").write_text(json.dumps(modes))
    reference.run_in_peer("mindspore", RUN_ALL, folder)
    failures = json.loads((folder / "failures.json").read_text())
    for name in cases.keys() - failures.keys():
        with np.load(folder / f"{name}_out.npz") as outputs:
            got, want = ([np.float64(x) for x in xs] for xs in (outputs.values(), cases[name][2]))
        try:
            designs.assert_same_outputs(got, want, tolerance)
        except AssertionError as error:
            failures[name] = str(error)[:300]
    assert not failures, "\n".join(f"{name}: {text}" for name, text in failures.items())


@pytest.mark.peer
def test_mindspore_runs_the_templates(tmp_path):
    cases = {}
    for name in cc.templates.TEMPLATES:
        design = designs.randomise(designs.small(name))
        inputs = designs.examples(design, batch=7)
        cases[name] = design, inputs, designs.outputs(design.cell, inputs)
    check_in_mindspore(cases, 1e-4, tmp_path, {"lenet5": "AES-GCM", "resnet8": "AES-CBC"})


@pytest.mark.peer
def test_mindspore_runs_every_node_type(cases, tmp_path):
    # MindSpore's tanh on the CPU is only good to 1e-4.
    check_in_mindspore({n: c for n, c in cases.items() if n not in NOT_FOR_MINDIR}, 1e-3, tmp_path)


@pytest.mark.peer
def test_mindspore_loads_the_templates_checkpoints(tmp_path):
    script = """
import runpy, numpy as np, mindspore as ms
for name in {names}:
    net = runpy.run_path(f"{{name}}.py")["load"]()
    for parameter in net.get_parameters():
        parameter.set_data(ms.ops.zeros_like(parameter))
    weights = ms.load_checkpoint(f"{{name}}_sealed.ckpt", dec_key={key})
    assert ms.load_param_into_net(net, weights) == ([], []), name
    np.save(f"{{name}}_out.npy", net(ms.Tensor(np.load(f"{{name}}_in.npy"))).asnumpy())
"""
    expected = {}
    for name in cc.templates.TEMPLATES:
        design = designs.randomise(designs.small(name))
        (x,) = designs.examples(design)
        design.export(tmp_path / f"{name}.py", target="mindspore")
        design.export(tmp_path / f"{name}_sealed.ckpt", key=KEY)
        np.save(tmp_path / f"{name}_in.npy", x)
        (expected[name],) = designs.outputs(design.cell, [x])
    reference.run_in_peer("mindspore", script.format(names=list(expected), key=KEY), tmp_path)
    for name, want in expected.items():
        reference.assert_close(np.load(tmp_path / f"{name}_out.npy"), want, 1e-4)


MANY_PRIMITIVES = """
import numpy as np, mindspore as ms
from mindspore import nn, ops

class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.up = nn.Conv2dTranspose(3, 4, 3, stride=2)
        self.pool = nn.MaxPool2d(3, 2, pad_mode="pad", padding=1)
        self.lstm, self.prelu = nn.LSTM(8, 4), nn.PReLU(3)
        self.images = nn.CellList([
            nn.GroupNorm(3, 3), nn.AvgPool2d(3, 2, pad_mode="pad", padding=1), nn.LRN(2, 1.5, 0.3),
            nn.AdaptiveAvgPool2d((2, 4)), nn.Mish(), nn.SeLU(), nn.Softsign(), nn.LogSigmoid(),
        ])
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.both_ways = nn.LSTM(8, 4, bidirectional=True)
        self.line = nn.Conv1dTranspose(8, 2, 3, 2)
        self.volume = nn.Conv3d(2, 2, 3, (1, 2, 2), "pad", (1, 0, 2, 1, 0, 1))

    def construct(self, x):
        images = [layer(x) for layer in self.images]
        return (
            self.up(x), self.pool(x), self.lstm(x[0])[0], self.prelu(x), x[:, 1:, ::2], x[..., -1],
            ops.split(x, [1, 2], 1)[1], ops.broadcast_to(x, (2, 2, 3, 8, 8)), x.astype(ms.int32),
            ops.BatchMatMul(False, True)(x, x), ops.ReduceMax(True)(x, (1,)), ops.gelu(x),
            ops.select(x > 0, x, x * x), ops.interpolate(x, (12, 16), mode="nearest"),
            ops.interpolate(x, (12, 5), mode="bilinear"), ops.Argmax(1)(x), ops.hardsigmoid(x),
            ops.Tile()(x, (1, 2, 1, 1)), ops.cumsum(x, 1), ops.pad(x, (1, 2, 0, 1), value=2.0),
            ops.stack([x, -x], 1), ops.adaptive_avg_pool2d(x, 1), ops.clip(x, 0.0, 1.0),
            self.encoder(x[0]), self.both_ways(x[0])[0], self.line(x[0]), self.volume(x[None]),
            ops.unstack(x, 1)[2], x // 0.7, ops.masked_fill(x, x > 0, 1.0), x.std(1), x.sum(1),
            ops.matmul(x, x), ops.flip(x, (1, 3)), ops.tril(x, 1), ops.triu(x, -2),
        ) + ops.topk(x, 2) + ops.max(x, 1) + ops.min(x, 2, True) + tuple(images)

net, x = Net().set_train(False), ms.Tensor(np.load("x.npy"))
np.savez("expected.npz", *[y.asnumpy() for y in net(x)])
ms.export(net, x, file_name="net", file_format="MINDIR")
"""


@pytest.mark.peer
def test_more_primitives_as_mindspore_writes_them(tmp_path):
    x = np.random.default_rng(0).standard_normal((2, 3, 8, 8), np.float32)
    np.save(tmp_path / "x.npy", x)
    reference.run_in_peer("mindspore", MANY_PRIMITIVES, tmp_path)
    design = cc.Design.open(tmp_path / "net.mindir")
    with np.load(tmp_path / "expected.npz") as expected:
        designs.assert_same_outputs(run(design, [x]), list(expected.values()), 1e-4)
