"""Training on three hosts while one is killed and links are cut. `test_many_hosts.py` runs it."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from cellcraft.train import LambdaCallback
from tests.platforms.network import cluster

X = np.random.default_rng(0).standard_normal((90, 6), "float32")
DATA = cc.data.Dataset(X, X[:, :3].argmax(1).astype("int32")).batch(15)


def new_model():
    cc.set_seed(1)
    net = nn.SequentialCell(nn.Dense(6, 8), nn.Tanh(), nn.Dense(8, 3))
    return cc.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), 0.02))


def train(model, client, epochs=2, **faults):
    """`faults` are what happens after a step, as step_3=…"""
    strike = LambdaCallback(on_train_step_end=lambda run: faults.get(f"step_{run.step}", int)())
    model.train(epochs, DATA, client=client, workers=3, callbacks=strike, progress=False)
    return [parameter.asnumpy() for parameter in model.trainable_params()]


def cut(host):
    return lambda: setattr(host, "is_cut", True)


def main():
    with cluster() as hosts:
        first, second, _ = (hosts.add_worker() for _ in range(3))
        client = hosts.connect(3)
        expected = train(new_model(), client)

        stormy = train(new_model(), client, step_2=first.kill, step_7=cut(second))
        np.testing.assert_equal(stormy, expected)
        assert first.process.poll() is not None and second.is_cut

        model = new_model()
        with pytest.raises(cc.CellcraftError, match=r"No worker can be reached.* is kept"):
            train(model, client, step_8=cut(hosts.scheduler))
        assert model.state.position.step == 8
        hosts.scheduler.is_cut = False
        hosts.add_worker()  # Dask's workers end when they lose their scheduler.
        np.testing.assert_equal(train(model, hosts.connect(1), epochs=1), expected)
    print("The weights are the same.")


if __name__ == "__main__":
    main()
