"""Epochs, callbacks and metrics."""

import signal
import sys
import threading
from xml.etree import ElementTree

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn, train
from tests.designer.runtime import small

X, Y = small.samples(100)
BATCHES = [(X[start : start + 16], Y[start : start + 16]) for start in range(0, 100, 16)]
HOOKS = ("begin", "epoch_begin", "step_begin", "step_end", "epoch_end", "end")


def fit(model, epochs, data, *callbacks, **options):
    return model.fit(epochs, data, callbacks=callbacks, progress=False, **options)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (cc.data.Dataset(X, Y).batch(16, shuffle=False), {}),
        (cc.data.Dataset(X.astype(np.float64), Y.astype(np.int64)).batch(16, shuffle=False), {}),
        (cc.data.Dataset(-X, Y).batch(16, shuffle=False), {"load_func": lambda b: (-b[0], b[1])}),
        (BATCHES, {}),
        ([{"x": cc.Tensor(x), "y": cc.Tensor(y)} for x, y in BATCHES], {}),
        (cc.dataset.NumpySlicesDataset((X, Y), shuffle=False).batch(16), {}),
    ],
)
def test_every_source_equals_single_steps_with_a_short_last_batch(data, options):
    looped, stepped = small.model(norm=True, dropout=0.2), small.model(norm=True, dropout=0.2)
    losses = [stepped.train_step(*batch) for batch in BATCHES * 2]
    assert fit(looped, 2, data, **options).losses.tolist() == losses
    small.assert_same_weights(looped, stepped)


def test_each_epoch_sees_every_sample_once_in_a_new_order():
    seen = []
    fit(small.model(), 2, (X, Y), load_func=lambda batch: seen.extend(batch[0][:, 0]) or batch)
    assert sorted(seen[:100]) == sorted(seen[100:]) == sorted(X[:, 0])
    assert X[:, 0].tolist() != seen[:100] != seen[100:]


def test_a_generator_lasts_one_epoch():
    assert len(fit(small.model(), 1, iter(BATCHES)).losses) == 7
    with pytest.raises(cc.CellcraftError, match="no batches for epoch 2"):
        fit(small.model(), 2, iter(BATCHES))


def test_the_six_hooks_come_in_order_and_epoch_end_can_stop():
    calls = []

    def hook(name):
        return lambda _, run: calls.append((name, run.epoch, run.step)) or name != "epoch_end"

    fit(
        small.model(), 5, BATCHES[:2], type("All", (train.Callback,), {n: hook(n) for n in HOOKS})()
    )
    assert calls == [
        ("begin", 0, 0), ("epoch_begin", 1, 0), ("step_begin", 1, 0), ("step_end", 1, 1),
        ("step_begin", 1, 1), ("step_end", 1, 2), ("epoch_end", 1, 2), ("end", 1, 2),
    ]  # fmt: skip


def test_figures_come_in_chunks_and_sum_up_the_epoch():
    chunks = []
    watch = train.LambdaCallback(on_train_steps_end=lambda run: chunks.append(run.accuracies))
    model = small.model(nn.SGD, 0.0)
    history = fit(model, 1, small.dataset(100, 2), watch, max_steps=50)
    assert max(map(len, chunks)) > 1
    accuracy = (model.predict(X).argmax(1) == Y).mean()
    assert np.concatenate(chunks).mean() == pytest.approx(accuracy)
    assert history.history["train_accuracy"] == pytest.approx([accuracy])
    assert history.history["loss"] == pytest.approx([model.eval((X, Y))["loss"]], rel=1e-5)


def test_a_run_cut_short_goes_on_where_it_was_and_reset_starts_over():
    whole, parts = small.model(dropout=0.2), small.model(dropout=0.2)
    fit(whole, 2, small.dataset())
    assert len(fit(parts, 2, small.dataset(), max_steps=10).losses) == 10
    assert fit(parts, 1, small.dataset()).epoch == {"epoch": [2]}
    small.assert_same_weights(whole, parts)
    parts.reset()
    assert fit(parts, 1, small.dataset()).epoch == {"epoch": [1]}


def assert_at_a_whole_step(model):
    steps = int(model.get_optimizer_params()["global_step"])
    twin = small.model(norm=True, dropout=0.2)
    fit(twin, 10**6, small.dataset(), max_steps=steps + 3)
    fit(model, 10**6, small.dataset(), max_steps=3)
    small.assert_same_weights(model, twin)


