"""Losses, optimizers and whole training runs, against what MindSpore recorded."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import Parameter, Tensor, nn, ops
from tests import reference

OPTIMIZERS = [case for case in reference.cases("optimizer") if "quirk" not in case.values[0]]


class Free(nn.Cell):
    """Gives its Parameter as the prediction, so that a Model finds the gradient for it."""

    def __init__(self, values):
        super().__init__()
        self.values = Parameter(values)

    def construct(self, zero):
        return self.values + zero


class Dots(nn.Cell):
    """A loss whose gradient for each Parameter is the input in that place."""

    def __init__(self, parameters):
        super().__init__()
        self.held = cc.ParameterTuple(parameters)

    def construct(self, *gradients):
        return sum((p * g).sum() for p, g in zip(self.held, gradients, strict=True))


def make_loss(case):
    weights = {k: Tensor(v) for k, v in case["args"].items() if k.endswith("weight")}
    return getattr(nn, case["class"])(**{**case["args"], **weights})


@pytest.mark.parametrize("case", reference.cases("loss"))
def test_eager_loss(case):
    data, loss = reference.arrays(case), make_loss(case)
    x, labels = Tensor(data["in/0"]), Tensor(data["in/1"])
    reference.assert_close(loss(x, labels), data["out/0"], case["tol"])
    gradient = cc.grad(lambda x: (loss(x, labels) * Tensor(data["dy/0"])).sum())(x)
    reference.assert_close(gradient, data["grad_in/0"], case["tol"])


@pytest.mark.parametrize("case", reference.cases("loss"))
def test_compiled_loss_before_and_after_saving(case):
    data, loss = reference.arrays(case), make_loss(case)
    net, dy = Free(data["in/0"]), Tensor(data["dy/0"])
    model = cc.Model(net, lambda x, y: loss(x, y) * dy, nn.SGD(net.trainable_params()))
    batch = np.zeros((), np.float32), data["in/1"]
    model.eval([batch])
    for each in model, cc.Model.load(model.save()):
        reference.assert_close(each.get_gradients(*batch)["values"], data["grad_in/0"], case["tol"])
        reference.assert_close(each.train_step(*batch), (data["out/0"] * data["dy/0"]).mean())


def run_optimizer(case, compiled):
    """Yields each parameter's name and values after each step, with the step's number."""
    data, names = reference.arrays(case), case["params"]
    parameters = [Parameter(data[f"param/{name}"], name=name) for name in names]
    optimizer = getattr(nn, case["class"])(parameters, **case["args"])
    model = cc.Model(Dots(parameters), optimizer=optimizer)
    for step in range(case["steps"]):
        gradients = [data[f"grad/{step}/{name}"] for name in names]
        model.train_step(*gradients) if compiled else optimizer(gradients)
        for name, parameter in zip(names, parameters, strict=True):
            yield step, name, parameter.asnumpy()


both_ways = pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])


@both_ways
@pytest.mark.parametrize("case", OPTIMIZERS)
def test_optimizer(case, compiled):
    data = reference.arrays(case)
    for step, name, values in run_optimizer(case, compiled):
        reference.assert_close(values, data[f"after/{step}/{name}"], case["tol"])


@both_ways
def test_momentum_honours_nesterov_as_sgd_does(compiled):
    case = reference.case("opt_sgd_nesterov")
    arguments = {"learning_rate": 0.1, "momentum": 0.9, "use_nesterov": True}
    data = reference.arrays(case)
    for step, name, got in run_optimizer(
        {**case, "class": "Momentum", "args": arguments}, compiled
    ):
        reference.assert_close(got, data[f"after/{step}/{name}"])


@both_ways
def test_rmsprop_keeps_epsilon_inside_the_root(compiled):
    case = reference.case("opt_rmsprop_momentum")
    data = reference.arrays(case)
    state = {name: (data[f"param/{name}"], 1.0, 0.0) for name in case["params"]}
    for step, name, got in run_optimizer(case, compiled):
        (weight, square, moment), gradient = state[name], data[f"grad/{step}/{name}"]
        square = 0.8 * square + 0.2 * gradient**2
        moment = 0.5 * moment + 0.1 * gradient / np.sqrt(square + 0.1)
        state[name] = weight - moment, square, moment
        reference.assert_close(got, weight - moment)


@pytest.mark.parametrize("way", ["eager", "train_step", "train", "TrainOneStepCell"])
@pytest.mark.parametrize("case", reference.cases("training"))
def test_twenty_steps(case, way):
    data, scope = reference.arrays(case), {"nn": nn, "ops": ops}
    exec(case["source"], scope)
    net = list(scope.values())[-1]()
    cc.load_param_into_net(net, {name: data[f"param/{name}"] for name in case["params"]})
    loss = make_loss(case["loss"])
    optimizer = getattr(nn, case["optimizer"]["class"])(
        net.trainable_params(), **case["optimizer"]["args"]
    )
    model = cc.Model(net, loss, optimizer)
    batches = list(zip(data["x"], data["labels"], strict=True)) * 5
    for name, gradient in model.get_gradients(*batches[0]).items():
        reference.assert_close(gradient, data[f"grad_param/{name}"], case["tol"])

    def eager_step(x, labels):
        both = cc.value_and_grad(lambda: loss(net(x), labels), None, optimizer.parameters)
        value, gradients = both()
        optimizer(gradients)
        return value

    if way == "train":
        samples = cc.data.Dataset(np.concatenate(data["x"]), data["labels"].ravel())
        losses = model.train(5, samples.batch(8, shuffle=False), progress=False).losses
    else:
        one_step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer)
        step = {"eager": eager_step, "train_step": model.train_step}.get(way, one_step)
        net.set_train(way != "train_step")
        losses = [float(step(Tensor(x), Tensor(labels))) for x, labels in batches]
    reference.assert_close(losses, data["losses"], case["tol"])
    for name, parameter in net.parameters_and_names():
        reference.assert_close(parameter, data[f"after/{name}"], case["tol"])
    reference.assert_close(model.predict(data["x"][0]), data["eval/0"], case["tol"])
