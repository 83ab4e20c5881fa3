import os
import sys

import numpy as np
import psutil
import pytest

import cellcraft as cc
from cellcraft import nn
from cellcraft.train import LambdaCallback

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((75, 6), "float32")
DATA = cc.data.Dataset(X, X[:, :3].argmax(1).astype("int32")).batch(15)


def trained(*middle, reduction="mean", **options):
    cc.set_seed(1)
    net = nn.SequentialCell(nn.Dense(6, 8, "he_uniform"), *middle, nn.Tanh(), nn.Dense(8, 3))
    loss = nn.CrossEntropyLoss(reduction=reduction)
    model = cc.Model(net, loss, nn.Momentum(net.trainable_params(), 0.02, 0.9))
    history = model.train(options.pop("epochs", 2), DATA, progress=False, **options)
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
    with pytest.raises(cc.CellcraftError, match="sent the data once"):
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