@pytest.mark.parametrize("delay", [0.003, 0.011, 0.029])
def test_an_interrupt_leaves_a_whole_step(delay):
    model = small.model(norm=True, dropout=0.2)
    fit(model, 1, small.dataset())
    timer = threading.Timer(delay, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        fit(
            model,
            10**6,
            small.dataset(),
            train.LambdaCallback(on_train_begin=lambda _: timer.start()),
        )
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert_at_a_whole_step(model)


def test_an_error_in_a_callback_leaves_a_whole_step():
    model, ended = small.model(norm=True, dropout=0.2), []
    hooks = {"on_train_step_end": lambda run: 1 / (run.step - 9), "on_train_end": ended.append}
    with pytest.raises(ZeroDivisionError):
        fit(model, 3, small.dataset(), train.LambdaCallback(**hooks))
    assert ended
    assert_at_a_whole_step(model)


def test_another_thread_can_predict_save_and_stop():
    model, running = small.model(norm=True, dropout=0.2), threading.Event()
    watch = train.LambdaCallback(on_train_epoch_end=lambda _: running.set())
    thread = threading.Thread(target=fit, args=(model, 10**6, small.dataset(), watch))
    interval = sys.getswitchinterval()
    thread.start()
    try:
        assert running.wait(120)
        with pytest.raises(cc.CellcraftError, match="already training"):
            fit(model, 1, small.dataset())
        assert np.isfinite(model.predict(X)).all()
        saved = model.save()
    finally:
        model.stop()
        thread.join(60)
    assert not thread.is_alive()
    assert sys.getswitchinterval() == interval
    assert_at_a_whole_step(model)
    assert_at_a_whole_step(cc.Model.load(saved))


def test_a_bad_label_late_in_an_epoch_keeps_the_count_of_steps():
    model, labels = small.model(), Y.copy()
    labels[81] = 7
    with pytest.raises(IndexError, match="label 7"):
        fit(model, 1, cc.data.Dataset(X, labels).batch(2, shuffle=False))
    twin = small.model()
    fit(twin, 1, cc.data.Dataset(X, Y).batch(2, shuffle=False), max_steps=40)
    assert model.get_optimizer_params()["global_step"] == 40
    small.assert_same_weights(model, twin)


def test_a_diverged_run_warns():
    with pytest.warns(RuntimeWarning, match="no longer a finite number"):
        history = fit(small.model(), 2, (X * np.nan, Y))
    assert "<svg" in history.plot().svg()


def test_kernel_callbacks_see_both_passes_of_every_step():
    model, twin, seen = small.model(nn.SGD), small.model(nn.SGD), []
    model.set_kernel_callback(after=lambda node: seen.append((node.name, node.backward)))
    for each in model, twin:
        fit(each, 1, small.dataset(), max_steps=2)
    names = ["fc1", "relu", "fc2", "loss_fn"]
    assert seen == ([(n, False) for n in names] + [(n, True) for n in names[::-1]]) * 2
    small.assert_same_weights(model, twin, 1e-6)


def test_eval_weighs_a_short_batch_by_its_size():
    model = small.model(metrics={"right": train.Accuracy(), "loss": "loss"})
    scores = model.predict(X)
    right, loss = scores.argmax(1) == Y, float(nn.CrossEntropyLoss()(scores, Y))
    assert model.eval(BATCHES) == pytest.approx({"right": right.mean(), "loss": loss}, rel=1e-5)
    model.set_metrics(["acc"])
    assert model.eval((X, Y), batch_size=10, max_steps=3) == {"acc": right[:30].mean()}
    assert model.get_metrics()["acc"].eval() == right[:30].mean()
    assert cc.Model(model, metrics="acc").eval((X, Y)) == {"acc": right.mean()}


SCORES = np.float32([[3, 2, 1], [3, 2, 1], [1, 3, 2], [2, 1, 3], [3, 1, 2]])
TRUTH = np.int32([0, 1, 1, 1, 0])


@pytest.mark.parametrize(
    ("metric", "labels", "expected"),
    [
        (train.Accuracy(), TRUTH, 3 / 5),
        (train.Accuracy(), np.eye(3)[TRUTH], 3 / 5),
        (train.TopKCategoricalAccuracy(2), TRUTH, 4 / 5),
        (train.Precision(), TRUTH, [2 / 3, 1, 0]),
        (train.Recall(), TRUTH, [1, 1 / 3, 0]),
        (train.F1(), TRUTH, [4 / 5, 1 / 2, 0]),
        (train.ConfusionMatrix(3), TRUTH, [[2, 0, 0], [1, 1, 1], [0, 0, 0]]),
        (train.MAE(), np.zeros((5, 3)), 2),
        (train.MSE(), np.zeros((5, 3)), 14 / 3),
    ],
)
def test_metrics_over_uneven_batches(metric, labels, expected):
    metric.update(-SCORES, labels)
    metric.clear()
    with pytest.raises(cc.CellcraftError, match="seen no samples"):
        metric.eval()
    metric.update(SCORES[:1], labels[:1])
    metric.update(cc.Tensor(SCORES[1:]), cc.Tensor(labels[1:]))
    np.testing.assert_allclose(metric.eval(), expected)


def test_the_progress_bar_and_the_monitors_print(capsys):
    history = small.model().train(
        epochs=2, dataset=small.dataset(), callbacks=[train.LossMonitor(5), train.TimeMonitor()]
    )
    printed, bar = capsys.readouterr()
    assert [line for line in printed.splitlines() if "loss" in line] == [
        f"epoch: 1 step: 5, loss is {history.losses[4]}",
        f"epoch: 2 step: 3, loss is {history.losses[9]}",
    ]
    assert printed.count("per step time") == 2
    assert "Epoch 2/2" in bar
    assert "14/14" in bar


def test_the_history_plots_training_and_evaluation():
    history = fit(small.model(), 4, small.dataset(), valid_dataset=(X, Y), valid_frequency=2)
    assert history.history["eval_loss"][1] < history.history["eval_loss"][0]
    picture = ElementTree.fromstring(history.plot().svg())
    assert len(picture.find("{*}polyline").get("points").split()) == 28
    assert len(picture.findall("{*}circle")) == 2


def test_early_stopping_restores_the_best_weights():
    model, wrong = small.model(), (X, (Y + 1) % 3)
    stopper = train.EarlyStopping(patience=2, restore_best_weights=True)
    losses = fit(model, 50, small.dataset(), stopper, valid_dataset=wrong).history["eval_loss"]
    assert stopper.stopped_epoch == len(losses) == np.argmin(losses) + 3
    assert model.eval(wrong)["loss"] == min(losses)
    with pytest.raises(cc.CellcraftError, match="watches 'eval_loss', but an epoch gives loss"):
        fit(model, 1, small.dataset(), stopper)


def test_callbacks_schedule_the_rate():
    model = small.model(nn.SGD, 1e-9)
    fit(model, 3, small.dataset(), train.ReduceLROnPlateau("loss", 0.5, patience=1))
    assert model.get_learning_rate() == 1e-9 / 4
    fit(model, 1, small.dataset(), train.LearningRateScheduler(lambda rate, step: step / 1000))
    assert model.get_learning_rate() == 0.028
    halving = train.LearningRateScheduler(lambda rate, epoch: rate / 2, per_epoch=True)
    fit(model, 2, small.dataset(), halving)
    assert model.get_learning_rate() == 0.007


def test_checkpoints_fall_on_their_steps(tmp_path):
    model = small.model(norm=True, dropout=0.2)
    fit(model, 2, small.dataset(), train.Checkpoint(tmp_path / "{step}.cellcraft", every=5))
    assert {path.name for path in tmp_path.iterdir()} == {"5.cellcraft", "10.cellcraft"}
    assert_at_a_whole_step(cc.Model.load(tmp_path / "10.cellcraft"))


def test_the_bundled_images_are_the_real_ones_and_can_be_learned():
    learn, test = cc.data.fashion_mnist()
    assert (learn.inputs.shape, len(test), test.classes[9]) == (
        (10_000, 1, 28, 28),
        2000,
        "Ankle boot",
    )
    assert (learn.inputs.dtype, learn.inputs.max(), learn.labels.dtype) == ("float32", 1, "int32")
    assert test.labels[:5].tolist() == [9, 2, 1, 1, 6]
    cc.set_seed(0)
    net = nn.SequentialCell(nn.Flatten(), nn.Dense(784, 10))
    model = cc.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), 0.003))
    fit(model, 3, learn.batch(64))
    assert model.eval(test)["accuracy"] > 0.78


