"""Each figure belongs to the weights and the data that it was measured on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from cellcraft.training import trainer as trainer_module
from cellcraft_kernel.numerals import decimal, percent
from tests.designer.training.stacks import SPIRALS, same, stack, trainer, weights

HERE = Path(__file__).parent
MOONS = cc.data.moons().split()


def accuracy(design, test=MOONS[1]):
    return np.mean(design.run(test.inputs)["output"].argmax(1) == test.labels)


def spoil(design):
    weight = design.parameters["scores.weight"]
    weight.set_data(-weight.asnumpy())


class At(cc.train.Callback):
    every = 1

    def __init__(self, step, act):
        self.step, self.act = step, act

    def on_train_steps_end(self, run):
        if run.step == self.step:
            self.act()


@pytest.mark.parametrize(("button", "state"), [("pause", "paused"), ("stop", "stopped")])
def test_pause_and_stop_test_the_weights_that_they_keep(tmp_path, button, state):
    design = stack(16)
    halt = At(260, lambda: (spoil(design), getattr(run, button)()))
    run = trainer(design, MOONS, runs=tmp_path, callbacks=halt, epochs=50, learning_rate=0.02)
    record = run.train()
    assert (record.state, record.steps) == (state, 260)
    assert record.validation[-2][2] > 0.9 > 0.3 > record.accuracy
    kept = cc.Runs(tmp_path)[1]
    assert kept.record.accuracy == pytest.approx(accuracy(kept.open()))


def test_a_pause_leaves_no_trace_in_a_run_that_goes_on():
    whole, parts = (trainer(stack(8), epochs=3) for _ in range(2))
    parts.step(7)
    assert parts.train().validation == whole.train().validation


def test_weights_that_were_not_tested_have_no_figure_until_stop(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer_module, "QUICK_TEST_MULTIPLY_ADDS", 0)
    run = trainer(stack(8), MOONS, runs=tmp_path)
    run.train(1)
    assert (run.step().accuracy, run.runs[1].record.loss) == (None, None)
    run.stop()
    assert run.runs[1].record.accuracy == pytest.approx(accuracy(run.design))


def test_a_second_stop_ends_the_test(tmp_path, monkeypatch):
    run = trainer(stack(8), runs=tmp_path, callbacks=At(3, lambda: run.stop()))
    batches = type(run.model.stepper).prepare_rows

    def insisting(stepper, training, *rest):
        if not training:
            run.stop()
        return batches(stepper, training, *rest)

    monkeypatch.setattr(type(run.model.stepper), "prepare_rows", insisting)
    record = run.train()
    assert (record.state, record.steps, record.accuracy) == ("stopped", 3, None)


def test_stopping_a_paused_run_keeps_the_weights_that_its_figure_is_of(tmp_path):
    run = trainer(stack(16), MOONS, runs=tmp_path, epochs=50, learning_rate=0.02)
    run.step(260)
    spoil(run.design)
    run.stop()
    kept = run.runs[1]
    assert kept.record.state == "stopped"
    assert kept.record.accuracy == pytest.approx(accuracy(kept.open()))
    assert kept.record.accuracy > 0.9


def test_a_run_of_version_1_that_learned_on_after_its_last_test_has_no_figure(tmp_path):
    shutil.copytree(HERE / "samples/version1.runs/0001", tmp_path / "0001")
    path = tmp_path / "0001" / "run.json"
    content = json.loads(path.read_text())
    path.write_text(
        json.dumps(content | {"state": "paused", "validation": content["validation"][:1]})
    )
    run = cc.Runs(tmp_path)[1]
    assert (len(run.record.validation), run.record.accuracy) == (1, None)
    with pytest.raises(cc.CellcraftError, match="earlier Cellcraft"):
        trainer(stack(8), MOONS).resume(run)


def test_diagnoses_go_with_the_network_or_the_weights_that_they_were_of():
    design = stack(*[8] * 10, activation="Sigmoid")
    run = trainer(design, epochs=1)
    run.train()
    (diagnosis,) = run.diagnoses
    design.configure(learning_rate=0.1)
    assert not run.is_out_of_date
    design.remove("act3")
    assert (run.is_out_of_date, run.diagnoses) == (True, [])
    design.undo()
    assert run.diagnoses == [diagnosis]
    spoil(design)
    assert (run.is_out_of_date, run.diagnoses) == (True, [])


def test_a_restored_run_leaves_defaults_as_defaults(tmp_path):
    design = stack(8)
    design.configure(epochs=1)
    trainer(design, runs=tmp_path, batch_size=50).train()
    cc.Runs(tmp_path)[1].restore(design)
    assert design.settings == {"epochs": 1, "batch_size": 50}
    design.configure(optimizer="SGD")
    settings = trainer(design, cc.data.wave().split()).settings
    assert (settings.loss, settings.learning_rate) == ("MSELoss", 0.05)


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("BatchNorm2d", {}),
        ("BatchNorm2d", {"use_batch_statistics": True}),
        ("BatchNorm2d", {"affine": False}),
        ("InstanceNorm2d", {}),
    ],
)
def test_a_frozen_block_does_not_change(kind, attributes):
    design = cc.Design()
    design.set("x", shape=("N", 3, 4, 4))
    design.add("Conv2d", name="conv", out_channels=3, kernel_size=1)
    design.add(kind, name="norm", **attributes)
    design.add("Flatten")
    design.add("Dense", out_channels=2)
    block = design.group(["conv", "norm"], "Stem")
    design.freeze(block)
    x = np.random.default_rng(0).normal(5, 1, (8, 3, 4, 4)).astype(np.float32)
    data, before = [cc.data.Dataset(x, np.int32([0, 1] * 4))], weights(design)

    def changed():
        trainer(design, data, epochs=2).train()
        return {name for name, now in weights(design).items() if (now != before[name]).any()}

    assert changed() == {"dense.weight", "dense.bias"}
    namespace = {"__name__": "exported"}
    exec(design.to_code(), namespace)
    exported = namespace[design.name]().set_train()
    exported(cc.Tensor(x))
    assert not exported.stem.norm.moving_mean.asnumpy().any()
    design.freeze(block, False)
    assert any("mean" in name for name in changed())


def test_frozen_statistics_stay_in_an_imported_graph_and_in_a_function():
    class Normalised(nn.Cell):
        def __init__(self):
            super().__init__()
            self.mean, self.variance = (
                cc.Parameter(np.ones(4, "f"), requires_grad=False) for _ in "mv"
            )
            self.scale = cc.Parameter(np.ones(4, "f"))

        def construct(self, x):
            return cc.ops.batch_norm(
                x, self.mean, self.variance, self.scale, self.scale, self.training
            )

    x, samples = (
        np.random.default_rng(0).random((2, 4, 6, 7), np.float32),
        HERE.parent / "ge/samples",
    )
    traced = cc.Design.from_cell(nn.SequentialCell(Normalised(), nn.ReLU()), x)
    imported = cc.Design.open(
        samples / "caffe_trained.prototxt", weights=samples / "caffe_trained.caffemodel"
    )
    labels = np.int32([0, 1]), np.ones((2, 4), np.float32)
    for design, node, batch in (
        (traced, "0", [x]),
        (imported, "norm", [x, *labels]),
    ):
        for frozen in (True, False):
            design.freeze(node, frozen)
            before = weights(design)
            design.cell.set_train()(*map(cc.Tensor, batch))
            assert same(weights(design), before) == frozen


@pytest.mark.parametrize("holder", [lambda t: t, lambda t: [t], lambda t: {"masks": (t,)}])
def test_a_model_follows_a_tensor_that_is_changed_in_place(holder):
    mask = cc.Tensor(np.ones(3, np.float32))

    class Masked(nn.Cell):
        def __init__(self):
            super().__init__()
            self.held = holder(mask)

        def construct(self, x):
            return x * mask

    model, x = cc.Model(Masked()), np.ones((1, 3), np.float32)
    model.predict(x)
    mask[0] = 0.0
    assert model.predict(x).tolist() == [[0, 1, 1]]


def test_a_sweep_of_a_network_that_no_variant_mends_is_refused(tmp_path):
    design = stack(8, outputs=5)
    with pytest.raises(cc.CellcraftError, match=r"cannot train.*2 classes"):
        cc.sweep(
            design,
            {"learning_rate": (0.001, 0.1), "fc0.out_channels": [4, 8]},
            SPIRALS,
            runs=tmp_path,
        )
    assert cc.Sweep(design, {"scores.out_channels": [5, 2]}, SPIRALS, tmp_path).trials == []
    assert same(weights(design), weights(stack(8, outputs=5)))


def test_numbers_read_as_people_write_them():
    values = [312457.2, 2030.4, 99.96, 12.345, 0.00012345, 1.2e-7, 3e15, -0.0, -1234.5]
    assert list(map(decimal, values)) == [
        "312,457", "2,030", "100", "12.3", "0.000123", "1.2e-7", "3e15", "0", "-1,234",
    ]  # fmt: skip
    assert [percent(share) for share in (0.8625, 0.8635, 1)] == ["86.3%", "86.4%", "100.0%"]
