import json
import threading
import types
from pathlib import Path

import numpy as np
import pytest

import cellcraft as cc
from cellcraft_kernel.devices import cpu
from cellcraft_widgets.training import task_figures
from tests.widgets.view import Refusal, wait_until


@pytest.fixture
def linear(watch):
    view = watch()
    view.add("Flatten")
    view.add("Dense 10")
    return view


def configure(view, **values):
    for name, value in values.items():
        view.ask("assign", node="", name=name, text=str(value))


def train(view):
    view.ask("train")
    wait_until(lambda: view.state["training"]["phase"] not in ("preparing", "running"))
    return view.state["training"]


def accuracy_in_numpy(design):
    test = cc.data.fashion_mnist()[1]
    weight, bias = (design.parameters[f"dense.{name}"].asnumpy() for name in ("weight", "bias"))
    scores = test.inputs.reshape(len(test), -1) @ weight.T + bias
    return np.mean(scores.argmax(1) == test.labels)


@pytest.mark.parametrize(
    ("loss", "optimizer", "rate"),
    [
        ("CrossEntropyLoss", "Adam", 0.002),
        ("MSELoss", "Momentum", 0.01),
        ("CrossEntropyLoss", "SGD", 0.05),
    ],
)
def test_the_reported_accuracy_is_that_of_the_saved_weights(linear, loss, optimizer, rate):
    linear.ask("save_as", name="net")
    configure(linear, loss=loss, optimizer=optimizer, learning_rate=rate, epochs=3)
    assert train(linear)["phase"] == "finished"
    epoch, _, reported = list(linear.state["testCurve"].values())[-1]
    assert epoch == 3
    assert reported > 0.6
    saved = cc.Design.open("net.design.json")
    assert saved.settings["optimizer"] == optimizer
    assert accuracy_in_numpy(saved) == pytest.approx(reported, abs=1e-3)
    losses = [loss for _, loss, _ in linear.state["trainCurve"].values()]
    assert losses[-1] < losses[0]


def test_a_network_that_does_not_fit_is_led_by_fixes_to_one_that_does(watch):
    view = watch()
    view.ask("assign", node="x", name="shape", text="Nx3x32x32")
    assert train(view)["phase"] == "refused"
    for expected in ("N×1×28×28", "10 classes"):
        (problem,) = view.state["training"]["problems"]
        assert expected in problem["message"]
        view.ask("fix", message=problem["message"], label=problem["fixes"][0])
    configure(view, epochs=1)
    assert train(view)["phase"] == "finished"


def test_edits_go_on_during_a_run_which_stop_ends(linear):
    configure(linear, epochs=10_000)
    linear.ask("train")
    wait_until(lambda: linear.state["testCurve"])
    with pytest.raises(Refusal, match="already"):
        linear.ask("train")
    assert (
        "Starting afresh: dense_2"
        in linear.ask("add", entry="Dense", values=["10"], spot={})["message"]
    )
    wait_until(lambda: linear.state["training"]["events"])
    linear.ask("pause")
    wait_until(lambda: linear.state["training"]["phase"] == "paused")
    steps = cc.Runs("cellcraft.runs")[1].record.steps
    linear.ask("step")
    wait_until(lambda: f"step {steps + 1:,}," in linear.state["training"]["message"])
    linear.ask("stop")
    assert [row["state"] for row in linear.ask("runs")["rows"]] == ["stopped"]
    assert "dense_2.weight" in cc.Runs("cellcraft.runs")[1].open().parameters


def test_a_loss_that_blows_up_ends_the_run_with_advice(linear):
    configure(linear, loss="MSELoss", optimizer="SGD", learning_rate=10)
    (diagnosis,) = train(linear)["diagnoses"]
    assert diagnosis["nodes"] == [linear.id("dense")]
    assert "Lower the learning rate" in diagnosis["remedy"]


