"""`cellcraft train`, `predict`, `generate` and `lab FILE`, beside the same work done in Python."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import cellcraft as cc
from cellcraft.cli import app, lab_command
from cellcraft.cli.reading import training_data
from cellcraft_kernel.training.callbacks import Progress

KINDS = ["=1+1", "007", "plain"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*words, status=0, **options):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    if "--json" in words:
        return json.loads(result.stdout)
    return result.stderr if status == 2 else result.stdout


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    rows = [(n % 3 * 100 + random.normal(), "ab"[n % 2], KINDS[n % 3]) for n in range(90)]
    Path("kinds.csv").write_text(
        "size,colour,kind\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows)
    )
    Path("new.csv").write_text("colour,size\na,200\nb,1\na,99\n")
    cc.templates.mlp().save("net.design.json")
    return (
        "net.design.json",
        "kinds.csv",
        "--label",
        "kind",
        "--read",
        "categories=kind",
        "--fit",
        "--epochs",
        12,
    )


def test_a_table_is_learned_in_a_recorded_run_and_new_rows_are_answered(table):
    before = Path("net.design.json").read_bytes()
    assert "--fit" in command("train", *table[:6], status=2)
    facts = command("train", *table, "--set", "optimizer=AdamW", "--to", "net.cellcraft", "--json")
    record = cc.Runs("net.runs")[facts["run"]].record
    assert (facts["state"], facts["accuracy"], facts["loss"]) == ("finished", 1, record.loss)
    assert (
        record.settings["optimizer"] == "AdamW" and Path("net.design.json").read_bytes() == before
    )

    for model in ("net.cellcraft", facts["folder"]):
        answers = command("predict", model, "new.csv", "--json")["predictions"]
        assert [answer["prediction"] for answer in answers] == ["plain", "=1+1", "007"]
    printed = command("predict", "net.cellcraft", "new.csv", "--csv")
    header, *rows = csv.reader(io.StringIO(printed))
    assert header == ["file", "row", "prediction", "chance"]
    assert [row[:3] for row in rows] == [
        ["new.csv", "1", "plain"], ["new.csv", "2", "'=1+1"], ["new.csv", "3", "'007"],
    ]  # fmt: skip
    command("predict", "net.cellcraft", "new.csv", "--to", "answers.csv")
    assert Path("answers.csv").read_text("utf-8-sig") == printed
    assert "another name" in command(
        "predict", "net.cellcraft", "new.csv", "--to", "new.csv", status=2
    )
    Path("bad.csv").write_text("colour\na\n")
    assert "size" in command("predict", "net.cellcraft", "bad.csv", status=2)


def test_an_interrupted_run_goes_on_to_the_same_end(table, monkeypatch):
    whole = command("train", *table, "--json")
    assert "no paused or interrupted run" in command("train", *table, "--resume", status=2)

    def interrupt(_, run):
        if run.epoch == 5:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "epoch_end", interrupt)
        assert "--resume" in command("train", *table, status=1)
    resumed = command("train", *table, "--resume", "--json")
    assert (resumed["run"], resumed["steps"]) == (2, whole["steps"])
    assert resumed["loss"] == pytest.approx(whole["loss"], rel=1e-4)


@pytest.mark.slow
def test_a_regression_answers_in_its_own_units_and_a_series_is_forecast():
    Path("line.csv").write_text(
        "x,y\n" + "".join(f"{n / 7},{1000 + n * 10.5}\n" for n in range(200))
    )
    command("train", "mlp", "line.csv", "--epochs", 30, "--to", "line.cellcraft")
    Path("new.csv").write_text("x\n14\n")
    (answer,) = command("predict", "line.cellcraft", "new.csv", "--json")["predictions"]
    assert answer["prediction"] == pytest.approx(2029, rel=0.05)

    words = "--label", "y", "--read", "window=5", "--read", "horizon=2", "--epochs", 1
    command("train", "forecaster", "line.csv", *words, "--to", "next.cellcraft")
    (answer,) = command("predict", "next.cellcraft", "line.csv", "--json")["predictions"]
    rows = [{"x": n / 7, "y": 1000 + n * 10.5} for n in range(200)]
    np.testing.assert_allclose(
        [answer["prediction"]], cc.Model("next.cellcraft").predict_labels([rows])
    )


def test_pictures_are_answered_by_file_and_by_folder():
    for number in range(20):
        name = ["dark", "light"][number % 2]
        Path("photos", name).mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 200 * (number % 2) + number).save(f"photos/{name}/{number}.png")
    command("train", "mlp", "photos", "--epochs", 10, "--to", "net.design.json")
    answers = command("predict", "net.design.json", "photos", "photos/dark/0.png", "--json")
    assert len(answers["predictions"]) == 21
    assert all(a["prediction"] == Path(a["file"]).parent.name for a in answers["predictions"])
    assert "missing.png" in command("predict", "net.design.json", "missing.png", status=2)


def test_a_text_is_learned_and_continued_as_in_python():
    Path("text.txt").write_text("the cat sat\x1b on the mat.\n" * 60)
    cc.templates.gpt(10, 16, 16, 1, 2).save("gpt.design.json")
    assert "no tokenizer" in command("generate", "gpt.design.json", "the", status=2)
    words = "--read", "context=16", "--steps", 5, "--fit", "--to", "gpt.cellcraft"
    command("train", "gpt.design.json", "text.txt", *words)
    expected = cc.Model("gpt.cellcraft").generate("sat\x1b", 20, 0.8, 5, seed=3)
    settings = "--tokens", 20, "--temperature", 0.8, "--top-k", 5, "--seed", 3
    assert command("generate", "gpt.cellcraft", "sat\x1b", *settings, "--json")["text"] == expected
    printed = command("generate", "gpt.cellcraft", "-", *settings, input="sat\x1b")
    assert printed == expected.replace("\x1b", "\\x1b") + "\n"
    assert "chat template" in command("generate", "gpt.cellcraft", "the", "--chat", status=2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["mlp", "nowhere.csv"], "nowhere.csv"),
        (["mlp", "moons", "--set", "epoch=3"], "Did you mean"),
        (["mlp", "moons", "--set", "epochs"], "NAME=VALUE"),
        (["mlp", "moons", "--epochs", 0], "epochs"),
        (["mlp", "moons", "--to", "no/net.onnx"], "no folder"),
        (["mlp", "gaps.csv"], "--read missing="),
        (["mlp", "gaps.csv", "--read", "mising=fill"], "missing"),
    ],
)
def test_train_refuses_before_it_records_a_run(words, message):
    Path("gaps.csv").write_text("a,b,c\n1,,x\n" + "2,3,y\n4,5,x\n" * 9)
    assert message in command("train", *words, "--json", status=2)["error"]
    assert not Path("cellcraft.runs").exists()


def test_lab_writes_a_notebook_for_a_file_and_never_takes_over_another(monkeypatch):
    served = []
    monkeypatch.setattr(lab_command, "_serve", lambda *arguments: served.append(arguments))
    cc.templates.mlp().export("it's.onnx", check=False)
    for words in (["it's.onnx", "--port", "8899"], ["--port", "8899", "--no-browser", "it's.onnx"]):
        command("lab", *words)
        assert served[-1][1] == "it-s.onnx.ipynb" and {"--port", "8899"} < set(served[-1][2])
    Path("cellcraft-notebooks/it-s.onnx.ipynb").write_text('{"cells": [{"source": "mine"}]}')
    command("lab", "it's.onnx")
    assert served[-1][1] == "it-s.onnx-2.ipynb"
    assert "missing.onnx" in command("lab", "missing.onnx", "--json", status=2)["error"]


@pytest.mark.parametrize(
    ("chosen", "task", "sample"),
    [
        ({"read_as": "series", "label": "price", "ignore": '"a, b"'}, "forecast", (30, 1)),
        ({"read_as": "running text", "label": "price", "context": 8}, "next_token", (8,)),
        ({"label": "price", "window": 5, "target": "labels"}, "regress", (1,)),
    ],
)
def test_a_file_is_read_as_the_data_tab_last_read_it(chosen, task, sample):
    Path("prices.csv").write_text('"a, b",price\n' + "".join(f"{n},{n}.5\n" for n in range(99)))
    design = cc.Design()
    design.configure(data="file", data_path="prices.csv", **chosen)
    train, _ = training_data(design, "prices.csv", None, {})
    assert (train.task, train.inputs.shape[1:]) == (task, sample)
