"""A file that is not what it should be opens, or gets a CellcraftError. Nothing else happens."""

import contextlib

import numpy as np
import pytest

import cellcraft as cc
from cellcraft.files import reference_run
from tests import reference
from tests.designer.files import models

SAMPLES = {
    "onnx": ("mindspore", "models", "two_in_two_out.onnx"),
    "old.onnx": ("models", "onnx", "mnist_8.onnx"),
    "mindir": ("mindspore", "models", "many_operators.mindir"),
    "ms": ("mindspore", "lite", "two_in_two_out.ms"),
}


def mutations(content, count):
    """Bytes are changed near the two ends, since the middle is mostly weights."""
    random = np.random.default_rng(0)
    for _ in range(count):
        changed = bytearray(content)
        for place in random.integers(-min(len(content), 1500), min(len(content), 2500), 2):
            changed[place] = random.choice(
                [0, 0x7F, 0xFF, changed[place] ^ 1 << random.integers(8)]
            )
        yield bytes(changed)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", SAMPLES)
def test_changed_bytes(kind, tmp_path):
    path, refused = tmp_path / f"net.{kind}", 0
    for content in mutations(reference.path(*SAMPLES[kind]).read_bytes(), 150):
        path.write_bytes(content)
        try:
            design = cc.Design.open(path)
        except cc.CellcraftError:
            refused += 1
            continue
        design.summary()
        design.export_problems()
        with contextlib.suppress(cc.CellcraftError):
            reference_run.trials(design)
    assert 0 < refused < 150


@pytest.mark.parametrize("name", ["two_in_two_out.ckpt", "two_in_two_out.safetensors"])
def test_changed_bytes_in_weights(name, tmp_path):
    refused = 0
    for content in mutations(reference.path("mindspore", "models", name).read_bytes(), 200):
        (tmp_path / name).write_bytes(content)
        try:
            cc.load_checkpoint(tmp_path / name)
        except cc.CellcraftError:
            refused += 1
    assert 0 < refused < 200


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_truncated_file_is_refused(kind, tmp_path):
    content = reference.path(*SAMPLES[kind]).read_bytes()
    for length in np.linspace(1, len(content) - 40, 40, dtype=int):
        (tmp_path / f"net.{kind}").write_bytes(content[:length])
        with pytest.raises(cc.CellcraftError, match=r"net\..*(cut short|not a MindSpore Lite)"):
            cc.Design.open(tmp_path / f"net.{kind}")


@pytest.mark.parametrize(
    ("kind", "name", "words"),
    [
        ("onnx", "net.mindir", "holds one of ONNX. Give it the suffix .onnx"),
        ("mindir", "net.onnx", "holds one of MindIR"),
        ("ms", "net.onnx", "holds one of MindSpore Lite"),
        ("onnx", "net.txt", "not a kind of file that opens"),
        ("onnx", "net.ckpt", "holds weights, and no network"),
    ],
)
def test_a_wrong_suffix_is_named(kind, name, words, tmp_path):
    (tmp_path / name).write_bytes(reference.path(*SAMPLES[kind]).read_bytes())
    with pytest.raises(cc.CellcraftError, match=words):
        cc.Design.open(tmp_path / name)


def functions(count, copies, last):
    calls = [" ".join(f"q{k} = own.F{i + 1}(p)" for k in range(copies)) for i in range(count)]
    header = '<domain: "own", opset_import: ["": 21, "own": 1]>'
    bodies = [f"{header} F{i}(p) => (q0) {{ {body} }}" for i, body in enumerate([*calls, last])]
    return "g (float[1] x) => (float[1] y) { y = own.F0(x) }" + "\n".join(bodies)


@pytest.mark.parametrize(
    ("text", "opset", "words"),
    [
        (functions(1, 1, "q0 = own.F0(p)"), 21, "nested without end"),
        (functions(30, 2, "q0 = Relu(p)"), 21, "over 100,000 nodes"),
        ("g (float[1] x) => (float[1] y) { a = Add(x, y)  y = Relu(a) }", 21, "has a cycle"),
        ("g (float[1] x) => (float[1] y) { y = Relu(z) }", 21, "which nothing makes"),
        ("g (float[1] x) => (float[1] y) { y = Relu(x) }", 6, "opset 6"),
        ("g (float[1] x) => (float[1] y) { y = Relu(x) }", 99, "opset 99"),
        ("g (string[1] x) => (string[1] y) { y = Identity(x) }", 21, "not a tensor of booleans"),
        ("g () => (float[1] y) <float[99999, 99999] w = {1}> { y = Relu(w) }", 21, "limit"),
    ],
    ids=["recursion", "blow-up", "cycle", "dangling", "old", "new", "strings", "huge"],
)
def test_an_impossible_model_is_refused(text, opset, words):
    with pytest.raises(cc.CellcraftError, match=words):
        cc.Design.open(models.parse(text, opset, ', "own": 1').SerializeToString())
