"""Training a step at a time."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import Parameter, Tensor, nn
from cellcraft.train import EagerWarning, RunStopped
from tests.designer.runtime import small

X, Y = small.samples()


def test_run_step_follows_the_mode():
    model = small.model(norm=True)
    before = model.get_feature_maps()
    model.set_train(False)
    assert (model.is_train(), model.is_eval()) == (False, True)
    loss = model.run_step(X, Y)
    (scores,) = model.get_predictions()
    np.testing.assert_allclose(scores, model.predict(X), atol=1e-5)
    assert loss == pytest.approx(float(nn.CrossEntropyLoss()(scores, Y)), rel=1e-5)
    small.assert_same_weights(model, before)
    model.set_train()
    model.bind({"x": X, "labels": Y})
    twin = small.model(norm=True)
    assert model.run_step() == twin.train_step(X, Y)
    small.assert_same_weights(model, twin)


def test_getting_then_applying_gradients_equals_a_step():
    whole, halves = (small.model(nn.SGD, norm=True, dropout=0.3) for _ in range(2))
    for _ in range(3):
        whole.run_step(X, Y)
        before = halves.get_feature_maps()
        gradients = halves.get_gradients(X, Y)
        small.assert_same_weights(halves, before)
        halves.apply_gradients(gradients)
    small.assert_same_weights(whole, halves, 1e-6)
    with pytest.raises(cc.CellcraftError, match=r"missing for fc1\.weight"):
        halves.apply_gradients({name: g for name, g in gradients.items() if name != "fc1.weight"})


@pytest.mark.parametrize("way", ["method", "train_cfg", "config"])
def test_four_virtual_batches_of_16_equal_one_of_64(way):
    large = small.model()
    virtual = small.model(train_cfg=cc.TrainCfg(accumulation=4 if way == "train_cfg" else 1))
    if way == "method":
        virtual.setup_virtual_batch(4)
    if way == "config":
        virtual.update_config("train", {"accumulation": 4})
    large.train(3, cc.data.Dataset(X, Y).batch(64), progress=False)
    virtual.train(3, cc.data.Dataset(X, Y).batch(16), progress=False)
    small.assert_same_weights(large, virtual, 1e-5)


def test_a_virtual_batch_has_its_own_rate_and_momentum():
    model = small.model(nn.SGD, norm=True)
    start, gradients = model.get_feature_maps(), model.get_gradients(X, Y)
    model.setup_virtual_batch(2, lr=0.5, momentum=0.25)
    model.run_step(X, Y)
    batch_mean = (X @ start["fc1.weight"].T).mean(0)
    np.testing.assert_allclose(
        model.get_feature_maps()["norm.moving_mean"], 0.75 * batch_mean, atol=1e-6
    )
    model.run_step(X, Y)
    change = start["fc2.bias"] - model.get_feature_maps()["fc2.bias"]
    np.testing.assert_allclose(change, 0.5 * gradients["fc2.bias"], atol=1e-6)
    model.setup_virtual_batch(0)
    assert model.get_learning_rate() == 0.02


def test_the_learning_rate_is_got_and_set():
    assert cc.Model(small.Net()).get_learning_rate() == 0.0
    model = small.model(nn.SGD, [0.3, 0.2])
    model.train_step(X, Y)
    assert model.get_learning_rate() == 0.2
    model.set_learning_rate(0)
    before = model.get_feature_maps()
    model.train_step(X, Y)
    small.assert_same_weights(model, before)


def test_optimizer_parameters_carry_a_run_to_another_model():
    first, second = (small.model(rate=nn.CosineDecayLR(0.0, 0.1, 5)) for _ in range(2))
    first.train_step(X, Y)
    assert {
        "learning_rate",
        "global_step",
        "moment2.fc1.bias",
    } < first.get_optimizer_params().keys()
    second.update_feature_maps(first.get_feature_maps())
    second.set_optimizer_params(first.get_optimizer_params())
    for model in first, second, first, second:
        model.train_step(X, Y)
    small.assert_same_weights(first, second)


def test_averaging_feature_maps_is_a_round_of_federated_learning():
    central, *clients = (small.model(nn.SGD, 0.1) for _ in range(3))
    clients[0].train_step(X[:32], Y[:32])
    clients[1].train_step(X[32:], Y[32:])
    first, second = (client.get_feature_maps() for client in clients)
    central.train_step(X, Y)
    for client in clients:
        client.update_feature_maps({name: (first[name] + second[name]) / 2 for name in first})
        small.assert_same_weights(client, central, 1e-6)


class TwoLosses(nn.Cell):
    output_names = ("first", "second")

    def __init__(self):
        super().__init__()
        self.a, self.b = Parameter(Tensor(1.0)), Parameter(Tensor(1.0))

    def construct(self, x):
        return (self.a * x).sum(), (self.b * x * x).sum()


def test_the_loss_name_chooses_among_the_outputs():
    net, x = TwoLosses(), np.float32([3])
    optimizer = nn.SGD(net.trainable_params(), 0.1)
    model = cc.Model(net, optimizer=optimizer, train_cfg=cc.TrainCfg(loss_name="second"))
    assert model.run_step(x) == 9
    assert model.get_predictions() == [3]
    model.set_loss_name("first")
    assert model.run_step(x) == 3
    assert (float(net.a), float(net.b)) == pytest.approx((0.7, 0.1))
    with pytest.raises(cc.CellcraftError, match="There are: first, second"):
        model.set_loss_name("third")


@pytest.mark.parametrize("from_files", [False, True])
def test_transfer_learning_leaves_the_backbone_alone(from_files):
    backbone, head = small.Net(norm=True), nn.Dense(3, 3)
    fixed, loss = cc.Model(backbone, inputs=[("N", 6)]), nn.CrossEntropyLoss()
    optimizer = nn.Adam(head.trainable_params(), 0.1)
    if from_files:
        saved_head = cc.Model(head, loss, optimizer, inputs=[("N", 3)]).save()
        model = cc.Model.transfer(fixed.save(), saved_head)
    else:
        model = cc.Model.transfer(backbone, head, loss, optimizer)
    backward = []
    first = model.train_step(X, Y, before=lambda n: backward.append(n.name) if n.backward else None)
    assert backward == ["loss_fn", "head"]
    assert [model.train_step(X, Y) for _ in range(20)][-1] < first
    after = cc.Model.load(model.save()).get_feature_maps()
    small.assert_same_weights(
        fixed, {name: after[f"backbone.{name}"] for name in fixed.get_feature_maps()}
    )
    assert [p.name for p in model.trainable_params()] == ["head.weight", "head.bias"]


def test_the_parts_of_a_transfer_model_may_use_the_same_names():
    seen = []
    model = cc.Model.transfer(*[nn.SequentialCell([nn.Dense(6, 6)]) for _ in range(2)])
    model.predict(X, after=lambda node: seen.append(node.name))
    assert seen == ["backbone.0", "head.0"]


def test_a_step_that_fails_or_is_stopped_changes_nothing():
    model, twin = (small.model(norm=True, dropout=0.5) for _ in range(2))
    with pytest.raises(IndexError, match="label 3, but the network has 3 outputs"):
        model.train_step(X, Y + 1)
    with pytest.raises(ValueError, match="expects labels of 64 for scores of 64×3, but got 5"):
        model.train_step(X, Y[:5])
    with pytest.raises(ValueError, match="empty"):
        model.train_step(X[:0], Y[:0])
    with pytest.raises(RunStopped):
        model.run_step(X, Y, after=lambda node: not node.backward)
    assert model.train_step(X, Y) == twin.train_step(X, Y)
    small.assert_same_weights(model, twin)


def test_an_optimizer_says_when_its_parameters_were_replaced():
    design = cc.Design.from_cell(small.Net(), X)
    model = cc.Model(design, nn.CrossEntropyLoss(), nn.Adam(design.cell.trainable_params()))
    model.train_step(X, Y)
    design.set("fc2", out_channels=5)
    with pytest.raises(cc.CellcraftError, match="2 of the optimizer's 4 parameters are not"):
        model.train_step(X, Y)
    design.undo()
    assert np.isfinite(model.train_step(X, Y))


def test_freezing_takes_effect_at_the_next_step():
    net = small.Net()
    model = cc.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params()))
    model.train_step(X, Y)
    net.fc1.weight.requires_grad = False
    before = model.get_feature_maps()
    model.train_step(X, Y)
    assert np.array_equal(net.fc1.weight, before["fc1.weight"])
    assert not np.array_equal(net.fc2.weight, before["fc2.weight"])


class Branching(small.Net):
    def construct(self, x):
        return super().construct(x if x.sum() < 1e9 else -x)


def test_a_cell_that_cannot_be_traced_trains_eagerly_and_says_why():
    traced = small.model(nn.SGD, norm=True)
    cc.set_seed(1)
    net = Branching(norm=True)
    model = cc.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params(), 0.02))
    with pytest.warns(EagerWarning, match=r"slower, because .* See Branching\.construct, line"):
        model.train(2, small.dataset(), progress=False)
    traced.train(2, small.dataset(), progress=False)
    small.assert_same_weights(model, traced, 1e-5)
    assert model.eval((X, Y)) == pytest.approx(traced.eval((X, Y)), abs=1e-5)
    before = model.get_feature_maps()
    with pytest.raises(IndexError):
        model.train_step(X, Y + 1)
    small.assert_same_weights(model, before)
    with pytest.raises(cc.CellcraftError, match="save_checkpoint can keep its weights"):
        model.save()