@pytest.mark.parametrize("indexes", [[0, 1, 2], None])
def test_an_eval_network_takes_the_models_place_in_evaluation(indexes):
    class Judge(nn.Cell):
        def construct(self, x, labels):
            return (x.mean(), x[:, :3], labels) if indexes else (x[:, :3], labels)

    data = small.dataset()
    model = small.model(metrics=["acc"], eval_network=Judge(), eval_indexes=indexes)
    assert model.eval(data) == {"acc": 1.0}
    history = model.fit(2, data, data, progress=False).history
    assert history["acc"] == [1.0, 1.0]
    assert history["train_accuracy"][0] < 0.9
    if indexes:
        assert history["eval_loss"] == pytest.approx([data.inputs.mean()] * 2, abs=1e-6)


def test_initial_epoch_goes_on_with_that_epochs_shuffle():
    whole, resumed = small.model(), small.model()
    whole.train(3, small.dataset(), progress=False)
    resumed.train(2, small.dataset(), progress=False)
    resumed.reset()
    history = resumed.train(3, small.dataset(), initial_epoch=2, progress=False)
    assert history.epoch == {"epoch": [3]}
    small.assert_same_weights(whole, resumed)


def test_arguments_that_only_tune_mindspore_change_nothing():
    def trained(workers, tuned):
        model = small.model(lambda weights, rate: nn.Adam(weights, rate, use_locking=tuned))
        rows = cc.dataset.NumpySlicesDataset(small.samples(), num_parallel_workers=workers)
        batches = rows.map(np.negative, num_parallel_workers=workers).batch(16, False, workers)
        model.train(2, batches, None, tuned, 4 if tuned else -1, progress=False)
        return model

    small.assert_same_weights(trained(1, False), trained(8, True))


