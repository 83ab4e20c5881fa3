"""The GPU against what MindSpore recorded, and whole templates against the CPU."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import Parameter, nn, ops
from cellcraft.nn.recording import record
from cellcraft_kernel.compiler.gradients import gradients
from cellcraft_kernel.devices.cuda import driver
from cellcraft_kernel.devices.cuda.plan import CudaPlan
from cellcraft_kernel.graph import Builder, TensorDesc, constant, replay
from tests import reference
from tests.designer import designs
from tests.designer.nn.test_layer_cases import FAITHFUL, Arranged, assert_all_close
from tests.designer.runtime.test_reference_training import OPTIMIZERS, Dots, Free, make_loss
from tests.kernel.cpu.comparison import normal

GPU = cc.Context("GPU")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
needs_a_card = pytest.mark.skipif(driver.IS_SIMULATED, reason="too large for the simulator")


def first_of_each_class_is_quick(cases, classes):
    left, marked = set(classes.split()), []
    for each in cases:
        (case,) = each.values
        marks = [] if case["class"] in left else [pytest.mark.slow]
        marked.append(pytest.param(case, id=each.id, marks=marks))
        left.discard(case["class"])
    return marked


@pytest.mark.parametrize(
    "case", first_of_each_class_is_quick(FAITHFUL, "Conv2d Dense BatchNorm2d MaxPool2d")
)
def test_layer_outputs_and_gradients(case):
    net = Arranged(case)
    arrays = net.listed("in")
    descs = {f"x{n}": TensorDesc(array.shape, array.dtype) for n, array in enumerate(arrays)}
    forward, weights = record(net, descs, training=True), [p.value for p in net.trainable_params()]
    with Builder() as builder:
        inputs = [builder.input(*item) for item in descs.items()]
        outputs = list(replay(forward, inputs).values())
        seeds = dict(zip(outputs, map(constant, net.listed("dy")), strict=True))
        sources = [value for value in inputs if value.dtype == np.float32] + weights
        results = outputs + list(gradients(list(builder.graph.nodes), seeds, sources))
        builder.graph.outputs = {str(n): value for n, value in enumerate(results)}
    of_weights = [net.arrays[f"grad_param/{name}"] for name in case["trainable"]]
    recorded = net.listed("train") + net.listed("grad_in") + of_weights
    assert_all_close(CudaPlan(builder.graph).run(arrays), recorded, case)
    for name, parameter in net.layer.parameters_and_names():
        if f"after/{name}" in net.arrays:
            reference.assert_close(parameter, net.arrays[f"after/{name}"], case["tol"])


@pytest.mark.parametrize("case", first_of_each_class_is_quick(reference.cases("loss"), "MSELoss"))
def test_loss(case):
    data, loss = reference.arrays(case), make_loss(case)
    net, dy = Free(data["in/0"]), cc.Tensor(data["dy/0"])
    model = cc.Model(net, lambda x, y: loss(x, y) * dy, nn.SGD(net.trainable_params()), context=GPU)
    batch = np.zeros((), np.float32), data["in/1"]
    reference.assert_close(model.get_gradients(*batch)["values"], data["grad_in/0"], case["tol"])
    reference.assert_close(model.train_step(*batch), (data["out/0"] * data["dy/0"]).mean())


@pytest.mark.parametrize("case", first_of_each_class_is_quick(OPTIMIZERS, "SGD Adam"))
def test_optimizer(case):
    data, names = reference.arrays(case), case["params"]
    parameters = [Parameter(data[f"param/{name}"], name=name) for name in names]
    optimizer = getattr(nn, case["class"])(parameters, **case["args"])
    model = cc.Model(Dots(parameters), optimizer=optimizer, context=GPU)
    for step in range(case["steps"]):
        model.train_step(*[data[f"grad/{step}/{name}"] for name in names])
        for name, parameter in zip(names, parameters, strict=True):
            reference.assert_close(parameter, data[f"after/{step}/{name}"], case["tol"])


@needs_a_card
@pytest.mark.parametrize("case", reference.cases("training"))
def test_twenty_steps(case):
    data, scope = reference.arrays(case), {"nn": nn, "ops": ops}
    exec(case["source"], scope)
    net = list(scope.values())[-1]()
    cc.load_param_into_net(net, {name: data[f"param/{name}"] for name in case["params"]})
    rule = case["optimizer"]
    optimizer = getattr(nn, rule["class"])(net.trainable_params(), **rule["args"])
    model = cc.Model(net, make_loss(case["loss"]), optimizer, context=GPU)
    samples = cc.data.Dataset(np.concatenate(data["x"]), data["labels"].ravel())
    losses = model.train(5, samples.batch(8, shuffle=False), progress=False).losses
    reference.assert_close(losses, data["losses"], case["tol"])
    for name, parameter in net.parameters_and_names():
        reference.assert_close(parameter, data[f"after/{name}"], case["tol"])


@needs_a_card
@pytest.mark.parametrize("name", cc.templates.TEMPLATES)
def test_a_template_has_the_gradients_that_the_cpu_finds(name):
    design = cc.templates.TEMPLATES[name]()
    (x,), found = designs.examples(design, 8), []
    for context in (cc.Context(winograd=False), GPU):
        cc.set_seed(0)
        model = cc.Model(
            design, nn.MSELoss(), nn.SGD(design.cell.trainable_params()), context=context
        )
        y = model.predict(x)
        found.append([y, *model.get_gradients(x, normal(*y.shape, seed=3)).values()])
    for want, got in zip(*found, strict=True):
        reference.assert_close(got, want, 5e-3)
