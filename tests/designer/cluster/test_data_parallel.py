import copy
import importlib.metadata
import itertools
import os
import sys
from concurrent.futures import CancelledError

import numpy as np
import psutil
import pytest
from PIL import Image

import cellcraft as cc
from cellcraft import nn
from cellcraft.train import LambdaCallback

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((75, 6), "float32")
DATA = cc.data.Dataset(X, X[:, :3].argmax(1).astype("int32")).batch(15)


def trained(*middle, reduction="mean", data=DATA, **options):
    cc.set_seed(1)
    net = nn.SequentialCell(nn.Dense(6, 8, "he_uniform"), *middle, nn.Tanh(), nn.Dense(8, 3))
    loss = nn.CrossEntropyLoss(reduction=reduction)
    model = cc.Model(net, loss, nn.Momentum(net.trainable_params(), 0.02, 0.9))
    history = model.train(options.pop("epochs", 2), data, progress=False, **options)
    return {name: p.asnumpy() for name, p in net.parameters_and_names()}, history.history.get(
        "loss"
    )


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_two_workers_match_one_process(client, reduction):
    alone, losses = trained(reduction=reduction)
    shared, shared_losses = trained(reduction=reduction, client=client)
    for name, values in alone.items():
        np.testing.assert_allclose(shared[name], values, rtol=0, atol=1e-5)
    np.testing.assert_allclose(shared_losses, losses, rtol=1e-5)


def test_moving_means_are_those_of_the_whole_batch(client):
    options = {"epochs": 1, "max_steps": 1}
    alone = trained(nn.BatchNorm1d(8), **options)[0]["1.moving_mean"]
    shared = trained(nn.BatchNorm1d(8), client=client, **options)[0]["1.moving_mean"]
    assert np.abs(alone).max() > 0.01
    np.testing.assert_allclose(shared, alone, atol=1e-6)


@pytest.mark.parametrize("victims", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_killed_workers_change_no_bit(client, victims):
    client.wait_for_workers(2)
    expected, _ = trained(client=client, workers=2)
    doomed = [psutil.Process(pid) for pid in client.run(os.getpid).values()][:victims]

    def kill(run):
        for process in doomed if run.step == 3 else ():
            process.kill()

    got, _ = trained(client=client, workers=2, callbacks=LambdaCallback(on_train_step_end=kill))
    assert not any(process.is_running() for process in doomed)
    for name, values in expected.items():
        np.testing.assert_array_equal(got[name], values)


def test_a_bad_label_on_a_worker_is_a_clear_error(client):
    net = nn.Dense(6, 3)
    model = cc.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()))
    labels = np.array([0] * 74 + [7], "int32")
    with pytest.raises(cc.CellcraftError, match="7"):
        model.train(1, (X, labels), client=client, progress=False)
    with pytest.raises(cc.CellcraftError, match="must be a Dataset"):
        model.train(1, [(X, labels)] * 2, client=client, progress=False)


@pytest.mark.slow
def test_a_cluster_of_our_own_listens_on_loopback_and_is_stopped():
    me = psutil.Process()
    before, hosts, started = set(me.children(recursive=True)), set(), set()

    def look(run):
        started.update(
            p for p in me.children(recursive=True) if p not in before and p.net_connections()
        )
        sockets = [each for process in (me, *started) for each in process.net_connections()]
        hosts.update(each.laddr.ip for each in sockets if each.status == "LISTEN")

    trained(workers=2, callbacks=LambdaCallback(on_train_epoch_end=look))
    assert hosts == {"127.0.0.1"}
    assert len(started) == 2
    assert psutil.wait_procs(started, timeout=30)[1] == []


def test_without_the_extra_the_message_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(cc.CellcraftError, match="--extra cluster"):
        trained(workers=2)


def test_losses_far_apart_do_not_add_up(client, monkeypatch):
    expected, _ = trained(client=client, workers=2)
    gather, calls = client.gather, itertools.count()

    def lose_every_other(futures):
        return gather(futures) if next(calls) % 2 else _raise(CancelledError())

    monkeypatch.setattr(client, "gather", lose_every_other)
    got, _ = trained(client=client, workers=2)
    assert next(calls) == 20
    np.testing.assert_array_equal(got["0.weight"], expected["0.weight"])
    monkeypatch.setattr(client, "gather", lambda _: _raise(CancelledError()))
    with pytest.raises(cc.CellcraftError, match=r"Step 1 failed.* may take [\d,]+ MB"):
        trained(client=client, workers=2)


def _raise(error):
    raise error


def test_a_worker_with_another_cellcraft_is_refused_before_any_step(client, monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda _: "9.9")
    with pytest.raises(
        cc.CellcraftError, match=r"has Cellcraft 0\..* this process has Cellcraft 9"
    ):
        trained(client=client)


def pictures_with_masks(folder):
    for name in ("images", "masks"):
        (folder / name).mkdir()
    for index in range(8):
        picture = RANDOM.integers(256, size=(8, 8), dtype=np.uint8)
        mask = np.digitize(picture, [80, 160]).astype(np.uint8)
        mask[:index] = 255
        Image.fromarray(picture).save(folder / "images" / f"{index}.png")
        Image.fromarray(mask).save(folder / "masks" / f"{index}.png")
    data = cc.data.load(folder / "images", label="masks")
    return nn.Conv2d(1, 3, 3), nn.CrossEntropyLoss(), data.augment(flip=True)


def streamed_rows(folder):
    np.save(folder / "x.npy", X)
    data = cc.data.load(folder / "x.npy", X.argmax(1), stream=True)
    assert data.is_streamed
    return nn.Dense(6, 6), nn.CrossEntropyLoss(), data


def text(folder):
    (folder / "text.txt").write_text("the cat sat on the mat. " * 6)
    data = cc.data.text(folder / "text.txt", context=8)
    design = cc.templates.gpt(data.tokenizer.size, 8, 8, 1, 2)
    return design.cell, nn.CrossEntropyLoss(axis=-1), data


def series(folder):
    (folder / "series.csv").write_text("level\n" + "\n".join(f"{x:.3f}" for x in X[:30, 0]))
    data = cc.data.series(folder / "series.csv", target="level", window=4)
    return nn.SequentialCell(nn.Flatten(), nn.Dense(4, 1)), nn.MSELoss(), data


@pytest.mark.parametrize("kind", [pictures_with_masks, streamed_rows, text, series])
def test_every_kind_of_data_trains_as_in_one_process(client, tmp_path, kind):
    net, loss, data = kind(tmp_path)
    results = []
    for own, options in ((copy.deepcopy(net), {}), (net, {"client": client, "workers": 2})):
        model = cc.Model(own, loss, nn.SGD(own.trainable_params(), 0.1), seed=3)
        history = model.train(2, data.batch(5), progress=False, **options)
        results.append([history.history["loss"], *(p.asnumpy() for p in own.trainable_params())])
    for alone, shared in zip(*results, strict=True):
        np.testing.assert_allclose(shared, alone, atol=2e-5)
