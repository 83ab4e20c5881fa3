"""The commands on files: what they print, and how they exit."""

import json

import onnx
import pytest
import safetensors.numpy
from typer.testing import CliRunner

import cellcraft as cc
from cellcraft.cli import app
from tests import reference
from tests.designer.files import models


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return result.exit_code, json.loads(result.stdout) if "--json" in words else result.output


def test_summary_and_draw(tmp_path):
    mnist = models.path_of("mnist_8")
    code, table = command("summary", mnist, "--json")
    assert (code, table["parameters"], table["rows"][0]["address"]) == (0, 5994, "Input3")
    assert "5,994 parameters" in command("summary", mnist)[1]
    cut = command("summary", mnist, "--input", "Input3=N,1,28,28", "--output", "ReLU32", "--json")
    assert cut[1]["rows"][-1]["output"] == "N×8×28×28"
    assert command("draw", mnist, "net.svg", "--json") == (0, {"files": ["net.svg"]})
    assert "Convolution28" in (tmp_path / "net.svg").read_text()


def test_check_exits_with_1_on_a_problem_and_2_on_an_error(tmp_path):
    mnist = models.path_of("mnist_8")
    assert command("check", mnist, "--target", "mindir") == (0, "No problems.\n")
    code, found = command("check", mnist, "--input", "Input3=N,1,28,28", "--json")
    assert (code, found["ok"], found["problems"][0]["node"]) == (1, False, "Times212_reshape0")
    assert command("check", "missing.onnx", "--json")[0] == 2
    assert command("check", mnist, "--target", "ascend")[0] == 2
    model = models.parse("g (float[1] x) => (float[1] y) { y = Relu(x) }")
    model.graph.node[0].op_type = "Red\x1b[31m"
    (tmp_path / "odd.onnx").write_bytes(model.SerializeToString())
    code, text = command("check", "odd.onnx")
    assert code
    assert "\x1b" not in text


def test_convert_and_diff(tmp_path):
    (tmp_path / "key").write_bytes(models.KEY)
    sealed = reference.path("mindspore", "models", "two_in_two_out_gcm.mindir")
    assert command("convert", sealed, "net.onnx")[0] == 2
    code, report = command("convert", sealed, "net.onnx", "--key-file", "key", "--json")
    assert (code, report["checked_with"]) == (0, "Cellcraft and onnxruntime")
    code, report = command("convert", "net.onnx", "net.design.json", "--json")
    assert (code, report["files"]) == (0, ["net.design.json", "net.design.safetensors"])
    assert "turned off" in command("convert", "net.onnx", "net.mindir", "--no-check")[1]
    assert command("convert", "net.design.json", "net.py", "--target", "torch")[0] == 0
    assert command("diff", "net.onnx", "net.design.json")[0] == 0
    assert (
        command("diff", sealed, sealed.with_name("two_in_two_out.mindir"), "--key-file", "key")[0]
        == 0
    )
    code, found = command("diff", "net.onnx", models.path_of("mnist_8"), "--json")
    assert (code, found["changes"][0]["kind"]) == (1, "node")


def test_checkpoints_are_listed_converted_and_compared(tmp_path):
    (tmp_path / "key").write_bytes(models.KEY)
    sealed = reference.path("mindspore", "models", "two_in_two_out_gcm.ckpt")
    plain = sealed.with_name("two_in_two_out.safetensors")
    assert command("convert", sealed, "mine.safetensors", "--key-file", "key")[0] == 0
    assert command("diff", "mine.safetensors", plain)[0] == 0
    assert command("diff", sealed, plain.with_suffix(".mindir"), "--key-file", "key")[0] == 0
    assert command("check", "mine.safetensors") == (0, "No problems.\n")

    arrays = safetensors.numpy.load_file(plain)
    assert command("summary", plain, "--json")[1]["tensors"].keys() == arrays.keys()
    name = min(arrays)
    safetensors.numpy.save_file(arrays | {name: arrays[name] + 2}, "mine.safetensors")
    code, found = command("diff", plain, "mine.safetensors", "--json")
    assert (code, [change["name"] for change in found["changes"]]) == (1, [name])
    (tmp_path / "cut.safetensors").write_bytes(plain.read_bytes()[:-4])
    assert command("check", "cut.safetensors")[0] == 2


def test_convert_prepares_and_tells_what_a_narrower_precision_costs(tmp_path):
    rows = [f"{n % 17},{n % 5},{('low', 'high')[n % 17 > 8]}" for n in range(200)]
    (tmp_path / "data.csv").write_text("\n".join(["a,b,kind", *rows]))
    design = cc.templates.mlp((2,), 2)
    parts = cc.data.load("data.csv", label="kind").split()
    cc.Trainer(design, *parts, epochs=20, learning_rate=0.01, seed=0).train()
    design.save("net.design.json")
    words = "convert", "net.design.json", "net.onnx", "--precision", "int8", "--json"
    assert "--samples" in command(*words)[1]["error"]
    code, facts = command(*words, "--samples", "data.csv", "--prepare", "--opset", 18)
    before, after = facts["precisions"]
    assert (code, after["bytes"]) == (0, (tmp_path / "net.onnx").stat().st_size)
    assert after["bytes"] < before["bytes"] / 2
    assert min(before["scores"]["accuracy"], after["scores"]["accuracy"]) > 0.75
    model = onnx.load("net.onnx")
    assert ([each.name for each in model.graph.input], model.opset_import[0].version) == (
        ["a", "b"],
        18,
    )
