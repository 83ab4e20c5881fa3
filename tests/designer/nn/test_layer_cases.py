"""Every layer against the values and gradients that MindSpore recorded."""

import numpy as np
import pytest

from cellcraft import nn, ops
from cellcraft.nn.recording import flatten_outputs, record
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.devices.reference import ReferencePlan
from cellcraft_kernel.graph import TensorDesc, specialise
from tests import reference

FAITHFUL = [case for case in reference.cases("layer") if "quirk" not in case.values[0]]


class Arranged(nn.Cell):
    """A case's layer, which takes the case's inputs in a row and gives its outputs in a row."""

    def __init__(self, case):
        super().__init__(auto_prefix=False)
        self.layout = case["call"]
        self.layer = getattr(nn, case["class"])(**case["args"])
        self.arrays = reference.arrays(case)
        self.reset()

    def reset(self):
        for name, parameter in self.layer.parameters_and_names():
            parameter.set_data(self.arrays[f"param/{name}"])

    def listed(self, prefix):
        return [self.arrays[key] for key in sorted(self.arrays) if key.startswith(f"{prefix}/")]

    def construct(self, *inputs):
        def place(slot):
            return tuple(map(place, slot)) if isinstance(slot, list) else inputs[slot]

        return tuple(flatten_outputs(self.layer(*place(self.layout))))


def assert_all_close(got, want, case):
    for one, other in zip(got, want, strict=True):
        assert one.dtype == other.dtype
        reference.assert_close(one, other, case["tol"])


@pytest.mark.parametrize("case", FAITHFUL)
def test_parameters_outputs_and_gradients(case):
    net = Arranged(case)
    assert [name for name, _ in net.layer.parameters_and_names()] == case["params"]
    assert [parameter.name for parameter in net.trainable_params()] == case["trainable"]

    inputs = [Tensor(array) for array in net.listed("in")]
    assert_all_close(net(*inputs), net.listed("eval"), case)
    assert_all_close(net.set_train()(*inputs), net.listed("train"), case)
    for name, parameter in net.layer.parameters_and_names():
        if f"after/{name}" in net.arrays:
            reference.assert_close(parameter, net.arrays[f"after/{name}"], case["tol"])

    net.reset()
    differentiate = ops.grad(lambda xs: net(*xs), 0, net.trainable_params(), sens_param=True)
    of_inputs, of_weights = differentiate(inputs, net.listed("dy"))
    floats = [gradient for gradient in of_inputs if gradient.dtype == np.float32]
    assert_all_close(floats, net.listed("grad_in"), case)
    recorded = [net.arrays[f"grad_param/{name}"] for name in case["trainable"]]
    assert_all_close(of_weights, recorded, case)


@pytest.mark.parametrize("case", FAITHFUL)
def test_a_recording_with_a_symbolic_batch_gives_the_same_outputs(case):
    net = Arranged(case)
    inputs = net.listed("in")
    time_first = "batch_first" in net.layer.attributes and not net.layer.batch_first
    batch = inputs[0].shape[time_first]

    def desc(array):
        axis = int(time_first and array.ndim == 3)
        shape = list(array.shape)
        shape[axis] = "N" if shape[axis] == batch else shape[axis]
        return TensorDesc(shape, array.dtype)

    graph = record(net, {f"x{i}": desc(array) for i, array in enumerate(inputs)}, training=False)
    assert "N" in str(next(iter(graph.outputs.values())).desc)
    plan = ReferencePlan(specialise(graph, [TensorDesc(x.shape, x.dtype) for x in inputs]))
    assert_all_close(plan.run(inputs), net.listed("eval"), case)


@pytest.mark.parametrize(
    ("name", "slopes"),
    [("relu6_kinks", {6: 0}), ("leakyrelu_kinks", {0: 0.2}), ("hswish_kinks", {-3: 0, 3: 1})],
)
def test_slopes_at_kinks_are_one_sided(name, slopes):
    case = reference.case(name)
    net = Arranged(case)
    (x,), (dy,), (expected,) = net.listed("in"), net.listed("dy"), net.listed("grad_in")
    for point, slope in slopes.items():
        expected[x == point] = dy[x == point] * slope
    assert_all_close(net(x), net.listed("eval"), case)
    reference.assert_close(ops.grad(net, sens_param=True)(x, dy), expected)


def test_output_padding_holds_computed_values():
    net = Arranged(reference.case("conv2dtranspose_output_padding"))
    (x,), (recorded,) = net.listed("in"), net.listed("eval")
    uncut = nn.Conv2dTranspose(3, 2, 3, 2, "valid", weight_init=net.layer.weight)(x)
    (y,) = net(x)
    reference.assert_close(y[..., :-1, :-1], recorded[..., :-1, :-1])
    reference.assert_close(y, uncut[..., 1:, 1:])