def test_a_frozen_network_is_refused(linear):
    linear.ask("freeze", nodes=["dense"], frozen=True)
    assert "unfreeze" in train(linear)["problems"][0]["message"]


def test_compilation_shows_its_progress_and_stop_does_not_wait_for_it(linear, monkeypatch):
    compiled, warm = threading.Event(), cpu.warm

    def slow_warm(progress=lambda done, total: None):
        progress(1, 4)
        compiled.wait()
        warm()
        progress(4, 4)

    monkeypatch.setattr(cpu, "warm", slow_warm)
    linear.workbench.compile_kernels()
    wait_until(lambda: linear.state["compilation"] == [1, 4])
    linear.ask("train")
    linear.ask("stop")
    assert linear.state["training"]["phase"] == "stopped"
    compiled.set()
    wait_until(lambda: linear.state["compilation"] is None)


def test_a_device_that_is_not_here_is_refused_with_the_reason(linear):
    absent = next(device for device in linear.ask("devices") if not device["available"])
    with pytest.raises(Refusal) as refusal:
        linear.ask("use_device", name=absent["name"])
    assert str(refusal.value) == absent["detail"]
    assert linear.state["device"] == "CPU"


@pytest.mark.parametrize(("is_fast", "gain"), [(True, "twice as fast"), (False, "no faster")])
def test_the_toolbar_offers_bfloat16_with_what_it_gains(linear, monkeypatch, is_fast, gain):
    monkeypatch.setattr("cellcraft_kernel.devices.cpu.target.Target.multiplies_bfloat16", is_fast)
    (choice,) = [each for each in linear.ask("devices") if "bfloat16" in each["name"]]
    assert gain in choice["detail"]
    linear.ask("use_device", name=choice["name"])
    assert linear.state["device"] == "CPU in bfloat16"
    shown = linear.ask("training_plan")
    assert 'cc.Context(precision="bfloat16")' in shown["code"]
    assert "precision" not in [field["name"] for field in shown["fields"]]


def test_the_python_that_is_shown_gives_the_same_weights(watch):
    designs = [cc.Design() for _ in range(2)]
    for design in designs:
        cc.set_seed(0)
        design.add("Flatten")
        design.add("Dense")
        design.configure(normalize=True, flip=True, crop=1, epochs=1)
        _ = design.parameters
    view = watch(designs[0])
    train(view)
    exec(view.ask("training_plan")["code"], {"designer": types.SimpleNamespace(design=designs[1])})
    first, second = (design.parameters["dense.weight"].asnumpy() for design in designs)
    np.testing.assert_allclose(first, second, atol=1e-4)


@pytest.mark.parametrize(
    ("template", "data", "result"),
    [
        ("autoencoder", "fashion_mnist", "Reconstructions"),
        ("mlp", "wave", "Fit"),
        ("transformer_encoder", "sequences", "Confusion"),
    ],
)
def test_every_question_has_an_answer_for_each_kind_of_task(watch, template, data, result):
    view = watch(getattr(cc.templates, template)(*[(32, 1)] * (data == "sequences")))
    configure(view, data=data)
    view.ask("fit_network")
    assert view.ask("data")["problems"] == []
    assert view.ask("results")[0]["title"] == result
    assert view.ask("try_sample", sample=3)["figures"]
    for measure in ("activations", "gradients", "time", "memory", "parameters"):
        assert all(
            0 <= share <= 1 for share, _ in view.ask("colours", measure=measure)["nodes"].values()
        )
    for position in range(view.ask("pass_step", position=0, sample=0)["count"]):
        if node := view.ask("pass_step", position=position, sample=0)["node"]:
            assert view.ask("look_at", node=node, sample=0)


def test_a_design_opens_no_file_elsewhere_until_it_is_told_to(watch, tmp_path_factory):
    path = tmp_path_factory.mktemp("elsewhere") / "a.csv"
    path.write_text("x,kind\n" + "1,a\n2,b\n" * 5)
    view = watch()
    view.design.configure(data="file", data_path=str(path))
    assert "outside this folder" in view.ask("data")["fault"]
    view.ask("reload_data")
    assert "8 training" in view.ask("data")["summary"]


