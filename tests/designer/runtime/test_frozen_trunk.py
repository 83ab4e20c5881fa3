"""Frozen layers cost no gradients or optimizer state, and their features are computed once."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn, ops
from cellcraft_kernel.devices.cpu import CpuPlan
from cellcraft_kernel.training import frozen_trunk

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(50, 200)).astype(np.float32), RANDOM.integers(0, 3, 50)


class Centred(nn.Cell):
    def construct(self, x):
        return x - ops.mean(x, 0, True)


def tuned(*between):
    cc.set_seed(0)
    layers = [nn.Dense(200, 64), nn.Tanh(), *between, nn.Dense(64, 16), nn.Dense(16, 3)]
    design = cc.Design.from_cell(nn.SequentialCell(layers), cc.TensorDesc(("N", 200)))
    for name in list(design.parameters):
        if not name.startswith(f"{len(layers) - 1}."):
            design.freeze(name.partition(".")[0])
    optimizer = nn.Adam(design.cell.trainable_params(), 0.01)
    return cc.Model(design, nn.CrossEntropyLoss(), optimizer, seed=1)


@pytest.fixture
def samples_read(monkeypatch):
    """How many samples have gone through the first layer, in steps of full batches."""
    counts, run_steps = [], CpuPlan.run_steps

    def counting(plan, feeds, *others):
        results = run_steps(plan, feeds, *others)
        if feeds[0].source.shape[1:] == (200,) and feeds[0].rows.shape[1] == 8:
            counts.append(8 * len(results[0]))
        return results

    monkeypatch.setattr(CpuPlan, "run_steps", counting)
    return counts


def fitted(model, callbacks=None):
    history = model.fit(6, (X, Y), (X[:16], Y[:16]), 1, callbacks, batch_size=8, progress=False)
    return history.history, model.get_feature_maps()


def assert_as_without(monkeypatch, result, again):
    monkeypatch.setattr(frozen_trunk, "MEMORY_SHARE", 0)
    for got, expected in zip(result, again(), strict=True):
        for name in expected:
            np.testing.assert_allclose(got[name], expected[name], atol=1e-5)


def test_features_are_computed_once_and_training_is_the_same(samples_read, monkeypatch):
    model = tuned()
    result = fitted(model)
    assert 48 + 16 <= sum(samples_read) <= 48 + 16 + 2 * 8
    assert len(model.state.updater.state) == 2
    step = model.stepper.prepare(True, (X[:8], Y[:8]))
    assert {weight.shape for weight in step.source.updates} == {(3, 16), (3,)}
    assert_as_without(monkeypatch, result, lambda: fitted(tuned()))


@pytest.mark.parametrize("between", [Centred, lambda: nn.Dropout(p=0.5)])
def test_what_depends_on_the_batch_or_on_chance_is_computed_anew(between, monkeypatch):
    assert_as_without(monkeypatch, fitted(tuned(between())), lambda: fitted(tuned(between())))


def test_features_follow_a_frozen_weight_that_is_set_and_data_that_is_changed(monkeypatch):
    class Meddling(cc.train.Callback):
        def on_train_epoch_end(self, run):
            run.model.update_feature_maps({"0.bias": np.full(64, run.epoch / 9)})

    def twice():
        model, data = tuned(), cc.data.Dataset((X.copy(), Y))
        model.train(2, data, Meddling(), batch_size=8, progress=False)
        model.train(1, data, batch_size=8, progress=False)
        data.columns[0][:] *= -1
        model.train(1, data, batch_size=8, progress=False)
        return [model.get_feature_maps()]

    assert_as_without(monkeypatch, twice(), twice)