def test_noise_is_new_in_each_step_and_prediction_and_resumes_with_the_run():
    class Noisy(small.Net):
        def construct(self, x):
            return super().construct(x) + cc.ops.randn(x.shape[0], 3)

    net, batch = Noisy(), small.samples()
    model = cc.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params(), 0.0))
    assert model.train_step(*batch) != model.train_step(*batch)
    assert np.std(model.predict(batch[0]) - model.predict(batch[0])) > 1
    assert cc.Model.load(model.save()).train_step(*batch) == model.train_step(*batch)


def judged(**options):
    judge = nn.WithEvalCell(small.Net(), nn.CrossEntropyLoss())
    return small.model(metrics=["acc"], eval_network=judge, **options).eval(small.dataset())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, d: m.train(2, d, initial_epoch=2), "epoch must be from 3"),
        (lambda m, d: m.train(2, d, None, True, 3), "leave sink_size at -1"),
        (lambda m, d: m.train(2, d, None, 32), "dataset_sink_mode must be True or False"),
        (lambda m, d: m.train(2, d, load_func=3), "load_func must be a function"),
        (lambda m, d: m.fit(2, d, d, ["last"]), "valid_frequency must be a whole number"),
        (lambda m, d: m.set_train("eval"), "mode must be True or False"),
        (lambda m, d: m.set_kernel_callback(3), "before must be a function"),
        (lambda m, d: m.load_config(None), "the path of a file"),
        (lambda m, d: m.save("net.onnx"), "For .onnx, use Design.export"),
        (lambda m, d: m.save(training="no"), "training must be True or False"),
        (lambda m, d: m.save(mode="DES"), "no encryption mode 'DES'"),
        (lambda m, d: cc.Model.load(b"ONNX"), "For another format use"),
        (lambda m, d: cc.Model(m, nn.Adam(m.trainable_params())), "loss_fn must be a loss"),
        (lambda m, d: cc.train.EarlyStopping(3), "monitor is a name"),
        (lambda m, d: cc.train.ModelCheckpoint(config=3), "must be a CheckpointConfig"),
        (lambda m, d: judged(), "Accuracy cannot take eval_network's 3 output"),
        (lambda m, d: judged(eval_indexes=[0, 1, 3]), "eval_network has 3 output"),
        (lambda m, d: judged(eval_indexes=[0, 1]), "as in .0, 1, 2."),
    ],
)
def test_a_wrong_argument_is_named_and_trains_nothing(call, message):
    model = small.model()
    with pytest.raises(cc.CellcraftError, match=message):
        call(model, small.dataset())
    small.assert_same_weights(model, small.model())
