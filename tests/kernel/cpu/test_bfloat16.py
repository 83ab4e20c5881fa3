"""Products in bfloat16. Operands that it holds exactly must give float32's results."""

import ml_dtypes
import numpy as np
import pytest

from cellcraft_kernel.devices.cpu import CpuPlan
from cellcraft_kernel.devices.cpu.lowering import bfloat16, winograd
from cellcraft_kernel.devices.cpu.target import Target
from cellcraft_kernel.devices.reference import ReferencePlan
from cellcraft_kernel.operators.activations import Relu
from cellcraft_kernel.operators.convolution import Conv
from cellcraft_kernel.operators.matrix import Gemm, MatMul
from cellcraft_kernel.operators.shape import Transpose
from tests.kernel.cpu import comparison
from tests.kernel.cpu.comparison import check, record


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float32)


def exact(*shape, seed=0, normal=comparison.normal):
    return rounded(normal(*shape, seed=seed))


@pytest.fixture
def kernels(monkeypatch):
    """Makes every product narrow that can be, on any processor. Gives the kernels that are used."""
    monkeypatch.setattr(Target, "multiplies_bfloat16", True)
    monkeypatch.setattr(bfloat16, "pays", lambda program, *_: bfloat16.is_fast(program))
    monkeypatch.setattr(winograd, "pays", lambda *_: False)
    monkeypatch.setattr(comparison, "normal", exact)
    return comparison.note_kernels(monkeypatch)


def check_narrow(kernels, *arguments, **options):
    check(*arguments, precision="bfloat16", **options)
    assert "narrow.bfloat16.product" in kernels
    assert "product" not in kernels


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("rows", "terms", "columns"), [(64, 96, 80), (7, 33, 19), (3, 2, 130)])
def test_dense_layers(kernels, threads, rows, terms, columns):
    weights = [exact(columns, terms), exact(columns)]
    layer = lambda x, w, b: Relu()(Gemm(transB=True)(x, w, b))  # noqa: E731
    check_narrow(kernels, layer, [exact(rows, terms)], weights, threads)


@pytest.mark.parametrize("other", [(4, 3, 11, 9), (3, 11, 9), (11, 9)])
def test_stacks_of_products(kernels, other):
    def product(a, b):
        return MatMul()(Transpose((0, 2, 1, 3))(a), b)

    check_narrow(kernels, product, [exact(4, 5, 3, 11), exact(*other)])


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize(
    ("image", "filters", "stride", "pad", "gap", "groups"),
    [
        ((16, 8, 8), (32, 16, 3, 3), 1, 1, 1, 1),
        ((3, 9, 7), (17, 3, 5, 5), 2, 2, 1, 1),
        ((37, 7, 6), (21, 37, 3, 2), 2, 1, 1, 1),
        ((18, 7, 7), (20, 18, 1, 1), 2, 0, 1, 1),
        ((24, 9, 9), (8, 12, 3, 3), 1, 2, 2, 2),
        ((20, 13), (6, 20, 4), 3, 1, 1, 1),
        ((14, 3, 1, 4), (5, 14, 2, 1, 2), 1, 1, 1, 1),
    ],
)
def test_all_three_passes_of_a_convolution(
    kernels, batch, image, filters, stride, pad, gap, groups
):
    rank = len(image) - 1
    conv = Conv((stride,) * rank, (pad,) * 2 * rank, (gap,) * rank, groups)
    check_narrow(kernels, conv, [exact(batch, *image)], [exact(*filters), exact(filters[0])])


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(("image", "outputs"), [((16, 8, 8), 32), ((37, 9, 11), 9)])
def test_winograd_errs_by_about_one_percent(kernels, monkeypatch, batch, image, outputs):
    monkeypatch.setattr(winograd, "pays", lambda *_: True)
    conv = Conv((1, 1), (1,) * 4, (1, 1))
    graph, arrays = record(conv, [exact(batch, *image), exact(outputs, image[0], 3, 3)])
    with comparison.guarded() as check_guards:
        plan = CpuPlan(graph, 2, precision="bfloat16")
    for got, want in zip(plan.run(arrays), ReferencePlan(graph).run(arrays), strict=True):
        assert np.linalg.norm(got - want) < 0.013 * np.linalg.norm(want)
    check_guards(plan)
    assert {"winograd.bfloat16.output", "winograd.bfloat16.gradient"} <= kernels


def test_operands_round_to_the_nearest_and_nan_passes(kernels):
    x = np.random.default_rng(0).standard_normal((5, 70), np.float32)
    x[0, :2], x[4, 9] = (1 + 2.0**-8, 1 + 3 * 2.0**-8), np.nan
    graph, arrays = record(MatMul(), [x], [np.eye(70, dtype=np.float32)], differentiate=False)
    (y,) = CpuPlan(graph, precision="bfloat16").run(arrays)
    np.testing.assert_array_equal(y[:4], rounded(x[:4]))
    assert np.isnan(y[4]).all()


@pytest.mark.parametrize(("rows", "columns"), [(1, 1000), (5, 77), (8, 9)])
def test_weights_alone_are_narrowed_for_few_rows(kernels, monkeypatch, rows, columns):
    monkeypatch.setattr(bfloat16, "FEWEST_WEIGHTS_WIDENED", 0)
    x = np.random.default_rng(0).standard_normal((rows, 131), np.float32)
    weights = [exact(columns, 131), exact(columns)]
    check(Gemm(transB=True), [x], weights, differentiate=False, precision="bfloat16 weights")
    assert "narrow.widened.product" in kernels


def test_float32_uses_no_narrow_kernel(kernels):
    check(Gemm(), [exact(64, 96)], [exact(96, 80)])
    assert not [kernel for kernel in kernels if "narrow" in kernel]
