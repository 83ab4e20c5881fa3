"""What the recorded cases leave out: groups, clipping, schedules and refusals."""

import json

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import Parameter, Tensor, nn
from tests import reference
from tests.designer.runtime import small


def pair():
    return Parameter(np.float32([1, 1]), "w"), Parameter(np.float32([1]), "gamma")


def test_groups_have_their_own_rate_and_decay():
    w, gamma = pair()
    groups = [{"params": [w], "lr": 0.5}, {"params": [gamma], "weight_decay": 2.0}]
    optimizer = nn.SGD([*groups, {"order_params": [gamma, w]}], 0.1)
    optimizer([np.float32([1]), np.float32([1, 2])])
    assert [*w.tolist(), *gamma.tolist()] == pytest.approx([0.5, 0, 0.7])


@pytest.mark.parametrize(
    ("options", "step"),
    [
        ({"clip_norm": 6.5}, [1.5, 2, -6]),
        ({"clip_norm": 100}, [3, 4, -12]),
        ({"clip_value": 3.5}, [3, 3.5, -3.5]),
        ({"loss_scale": 4.0}, [0.75, 1, -3]),
    ],
)
def test_gradients_are_clipped_and_scaled(options, step):
    w, gamma = pair()
    nn.SGD([w, gamma], 1.0, **options)([np.float32([3, 4]), np.float32([-12])])
    assert [*w.tolist(), *gamma.tolist()] == pytest.approx(1 - np.float32(step))


@pytest.mark.parametrize(("reduction", "expected"), [("mean", 4), ("sum", 8), ("none", [2, 6])])
def test_a_loss_of_ones_own_is_weighted_and_reduced(reduction, expected):
    assert nn.LossBase(reduction).get_loss(Tensor([1.0, 3.0]), 2.0).tolist() == expected


class Halving(nn.LearningRateSchedule):
    def construct(self, global_step):
        return 0.5**global_step


@pytest.mark.parametrize(
    "rate",
    [
        [1, 0.5, 0.25],
        Tensor([1, 0.5, 0.25]),
        nn.ExponentialDecayLR(1, 0.5, 1),
        Halving(),
        lambda s: 0.5**s,
    ],
)
def test_a_schedule_gives_each_step_its_rate_in_a_compiled_run(rate):
    net = nn.Dense(1, 1, weight_init="zeros", has_bias=False)
    model = cc.Model(net, lambda y, _: y.sum(), nn.SGD(net.trainable_params(), rate))
    model.train(1, (np.ones((3, 1)), np.zeros(3)), batch_size=1, progress=False)
    assert net.weight.item() == -1.75


def test_clipping_and_groups_are_the_same_compiled_and_saved():
    def optimizer(parameters, rate):
        groups = [{"params": parameters[:1], "lr": [0.3, 0.1], "grad_centralization": True}]
        return nn.SGD([*groups, {"params": parameters[1:]}], rate, 0.9, 0.2, 0.1, clip_norm=0.1)

    eager, compiled = small.model(optimizer), small.model(optimizer, inputs=[("N", 6)])
    compiled, batch = cc.Model.load(compiled.save()), small.samples()
    for _ in range(3):
        eager.apply_gradients(eager.get_gradients(*batch))
        compiled.train_step(*batch)
    small.assert_same_weights(eager, compiled, 1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda p: nn.Adam([]), "at least one Parameter"),
        (lambda p: nn.Adam(small.Net()), r"net\.trainable_params\(\)"),
        (lambda p: nn.Adam([*p, p[0]]), "given w twice"),
        (lambda p: nn.Adam(p, -1), "learning_rate must be"),
        (lambda p: nn.Adam(p, beta1=1), "beta1 must be"),
        (lambda p: nn.Adam([{"params": p, "momentum": 1}]), "no key of a parameter group"),
        (lambda p: nn.SGD(p, nesterov=True), "needs a momentum"),
        (lambda p: nn.SGD(p)([np.ones(2)]), "tuple of 2 gradients"),
        (lambda p: nn.SGD(p)([np.ones(2)] * 2), "gamma is 1, but its gradient is 2"),
        (lambda p: nn.MSELoss()(np.ones((3, 1)), np.ones(3)), "Give both the same shape"),
        (lambda p: nn.SoftmaxCrossEntropyWithLogits()(np.ones((3, 2)), np.ones(3)), "sparse=True"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(cc.CellcraftError, match=message):
        make(pair())


BEYOND_THE_CASES = """
import json, numpy as np
from {package} import Parameter, Tensor, nn
found = [
    nn.piecewise_constant_lr([2, 5], [0.1, 0.05]), nn.exponential_decay_lr(0.1, 0.9, 9, 2, 2),
    nn.natural_exp_decay_lr(0.1, 0.9, 9, 2, 2, True), nn.inverse_decay_lr(0.1, 0.5, 9, 2, 3),
    nn.cosine_decay_lr(0.01, 0.1, 9, 2, 3), nn.polynomial_decay_lr(0.1, 0.01, 9, 1, 3, 0.5, True),
    nn.warmup_lr(0.1, 9, 2, 3),
]
for schedule in [
    nn.ExponentialDecayLR(0.1, 0.9, 4, True), nn.NaturalExpDecayLR(0.1, 0.9, 4),
    nn.InverseDecayLR(0.1, 0.9, 4), nn.CosineDecayLR(0.01, 0.1, 4), nn.WarmUpLR(0.1, 4),
    nn.PolynomialDecayLR(0.1, 0.01, 4, 2.0),
]:
    found.append([float(schedule(Tensor(np.int32(step)))) for step in range(7)])
random = np.random.default_rng(0)
def draw(*shape):
    return Tensor(random.uniform(0.1, 0.9, shape).astype("float32"))
for options in [{{"use_nesterov": True}}, {{"use_amsgrad": True}}, {{"loss_scale": 4.0}}]:
    weight = Parameter(draw(3), name="w")
    optimizer = nn.Adam([weight], 0.1, beta2=0.5, **options)
    for scale in (1.0, 0.1, 0.5):
        optimizer((draw(3) * scale,))
    found.append(weight.asnumpy().tolist())
labels = Tensor(np.int32([0, 2, 1, 2]))
found.append([float(value) for value in [
    nn.CrossEntropyLoss(draw(3), 1, label_smoothing=0.2)(draw(4, 3), labels),
    nn.CrossEntropyLoss(draw(3))(draw(4, 3), draw(4, 3)),
    nn.NLLLoss(draw(3), 2)(draw(4, 3), labels), nn.RMSELoss()(draw(4, 3), draw(4, 3)),
    nn.KLDivLoss("batchmean")(draw(4, 3), draw(4, 3)),
    nn.BCELoss(draw(4, 3))(draw(4, 3), draw(4, 3)),
]])
print(json.dumps(found))
"""


@pytest.mark.peer
def test_schedules_and_rarer_options_are_mindspores(tmp_path):
    theirs = reference.run_in_peer(
        "mindspore", BEYOND_THE_CASES.format(package="mindspore"), tmp_path
    )
    ours = small.run_python(BEYOND_THE_CASES.format(package="cellcraft"))
    for got, want in zip(json.loads(ours), json.loads(theirs.splitlines()[-1]), strict=True):
        assert got == pytest.approx(want, abs=2e-6)
