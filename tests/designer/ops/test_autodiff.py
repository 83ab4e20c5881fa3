"""grad and value_and_grad, against derivatives worked out by hand."""

import math

import numpy as np
import pytest

from cellcraft import ops
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import CellcraftError

TWO, THREE = Tensor(2.0), Tensor(3.0)


def numbers(nest):
    return tuple(map(numbers, nest)) if isinstance(nest, tuple) else nest.tolist()


def test_gradients_follow_python_control_flow():
    def squared_until_large(x):
        while x < 50:
            x = x * x
        return x

    assert numbers(ops.value_and_grad(squared_until_large)(TWO)) == (256, 8 * 2**7)
    assert numbers(ops.value_and_grad(squared_until_large)(Tensor(9.0))) == (81, 18)


def test_the_result_is_arranged_as_in_mindspore():
    weight, frozen = Parameter(5.0), Parameter(1.0, requires_grad=False)

    def product(a, b):
        return a * b * weight * frozen

    assert numbers(ops.grad(product, (1,))(TWO, THREE)) == 10
    assert numbers(ops.grad(product, (0, 1))(TWO, THREE)) == (15, 10)
    assert numbers(ops.grad(product, None, weight)(TWO, THREE)) == 6
    assert numbers(ops.grad(product, None, [weight, frozen])(TWO, THREE)) == (6, 0)
    assert numbers(ops.grad(product, 0, [weight])(TWO, THREE)) == (15, (6,))
    everything = ops.GradOperation(get_all=True, get_by_list=True, sens_param=True)
    assert numbers(everything(product, [weight])(TWO, THREE, TWO)) == ((30, 20), (12,))


def test_auxiliary_results_are_left_out_of_the_gradient():
    def both(x):
        return x * x, x * 10

    assert numbers(ops.grad(both)(TWO)) == 14
    assert numbers(ops.grad(both, has_aux=True)(TWO)) == (4, (20,))
    assert numbers(ops.value_and_grad(both, has_aux=True)(TWO)) == ((4, 20), 4)


def test_one_tensor_passed_twice_gets_two_gradients():
    assert numbers(ops.grad(lambda a, b: a * b * b, (0, 1))(TWO, TWO)) == (4, 8)


def test_gradients_of_gradients():
    assert float(ops.grad(ops.grad(ops.grad(ops.sin)))(TWO)) == pytest.approx(-math.cos(2))
    assert float(ops.grad(lambda x: x * ops.grad(lambda y: x + y)(x))(TWO)) == 1


@pytest.mark.parametrize(
    ("function", "x", "slopes"),
    [
        (lambda x: x * ops.stop_gradient(x), [3], [3]),
        (lambda x: np.float32([2]) * x, [3], [2]),
        (lambda x: x[x > 0] * 2, [-1, 1], [0, 2]),
        (lambda x: x.clamp(0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (lambda x: x.max(), [1, 3, 3], [0, 0.5, 0.5]),
        (lambda x: x**0 + x**3, [0, -2], [0, 12]),
        (ops.norm, [0, 0], [0, 0]),
        (ops.std, [4, 4], [0, 0]),
        (lambda x: x.argmax().float(), [1, 2], [0, 0]),
    ],
)
def test_slopes_at_awkward_points(function, x, slopes):
    assert numbers(ops.grad(function)(np.float32(x))) == slopes


def test_assigning_to_a_part_is_differentiable():
    def overwritten(x):
        y = x * 2
        y[0] = x[1] * 5
        return y

    assert numbers(ops.grad(overwritten)(Tensor([1.0, 1.0]))) == [0, 7]


def test_a_long_chain_does_not_recurse():
    def chain(x):
        for _ in range(5000):
            x = x + 1
        return x

    assert float(ops.grad(chain)(TWO)) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.grad(float)(TWO), "must return a Tensor"),
        (lambda: ops.grad(ops.sin, 1)(TWO), "there are 1 arguments"),
        (lambda: ops.grad(ops.sin, None), "needs a grad_position"),
        (lambda: ops.grad(ops.sin, None, [TWO]), "holds Parameters"),
        (lambda: ops.grad(ops.sin, has_aux=True)(TWO), "two or more results"),
    ],
)
def test_a_refusal_names_the_cause(call, message):
    with pytest.raises(CellcraftError, match=message):
        call()
