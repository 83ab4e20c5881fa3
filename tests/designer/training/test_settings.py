"""A long run's settings: AdamW, decay, clipping, schedules, budgets, accumulation, the best."""

import math

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from tests.designer.training.stacks import SPIRALS, same, stack, trainer, weights

ALL = {
    "optimizer": "AdamW", "learning_rate": 0.02, "beta1": 0.8, "beta2": 0.95, "weight_decay": 0.3,
    "clip_norm": 0.2, "schedule": "cosine", "warmup_steps": 4, "final_learning_rate": 0.002,
    "steps": 21, "accumulation": 3,
}  # fmt: skip


def test_a_run_with_every_setting_ends_where_pytorch_does():
    torch = pytest.importorskip("torch")
    design, train = stack(8), SPIRALS[0].batch(32)
    net = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2))
    for theirs, ours in zip(net.parameters(), weights(design).values(), strict=True):
        theirs.data = torch.tensor(ours)
    groups = [
        {"params": [w for w in net.parameters() if w.ndim > 1], "weight_decay": 0.3},
        {"params": [w for w in net.parameters() if w.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.8, 0.95))
    orders = (train.order((0, epoch), True) for epoch in range(9))
    batches = (order[at : at + 32] for order in orders for at in range(0, len(order), 32))
    for update in range(21):
        falling = 0.002 + 0.018 * (1 + math.cos(math.pi * (update - 4) / 17)) / 2
        for group in optimizer.param_groups:
            group["lr"] = 0.02 * update / 4 if update < 4 else falling
        optimizer.zero_grad()
        for _ in range(3):
            x, labels = map(torch.tensor, train.gather(next(batches)))
            (torch.nn.functional.cross_entropy(net(x), labels.long()) / 3).backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 0.2)
        optimizer.step()

    record = trainer(design, **ALL).train()
    assert (record.state, record.steps) == ("finished", 63)
    assert record.settings.items() >= ALL.items()
    for theirs, ours in zip(net.parameters(), weights(design).values(), strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=2e-5)


def overfitting():
    noisy = cc.data.Dataset(
        SPIRALS[1].inputs, np.random.default_rng(0).integers(0, 2, len(SPIRALS[1]))
    )
    return SPIRALS[0], noisy.with_fields(encoding=SPIRALS[0].encoding)


@pytest.mark.parametrize("settings", [ALL, ALL | {"keep": "best", "batch_size": 4}])
def test_the_code_that_is_shown_trains_alike(settings):
    train, test = overfitting()
    shown, own, test = stack(8), stack(8), test[:8]
    run = trainer(own, (train, test), **settings)
    exec(run.code(), {"cc": cc, "nn": nn, "design": shown, "train": train, "test": test})
    run.train()
    assert same(weights(shown), weights(own))


@pytest.mark.parametrize("keep", ["last", "best"])
def test_a_run_goes_on_from_amid_an_update_to_the_same_weights(keep, tmp_path):
    settings, data = ALL | {"keep": keep}, overfitting()
    whole, first = (trainer(stack(8), data, runs=runs, **settings) for runs in (None, tmp_path))
    first.step(56)
    later = trainer(cc.Design(), data, runs=tmp_path)
    later.resume(1)
    assert later.train().validation == whole.train().validation
    assert same(weights(later.design), weights(whole.design))
    assert cc.Runs(tmp_path)[1].record.scores == whole.scores


@pytest.mark.parametrize("is_stopped", [False, True])
def test_keeping_the_best_ends_with_the_weights_and_figures_of_the_lowest_loss(is_stopped):
    run = trainer(stack(16, 16), overfitting(), keep="best", epochs=8, learning_rate=0.02)
    if is_stopped:
        run.train(epochs=6)
        run.stop()
    else:
        run.train()
    record, measured = run.record, run.model.eval(run.test_data)
    assert record.loss == min(loss for _, loss, _ in record.validation) < record.validation[-1][1]
    assert measured["loss"] == pytest.approx(record.loss, rel=1e-4)
    assert run.scores["accuracy"].value == pytest.approx(measured["accuracy"])
    assert "kept the weights of epoch" in record.events[-1][1] and not run.is_out_of_date


def test_a_budget_within_one_epoch_is_tested_on_the_way():
    record = trainer(stack(8), (SPIRALS[0], SPIRALS[1][:2]), steps=100, batch_size=2).train()
    assert record.steps == 100 and len(record.validation) == 10


def test_epochs_that_are_given_hold_over_the_budget_of_the_design():
    design = stack(8)
    design.configure(steps=7)
    assert trainer(design).train().steps == 7
    assert trainer(design, epochs=2).train().steps == 2 * SPIRALS[0].get_dataset_size()


def test_a_schedule_cannot_fall_to_a_higher_rate():
    with pytest.raises(cc.CellcraftError, match="is above the learning rate"):
        trainer(stack(8), schedule="cosine", final_learning_rate=0.1)


def test_a_trial_of_a_sweep_ends_as_a_run_with_its_settings(monkeypatch):
    from cellcraft.training.sweeps.space import Space
    from cellcraft.training.sweeps.trial import Trial, train_epoch

    monkeypatch.setattr(
        "cellcraft.training.sweeps.trial.worker_context", lambda *_: cc.Context(threads=1)
    )
    data, settings, design = overfitting(), ALL | {"keep": "best"}, stack(8)
    trial = Trial(
        design, Space(design, {"weight_decay": [0.3]}), {"weight_decay": 0.3}, data, settings
    )
    while trial.record.state == "running":
        trial.advance(train_epoch(data, *trial.arguments))
    run = trainer(design, data, **settings)
    run.reset()
    record = run.train()
    assert (trial.record.steps, trial.record.scores) == (record.steps, record.scores)
    assert same(weights(trial.outcome()), weights(design))


def test_a_network_that_was_edited_since_gets_no_weights_of_the_best_epoch():
    run = trainer(stack(16, 16), overfitting(), keep="best", epochs=8, learning_rate=0.02)
    run.train(epochs=6)
    run.design.set("fc1", out_channels=20)
    edited = weights(run.design)
    run.stop()
    assert same(weights(run.design), edited)
