"""scaled_dot_product_attention and its gradients, eagerly and compiled, against PyTorch's."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn, ops
from cellcraft_kernel.devices.cpu import CpuPlan
from cellcraft_kernel.devices.reference import ReferencePlan
from tests.kernel.cpu.comparison import normal, record

BLIND_ROWS = (normal(2, 1, 19, 23) > 0) & (np.arange(19) % 5 > 0)[:, None]
CASES = {
    "plain": ((2, 3, 19, 8), (2, 3, 23, 8), None, {}),
    "causal": ((2, 3, 70, 5), (2, 3, 70, 5), None, {"is_causal": True, "scale": 0.3}),
    "grouped": ((2, 6, 19, 8), (2, 2, 23, 8), None, {"enable_gqa": True, "is_causal": True}),
    "shared keys": ((2, 3, 19, 8), (1, 1, 23, 8), None, {}),
    "blind rows": ((2, 3, 19, 8), (2, 3, 23, 8), BLIND_ROWS, {}),
    "added": ((2, 3, 19, 8), (2, 3, 23, 8), normal(3, 19, 23), {}),
    "one query": ((1, 4, 1, 16), (1, 2, 40, 16), np.arange(40)[None] < 7, {"enable_gqa": True}),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_those_of_pytorch(name):
    torch = pytest.importorskip("torch")
    queries, keys, mask, options = CASES[name]
    inputs = [normal(*queries), normal(*keys, seed=2), normal(*keys, seed=3)]
    inputs += [] if mask is None else [mask]

    def attend(*values):
        return ops.scaled_dot_product_attention(*map(cc.Tensor.wrap, values), **options).value

    graph, arrays = record(attend, inputs)
    tensors = [torch.tensor(each, requires_grad=each.dtype != bool) for each in inputs]
    y = torch.nn.functional.scaled_dot_product_attention(*tensors, **options)
    y.backward(torch.tensor(arrays[-1]))
    expected = [y.detach(), *[each.grad for each in tensors if each.requires_grad]]
    for plan in (ReferencePlan(graph), CpuPlan(graph, 2)):
        for got, want in zip(plan.run(arrays), expected, strict=True):
            np.testing.assert_allclose(got, want.numpy(), rtol=1e-4, atol=1e-5)


def test_a_query_whose_past_is_all_padding_does_not_see_the_future():
    x = normal(1, 4, 3)
    y = ops.scaled_dot_product_attention(x, x, x, np.arange(4) >= 2, is_causal=True).asnumpy()
    np.testing.assert_array_equal(y[0, :2], 0)
    np.testing.assert_allclose(y[0, 2], x[0, 2], rtol=1e-6)


def test_the_second_derivative_is_that_of_the_formula():
    x = cc.Tensor(normal(2, 5, 4))

    def curvature(attend):
        slope = cc.grad(lambda q: (attend(q, q * 2, q) ** 2).sum())
        return cc.grad(lambda q: (slope(q) ** 2).sum())(x).asnumpy()

    expected = curvature(lambda q, k, v: ops.softmax(q @ k.swapaxes(1, 2) / 2) @ v)
    np.testing.assert_allclose(curvature(ops.scaled_dot_product_attention), expected, atol=2e-3)


def test_a_layer_gives_the_same_with_and_without_its_weights():
    layer, x = nn.MultiheadAttention(4, 2, batch_first=True), cc.Tensor(normal(2, 6, 4))
    masks = {"key_padding_mask": normal(2, 6) > 1, "attn_mask": normal(4, 6, 6)}
    plain, fused = (layer(x, x, x, need_weights=need, **masks)[0] for need in (True, False))
    np.testing.assert_allclose(fused.asnumpy(), plain.asnumpy(), atol=1e-6)


def test_heads_that_cannot_be_grouped_are_refused():
    queries, keys = normal(1, 4, 3, 2), normal(1, 3, 3, 2)
    with pytest.raises(cc.CellcraftError, match="for each head of keys"):
        ops.scaled_dot_product_attention(queries, keys, keys, enable_gqa=True)
