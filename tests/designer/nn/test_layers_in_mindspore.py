"""Arguments that the recorded cases leave out, compared with MindSpore itself."""

import json

import numpy as np
import pytest

from cellcraft import nn
from cellcraft.nn.recording import flatten_outputs
from cellcraft.ops.tensor import Tensor
from tests import reference

pytestmark = pytest.mark.peer

random = np.random.default_rng(0)
INPUTS = {
    "image": random.normal(size=(2, 4, 5, 7)).astype(np.float32),
    "x": random.normal(size=(2, 4, 7)).astype(np.float32),
    "memory": random.normal(size=(2, 3, 5)).astype(np.float32),
    "bias": random.normal(size=(4, 4)).astype(np.float32),
    "lengths": np.int32([2, 4]),
    "ids": np.int32([[0, 2], [4, 2]]),
}
CASES = [
    ("Conv2d(4, 2, 1, 3)", "image"),
    ("Conv1d(4, 4, 3, 2, group=2, has_bias=True)", "x"),
    ("Conv2dTranspose(4, 2, 1, 2)", "image"),
    ("Conv2dTranspose(4, 2, 2, 3, 'valid')", "image"),
    ("Conv2dTranspose(4, 2, (2, 3), (2, 1), dilation=2)", "image"),
    ("Conv2dTranspose(4, 2, 3, 2, 'pad', (0, 1, 2, 0))", "image"),
    ("MaxPool2d(2, 2, 'pad', 1, ceil_mode=True)", "image"),
    ("MaxPool2d(2, 1, 'pad', (1, 0), 2)", "image"),
    ("AvgPool2d(3, 2, 'pad', 1, count_include_pad=False)", "image"),
    ("AvgPool2d(2, 2, 'pad', 0, True)", "image"),
    ("MaxPool1d(3, 2, 'same')", "x"),
    ("MaxPool1d(2, 2, 'pad', 1)", "x"),
    ("AvgPool1d(2, 2)", "x"),
    ("AvgPool1d(3, 2, 'pad', 1)", "x"),
    ("AdaptiveAvgPool2d((None, 3))", "image"),
    ("GroupNorm(4, 4)", "x"),
    ("LayerNorm((7,), 1)", "x"),
    ("Embedding(5, 3, True)", "ids"),
    ("PixelShuffle(2)", "image"),
    ("Identity()", "x"),
    ("Dropout2d()", "image"),
    ("Upsample((3, 4), mode='bilinear')", "image"),
    ("Upsample(11, mode='linear', align_corners=True)", "x"),
    ("Upsample(scale_factor=1.5, recompute_scale_factor=True)", "image"),
    ("GRU(7, 3, batch_first=True, bidirectional=True)", "x, None, lengths"),
    ("LSTM(7, 3, batch_first=True)", "x, None, lengths"),
    ("MultiheadAttention(7, 7, kdim=5, vdim=5, batch_first=True)", "x, memory, memory"),
    (
        "MultiheadAttention(7, 1, has_bias=False, batch_first=True)",
        "x, x, x, None, True, bias, False",
    ),
    ("TransformerEncoder(nn.TransformerEncoderLayer(7, 1, 5), 2, nn.LayerNorm((7,)))", "x"),
]
SCRIPT = """
import json
import numpy as np
from mindspore import Tensor, nn

def flat(result):
    return [y for part in result for y in flat(part)] if isinstance(result, tuple) else [result]

random, saved = np.random.default_rng(1), {}
inputs = {name: Tensor(array) for name, array in np.load("inputs.npz").items()}
for number, (source, arguments) in enumerate(json.load(open("cases.json"))):
    layer = eval("nn." + source)
    for name, parameter in layer.parameters_and_names():
        values = random.normal(0, 0.4, parameter.shape).astype(np.float32)
        saved[f"{number}/param/{name}"] = values
        parameter.set_data(Tensor(values.copy()))
    for position, y in enumerate(flat(eval(f"layer({arguments})", {"layer": layer, **inputs}))):
        saved[f"{number}/output/{position}"] = y.asnumpy()
np.savez("saved.npz", **saved)
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mindspore")
    (folder / "cases.json").write_text(json.dumps(CASES))
    np.savez(folder / "inputs.npz", **INPUTS)
    reference.run_in_peer("mindspore", SCRIPT, folder)
    return dict(np.load(folder / "saved.npz"))


@pytest.mark.parametrize(("source", "arguments"), CASES)
def test_the_parameters_and_outputs_are_mindspores(source, arguments, saved):
    def under(kind):
        prefix = f"{CASES.index((source, arguments))}/{kind}/"
        return {key.removeprefix(prefix): a for key, a in saved.items() if key.startswith(prefix)}

    layer = eval(f"nn.{source}", {"nn": nn})
    assert list(layer.parameters_dict()) == list(under("param"))
    for name, parameter in layer.parameters_and_names():
        parameter.set_data(under("param")[name])
    inputs = {name: Tensor(array) for name, array in INPUTS.items()}
    outputs = flatten_outputs(eval(f"layer({arguments})", {"layer": layer, **inputs}))
    for got, want in zip(outputs, under("output").values(), strict=True):
        reference.assert_close(got, want, 1e-3 if "GRU" in source or "LSTM" in source else 2e-5)