def test_a_long_run_sends_and_keeps_no_more_than_a_short_one(watch):
    view = watch()
    view.add("Dense 2")
    configure(view, data="moons", batch_size=1, epochs=400)
    view.ask("fit_network")
    assert train(view)["phase"] == "finished"
    assert len(view.state["trainCurve"]) + len(view.state["testCurve"]) <= 600
    assert len(json.dumps(view.state["training"])) < 2000


def test_stop_does_not_wait_for_a_picture_that_is_being_worked_out(linear, monkeypatch):
    may_finish = threading.Event()
    monkeypatch.setattr(task_figures, "results_of", lambda stage: may_finish.wait(300) and ["late"])
    configure(linear, epochs=10_000)
    linear.ask("train")
    assert linear.ask("results") is None
    wait_until(lambda: linear.state["trainCurve"])
    linear.ask("stop")
    wait_until(lambda: linear.state["training"]["phase"] == "stopped")
    may_finish.set()
    assert linear.ask("results") == ["late"]


def test_pictures_and_refusals_arrive_while_it_trains(linear):
    configure(linear, epochs=10_000)
    linear.ask("train")
    wait_until(lambda: linear.ask("results"))
    assert [each["title"] for each in linear.ask("results")] == ["Confusion", "Worst mistakes"]
    assert all(each["when"].startswith("at epoch ") for each in linear.ask("results"))
    with pytest.raises(Refusal, match="You have given no sample"):
        wait_until(lambda: linear.ask("try_sample", sample=None))
    linear.ask("stop")
    wait_until(lambda: linear.state["training"]["phase"] == "stopped")
    assert not any("when" in each for each in linear.ask("results"))


def test_other_data_puts_the_last_run_away(linear):
    linear.ask("step")
    wait_until(lambda: linear.state["training"]["phase"] == "paused")
    configure(linear, learning_rate=0.1)
    assert linear.state["trainCurve"]
    configure(linear, data="moons")
    assert (linear.state["training"]["phase"], linear.state["trainCurve"]) == ("idle", {})
    assert [row["state"] for row in linear.ask("runs")["rows"]] == ["stopped"]


def test_a_table_is_shown_by_its_names_and_in_its_units(watch):
    Path("a.csv").write_text("Mass,Age,Depth,Kind\n" + "4000,3,1,a\n5000,3,2,b\n" * 5)
    view = watch()
    view.add("Dense 2")
    configure(view, data="file", data_path="a.csv")
    view.ask("fit_network")
    view.design.parameters["dense.weight"].set_data(np.float32([[1, 0, 3], [-1, 0, -3]]))
    answer = view.ask("try_sample", sample=0)
    given, _, saliency = answer["figures"]
    assert given["rows"][:2] in (
        [["Kind", "a"], ["Mass", "4000"]],
        [["Kind", "b"], ["Mass", "5000"]],
    )
    assert [(name, size) for name, _, size in saliency["items"]] == [
        ("Depth", "3"), ("Mass", "1"), ("Age", "0"),
    ]  # fmt: skip
    assert not answer["takesPictures"]
    wrong = sorted(row[:2] for row in view.ask("results")[-1]["rows"])
    assert wrong == [["a, taken for b (100%)", "4000"], ["b, taken for a (100%)", "5000"]]


def test_a_step_shows_the_numbers_that_its_caption_names(watch):
    view = watch(cc.templates.lenet5())
    shown = view.ask("pass_step", position=0, sample=5)["figures"][0]
    assert shown["caption"] == "1×28×28, showing [0, 11:16, 11:16]"
    image = cc.data.fashion_mnist()[1].inputs[5]
    np.testing.assert_allclose(np.float32(shown["rows"]), image[0, 11:16, 11:16], rtol=0.01)
