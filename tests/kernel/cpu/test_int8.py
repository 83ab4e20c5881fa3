"""Quantized products against the operators' definitions.

Scales are powers of two, so that the definitions are exact too, and every half must round alike.
"""

import numpy as np
import pytest

from cellcraft_kernel.devices.cpu.target import Target, host
from cellcraft_kernel.graph import constant
from cellcraft_kernel.operators.activations import Clip, Relu
from cellcraft_kernel.operators.convolution import Conv
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.matrix import Gemm, MatMul
from cellcraft_kernel.operators.pooling import MaxPool
from cellcraft_kernel.operators.quantization import Dequantize, Quantize
from cellcraft_kernel.operators.shape import Concat, Reshape, Split, Transpose
from tests.kernel.cpu import comparison
from tests.kernel.cpu.comparison import normal, weight


@pytest.fixture(params=["bytes", "shorts", "whole"])
def check(request, monkeypatch):
    """Compares exactly, on a processor that has nothing narrower than the one arithmetic."""
    kind, used = request.param, comparison.note_kernels(monkeypatch)
    if not getattr(host(), f"multiplies_{kind}", True):
        pytest.skip(f"this processor does not multiply {kind}")
    monkeypatch.setattr(Target, "multiplies_bytes", kind == "bytes")
    monkeypatch.setattr(Target, "multiplies_shorts", kind == "shorts")

    def check(function, *inputs, kernel=f"narrow.{kind}.product", **options):
        comparison.check(function, inputs, differentiate=False, tolerance=0, **options)
        assert kernel is None or kernel in used
        assert not used & {"product", "depthwise"}

    return check


def number(value, dtype=np.float32):
    return constant(value, dtype)


def rounded(x, scale, zero=100, dtype=np.uint8):
    grid = number(scale), number(zero, dtype)
    return Dequantize()(Quantize()(x, *grid), *grid)


def stored(*shape, axis=0, dtype=np.int8, zero=0):
    random, limits = np.random.default_rng(shape), np.iinfo(dtype)
    whole = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    sizes = [n if at == axis else 1 for at, n in enumerate(shape)]
    scales = np.float32(2) ** random.integers(-10, -8, sizes).astype(np.float32)
    return Dequantize()(weight(whole), weight(scales), number(zero, dtype))


def bias(count):
    return weight(np.round(normal(count) * 64) / 64)


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize(
    ("image", "filters", "stride", "pad", "groups"),
    [
        ((3, 11, 19), (24, 3, 3, 3), 2, 1, 1),
        ((1, 6, 6), (1, 1, 3, 3), 1, 2, 1),
        ((58, 5, 7), (70, 58, 1, 1), 2, 0, 1),
        ((16, 9), (14, 8, 3), 1, 1, 2),
        ((12, 5, 5), (3, 4, 2, 2), 1, 1, 3),
        ((21, 6, 5), (21, 1, 3, 3), 2, 1, 21),
    ],
)
def test_convolutions(check, batch, image, filters, stride, pad, groups):
    rank, channels = len(image) - 1, image[0]
    conv = Conv((stride,) * rank, (pad,) * 2 * rank, (1,) * rank, groups)

    def network(x):
        x = rounded(x, 1 / 32, -7, np.int8)
        mixed = Conv((1,) * rank, (0,) * 2 * rank, (1,) * rank)
        y = rounded(Relu()(mixed(x, stored(channels, channels, *[1] * rank))), 1 / 16, 3)
        return [rounded(conv(each, stored(*filters), bias(filters[0])), 1 / 8) for each in (x, y)]

    check(network, normal(batch, *image) * 2)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("rows", "terms", "columns"), [(1, 301, 130), (13, 7, 5), (8, 64, 1)])
def test_dense_layers(check, threads, rows, terms, columns):
    def network(x):
        x = rounded(x, 1 / 32)
        hidden = Gemm(transB=True)(x, stored(columns, terms), bias(columns))
        stacked = Reshape((1, rows, terms))(x)
        stacked = MatMul()(stacked, stored(terms, columns, axis=1)) + bias(columns)
        return rounded(Clip(-1.0, 6.0)(hidden), 1 / 16), Relu()(stacked)

    check(network, normal(rows, terms), threads=threads)


def test_a_sum_along_the_first_axis_is_not_divided_among_samples(check):
    def network(x):
        return MatMul()(rounded(Reshape((1, 64))(x), 1 / 32), stored(64, 16, axis=1))

    check(network, normal(4, 16))


def test_the_largest_bytes_do_not_saturate(check):
    def network(x):
        extremes = weight(np.tile(np.array([127, -128], np.int8), (256, 10)))
        return MatMul()(rounded(x, 1, 0), Dequantize()(extremes, number(1), number(0, np.int8)))

    check(network, np.array([[255, np.inf, 1e30, 300] * 64, [-np.inf, 255] * 128], np.float32))


def test_weights_whose_zero_point_is_off_centre(check):
    def network(x):
        return MatMul()(rounded(x, 1 / 32), stored(40, 20, axis=1, dtype=np.uint8, zero=3))

    check(network, normal(6, 40), kernel=None)


def test_a_residual_block_with_pooling_and_shuffled_channels(check):
    conv, grid = Conv((1, 1), (1,) * 4, (1, 1)), (number(1 / 8), number(90, np.uint8))

    def network(x):
        whole = Quantize()(conv(rounded(x, 1 / 32), stored(20, 5, 3, 3)), *grid)
        pool = MaxPool((3, 3), (2, 2), (1,) * 4, (1, 1))
        whole = cast(pool(cast(whole, "float32")), "uint8")
        left, right = (Dequantize()(each, *grid) for each in Split(1, (10, 10)).all_outputs(whole))
        right = rounded(Relu()(rounded(conv(right, stored(10, 10, 3, 3)), 1 / 4) + left), 1 / 2, 0)
        pairs = Reshape((2, 2, 10, 4, 4))(Concat(1)(left, right))
        shuffled = Reshape((2, 20, 4, 4))(Transpose((0, 2, 1, 3, 4))(pairs))
        return conv(rounded(shuffled, 1 / 4), stored(7, 20, 3, 3))

    check(network, normal(2, 5, 8, 7))


def test_bytes_come_in_and_go_out(check):
    def network(whole):
        x = Dequantize()(whole, number(1 / 64), number(5, np.int8))
        y = MatMul()(x, stored(30, 9, axis=1))
        by_row = constant(np.float32([[1], [2], [4]]) / 8), constant(np.uint8([[0], [9], [200]]))
        return Quantize()(y, number(1 / 16), number(-3, np.int8)), Quantize()(y, *by_row)

    check(network, (normal(3, 30) * 40).astype(np.int8), native=False)
