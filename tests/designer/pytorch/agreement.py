"""Whether a design does what the PyTorch module that it came from does."""

import copy

import numpy as np
import torch

import cellcraft as cc
from cellcraft import nn
from cellcraft.design.probe import leaves
from cellcraft.pytorch.structures import tensors_in
from tests import reference


def arrays(inputs):
    return [tensor.numpy() for tensor in tensors_in(inputs)]


def call(module, inputs):
    return tensors_in(module(**inputs) if isinstance(inputs, dict) else module(*inputs))


def imported(module, inputs):
    if isinstance(inputs, dict):
        return cc.Design.from_torch(module, **inputs)
    return cc.Design.from_torch(module, *inputs)


def assert_same_outputs(design, module, inputs, tolerance=1e-4):
    given = (
        inputs
        if isinstance(inputs, dict)
        else dict(zip(design.inputs, tensors_in(inputs), strict=True))
    )
    found = design.run({name: tensor.numpy() for name, tensor in given.items()})
    for ours, theirs in zip(found.values(), call(module.eval(), inputs), strict=True):
        assert_near(ours, theirs, tolerance)


def assert_near(ours, theirs, tolerance):
    """Relative to the largest element, since untrained networks may give tiny ones."""
    wanted = theirs.detach().double().numpy()
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-12)
    reference.assert_close(np.asarray(ours, np.float64) / scale, wanted / scale, tolerance)


def assert_goes_back(design, module, inputs):
    """`to_torch` has the module's keys and shapes, and computes the same."""
    back = design.to_torch()
    shapes = ({k: v.shape for k, v in each.state_dict().items()} for each in (back, module))
    assert next(shapes) == next(shapes)
    learning = (
        {k for k, p in m.named_parameters(remove_duplicate=False) if p.requires_grad}
        for m in (back, module)
    )
    assert next(learning) == next(learning)
    given = (
        [inputs[name] for name in design.inputs] if isinstance(inputs, dict) else tensors_in(inputs)
    )
    for ours, theirs in zip(call(back, given), call(module.eval(), inputs), strict=True):
        assert_near(ours.detach(), theirs, 1e-4)


class _Probed(nn.Cell):
    """A loss that weighs every element of the first output differently."""

    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.net = net

    def construct(self, weights, *inputs):
        return (leaves(self.net(*inputs))[0] * weights).mean()


def assert_trains_alike(design, module, inputs, training=True, tolerance=2e-3):
    """Three steps of SGD move every tensor of the state_dict as they do in PyTorch.

    The changes are compared, and not the weights, so this is also a check of the gradients.
    """
    twin = copy.deepcopy(module).train(training)
    before = copy.deepcopy(twin.state_dict())
    shape = call(copy.deepcopy(twin), inputs)[0].shape
    weights = torch.randn(shape, generator=torch.Generator().manual_seed(1))
    learning = [parameter for parameter in twin.parameters() if parameter.requires_grad]
    given = (
        [inputs[name].numpy() for name in design.inputs]
        if isinstance(inputs, dict)
        else arrays(inputs)
    )
    rate = None
    for _ in range(3):
        loss = (call(twin, inputs)[0] * weights).mean()
        gradients = torch.autograd.grad(loss, learning, allow_unused=True)
        moved = [(p, g) for p, g in zip(learning, gradients, strict=True) if g is not None]
        rate = rate or 1e-3 / max(float(gradient.abs().max()) for _, gradient in moved)
        with torch.no_grad():
            for parameter, gradient in moved:
                parameter -= rate * gradient
    net = design.cell
    step = nn.TrainOneStepCell(_Probed(net), nn.SGD(net.trainable_params(), rate))
    step.set_train(training)
    for _ in range(3):
        step(weights.numpy(), *given)
    net.set_train(False)
    trained = copy.deepcopy(module)
    trained.load_state_dict(design.to_torch().state_dict(), strict=True)
    for key, theirs in twin.state_dict().items():
        if theirs.is_floating_point():
            allowed = tolerance * max(3e-3, float((theirs - before[key]).abs().max()))
            error = float((trained.state_dict()[key] - theirs).abs().max())
            assert error <= allowed + 1e-6 * float(theirs.abs().max()), (key, error)
